//! What a runtime is doing, and what its cache holds.

use super::instance::Runtime;
use super::tiers;
use crate::cache::CacheStats;
use crate::engine::{Load, Timings};
use crate::error::Result;

/// A runtime at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// What its cache has done since it was opened.
    pub stats: CacheStats,
    /// Where its time has gone.
    pub timings: Timings,
    /// Its tiers, from the top.
    pub tiers: Vec<TierUse>,
    /// The draft model's K/V, which is beside the top tier's and never leaves it.
    pub draft_kv_bytes: u64,
    /// Requests in the current step.
    pub running: usize,
    /// Requests that wait for a place or for memory.
    pub waiting: usize,
    /// Chats, sequences and handles that hold K/V.
    pub held: usize,
}

/// One tier of a runtime's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TierUse {
    /// `device` if it runs on one, `ram`, or `disk` if that is on.
    pub name: &'static str,
    /// The K/V in it. On disk, that is of all models.
    pub bytes: u64,
}

impl Runtime {
    /// What it is doing, and what its cache holds. This waits for the step in progress, or cuts it short if it
    /// is one of [`Chat::prepare`](crate::Chat::prepare).
    pub fn status(&self) -> Result<Status> {
        let names = tiers::names(&self.model().network, self.options());
        self.engine().call(move |core| {
            let Load { running, waiting, leases } = core.load();
            let tiers = names.zip(core.cache.tier_bytes()).map(|(name, bytes)| TierUse { name, bytes }).collect();
            Status {
                stats: *core.cache.stats_mut(),
                timings: core.timings,
                tiers,
                draft_kv_bytes: core.scout_bytes(),
                running,
                waiting,
                held: leases,
            }
        })
    }

    /// Waits until all K/V that is due to be written is on disk.
    pub fn flush(&self) {
        // Pages are queued before their request ends. Waiting here, not on the engine's thread, holds up no other.
        self.host().0.disk.flush();
    }
}
