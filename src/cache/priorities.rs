//! How much a caller wants the K/V of some tokens kept, and for how long.

use crate::error::{Result, Setting};
use std::ops::Range;
use std::time::Duration;

/// The priority of a page or state without a hint.
pub const DEFAULT_PRIORITY: u8 = 35;
const HIGHEST_PRIORITY: u8 = 100;

/// Retentions for ranges of a prompt's tokens, and for the generated tokens.
///
/// A new priority replaces a page's old one. A page that meets several ranges takes the highest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Priorities {
    ranges: Vec<(Range<usize>, Retention)>,
    generated: Option<Retention>,
}

impl Priorities {
    /// Adds a range of prompt tokens. One that is empty, reversed or overlaps an earlier one is refused.
    pub fn range(mut self, tokens: Range<usize>, retention: Retention) -> Result<Self> {
        ensure!(
            tokens.start < tokens.end,
            error!(Setting, "the token range {tokens:?} is empty or reversed")
                .with_hint("put its start before its end")
                .about(Setting::Priorities)
        );
        if let Some((other, _)) = self.ranges.iter().find(|(other, _)| overlap(other, &tokens)) {
            return Err(error!(Setting, "the token ranges {other:?} and {tokens:?} overlap")
                .with_hint("give each token one priority")
                .about(Setting::Priorities));
        }
        self.ranges.push((tokens, retention));
        Ok(self)
    }

    /// Sets the retention of the generated tokens.
    #[must_use]
    pub fn generated(self, retention: Retention) -> Self {
        Self { generated: Some(retention), ..self }
    }

    /// The highest priority that any of these positions is given.
    pub(super) fn hint(&self, positions: Range<usize>, prompt_len: usize, now_ms: u64) -> Option<Hint> {
        let in_prompt = positions.start..positions.end.min(prompt_len);
        let ranges = self.ranges.iter().filter(|(range, _)| overlap(range, &in_prompt));
        let of_prompt = ranges.map(|&(_, retention)| retention);
        let of_generated = if positions.end > prompt_len { self.generated } else { None };
        let highest = of_prompt.chain(of_generated).max_by_key(|retention| retention.priority)?;
        Some(highest.hint(now_ms))
    }
}

/// A priority in the cache, from 0 (evicted first) to 100. Tokens without one have 35.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    priority: u8,
    duration: Option<Duration>,
    deadline_ms: Option<u64>,
}

impl Retention {
    /// After `duration`, counted from each request that asks for this, the tokens return to the default.
    pub fn new(priority: u8, duration: Option<Duration>) -> Result<Self> {
        ensure!(
            priority <= HIGHEST_PRIORITY,
            error!(Setting, "the priority {priority} is out of range")
                .with_hint(format!("give 0 to {HIGHEST_PRIORITY}"))
                .about(Setting::Priorities)
        );
        Ok(Self { priority, duration, deadline_ms: None })
    }

    /// A retention that ends at a fixed time, in milliseconds since the Unix epoch.
    pub(crate) fn until(priority: u8, deadline_ms: Option<u64>) -> Result<Self> {
        Ok(Self { deadline_ms, ..Self::new(priority, None)? })
    }

    fn hint(self, now_ms: u64) -> Hint {
        let duration_ms = self.duration.map(|duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX));
        let end_ms = duration_ms.map(|duration_ms| now_ms.saturating_add(duration_ms));
        Hint { priority: self.priority, expires_ms: self.deadline_ms.or(end_ms) }
    }
}

/// A priority that a caller asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    pub priority: u8,
    pub expires_ms: Option<u64>,
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
