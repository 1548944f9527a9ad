//! What keeps destroyed K/V from being written again by a process that still has it in memory.
//!
//! Every purge of a folder begins a new epoch. A request notes the epoch before it reads its text, and lets the pages
//! of that text be written within that epoch only. The writer compares the two while it holds the folder's lock.

/// The time between two purges of a folder. It is random, and only compared for equality.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epoch(pub u64);

impl Epoch {
    pub fn fresh() -> Self {
        Self(fastrand::u64(1..))
    }
}
