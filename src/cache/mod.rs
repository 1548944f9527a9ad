//! The prefix cache: one tree of pages for all sequences, and the tiers below it. It doesn't know what bytes mean.
//!
//! - A node is found only through its parent, so equal tokens after a different beginning never hit.
//! - Only unheld leaves are evicted, so no chain loses its middle.
//! - Every slot is either a node's or on loan to one open [`Trail`], and [`Cache::check`] counts them.

mod clock;
mod core;
pub mod disk;
mod epoch;
mod errand;
mod foresight;
mod ghosts;
mod integrity;
mod label;
mod ledger;
mod lookup;
mod policy;
mod priorities;
mod publish;
mod ram;
mod record;
pub mod replay;
mod stats;
mod taint;
#[cfg(test)]
mod tests;
mod tier;
mod trail;
mod tree;
mod usage;

pub use self::core::{Cache, DEFAULT_OFFLOAD_THRESHOLD, Parameters};
pub use clock::{Clock, system_clock};
pub use epoch::Epoch;
pub use errand::Errand;
pub use label::{Id, Key, Label, NOBODY, Owner, common_len, private_key};
pub use ledger::{Account, Bounds, Ledger};
pub use lookup::Match;
pub use policy::Rule;
pub use priorities::{DEFAULT_PRIORITY, Priorities, Retention};
pub use ram::Ram;
pub use record::Record;
pub use stats::CacheStats;
pub use taint::{Tail, Taint};
pub use tier::Tier;
pub use trail::{Hold, Storing, Terms, Trail};
