//! The SQLite file that holds sessions, typed lines, named prefixes and unfinished purges.
//!
//! A commit is on disk when it returns. A file that is damaged, foreign or from a newer release is never written to.
//! Deleted content is overwritten, and the journal is removed after each transaction.

mod database;
mod failure;
mod holders;
mod lines;
mod prefixes;
mod purges;
mod records;
mod sessions;
mod summary;
mod text;
mod tool_use;

pub use database::Store;
pub use failure::removed;
pub use holders::Holders;
pub use prefixes::PrefixRecord;
pub use purges::{Purge, PurgeId};
pub use records::{Line, Reader, Writer};
pub use summary::Summary;
pub use text::{NewText, Text};
