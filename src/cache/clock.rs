//! The time by which priorities run out. Tests and replays bring their own.

use std::sync::Arc;

/// Milliseconds since the Unix epoch.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64))
}
