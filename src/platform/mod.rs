//! Every call that differs between systems: permissions, locks, syncing, the machine's size, and signals.
//! It knows nothing of the rest of the crate. Only Unix is implemented.

mod file;
mod machine;
#[cfg(feature = "cli")]
pub mod signals;

pub use file::*;
pub use machine::*;
