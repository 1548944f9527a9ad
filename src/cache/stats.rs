//! Counts of what the cache has done.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    pub lookups: u64,
    /// Lookups that reused at least one token.
    pub hits: u64,
    pub asked_tokens: u64,
    pub cached_tokens: u64,
    pub disk_tokens: u64,
    pub evictions: u64,
    /// Evictions that moved down a tier.
    pub offloads: u64,
    /// Reused tokens, priced at the prefill speed that was measured.
    pub saved_seconds: f64,
}

impl Stats {
    pub fn plus(self, other: Self) -> Self {
        Self {
            lookups: self.lookups.saturating_add(other.lookups),
            hits: self.hits.saturating_add(other.hits),
            asked_tokens: self.asked_tokens.saturating_add(other.asked_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            disk_tokens: self.disk_tokens.saturating_add(other.disk_tokens),
            evictions: self.evictions.saturating_add(other.evictions),
            offloads: self.offloads.saturating_add(other.offloads),
            saved_seconds: self.saved_seconds + other.saved_seconds,
        }
    }
}
