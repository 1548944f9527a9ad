//! What a lookup will want from disk, read on another thread beforehand so that the engine needn't wait for it.
//!
//! It only saves time. Whatever an errand lacks, the lookup still reads for itself.

use super::label::{Id, Key, Label};
use super::record::Record;
use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A prompt, and how much of it is in memory.
pub struct Wanted {
    pub keys: Vec<Key>,
    /// The root, and then each whole page that is in memory.
    pub parents: Vec<Id>,
    /// For a recurrent model: the position of the latest state in memory, or 0.
    pub state_at: Option<usize>,
    /// The most that may be read.
    pub room_bytes: u64,
}

/// Dropping it stops the reading, and frees what wasn't taken.
#[derive(Default)]
pub struct Errand {
    progress: Mutex<Progress>,
    ended: Condvar,
}

#[derive(Default)]
struct Progress {
    records: HashMap<Id, Record>,
    has_ended: bool,
}

impl Errand {
    /// Waits for up to this long, and says whether it has ended.
    pub fn ends_within(&self, patience: Duration) -> bool {
        let waited = self.ended.wait_timeout_while(self.progress(), patience, |progress| !progress.has_ended);
        waited.unwrap_or_else(PoisonError::into_inner).0.has_ended
    }

    pub(super) fn add(&self, record: Record) {
        self.progress().records.insert(record.label.id(), record);
    }

    pub(super) fn take(&self, id: Id) -> Option<Record> {
        self.progress().records.remove(&id)
    }

    pub(super) fn remove(&self, doomed: &dyn Fn(&Label) -> bool) {
        self.progress().records.retain(|_, record| !doomed(&record.label));
    }

    pub(super) fn end(&self) {
        self.progress().has_ended = true;
        self.ended.notify_all();
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
