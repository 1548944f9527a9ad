//! Counts of what the cache has done.

use serde::{Deserialize, Serialize};

/// Counts of what a cache has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CacheStats {
    /// Prompts that were looked up.
    pub lookups: u64,
    /// Lookups that reused at least one token.
    pub hits: u64,
    /// The tokens of those prompts.
    pub asked_tokens: u64,
    /// How many of them weren't computed.
    pub cached_tokens: u64,
    /// How many of those came from disk.
    pub disk_tokens: u64,
    /// Pages and states that left the top tier.
    pub evictions: u64,
    /// Evictions that moved down a tier.
    pub offloads: u64,
    /// The rows and the time of steps that were long enough to show the speed of prefill.
    pub(crate) timed_tokens: u64,
    pub(crate) timed_seconds: f64,
}

impl CacheStats {
    /// What computing the reused tokens would have taken, at the measured speed of prefill.
    pub fn saved_seconds(&self) -> f64 {
        self.cached_tokens as f64 * self.timed_seconds / self.timed_tokens.max(1) as f64
    }

    pub(crate) fn count_lookup(&mut self, asked_tokens: usize, cached_tokens: usize, disk_tokens: usize) {
        self.lookups += 1;
        self.hits += u64::from(cached_tokens > 0);
        self.asked_tokens += asked_tokens as u64;
        self.cached_tokens += cached_tokens as u64;
        self.disk_tokens += disk_tokens as u64;
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            lookups: self.lookups.saturating_add(other.lookups),
            hits: self.hits.saturating_add(other.hits),
            asked_tokens: self.asked_tokens.saturating_add(other.asked_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            disk_tokens: self.disk_tokens.saturating_add(other.disk_tokens),
            evictions: self.evictions.saturating_add(other.evictions),
            offloads: self.offloads.saturating_add(other.offloads),
            timed_tokens: self.timed_tokens.saturating_add(other.timed_tokens),
            timed_seconds: self.timed_seconds + other.timed_seconds,
        }
    }
}
