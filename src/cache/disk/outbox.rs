//! One cache's records on their way to being files. Until then they can be found here.

use super::file;
use super::folder::Folder;
use crate::cache::{Clock, Id, Label, Record};
use crate::notice::Observer;
use crate::step::SlotSizes;
use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

pub struct Outbox {
    pub setup: DiskSetup,
    pending: Mutex<HashMap<Id, Record>>,
    /// What the folder's last trim took.
    evicted: Mutex<HashSet<Id>>,
    warning: Once,
}

/// Where a cache's files go, and what they hold.
pub struct DiskSetup {
    pub folder: Folder,
    pub cap_bytes: u64,
    pub sizes: SlotSizes,
    pub clock: Clock,
    pub observer: Observer,
}

impl Outbox {
    pub fn new(setup: DiskSetup) -> Self {
        Self { setup, pending: Mutex::default(), evicted: Mutex::default(), warning: Once::new() }
    }

    pub fn pending(&self) -> MutexGuard<'_, HashMap<Id, Record>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn children(&self, parent: Id) -> Vec<Label> {
        let pending = self.pending();
        let labels = pending.values().map(|record| &record.label);
        labels.filter(|label| label.parent == parent).cloned().collect()
    }

    /// The cap may be lower than it was. A folder that is known to fit isn't looked at. If this fails, so will the
    /// first write, which warns.
    pub fn prune(&self) {
        let DiskSetup { folder, cap_bytes, clock, .. } = &self.setup;
        if folder.noted_bytes().is_none_or(|bytes| bytes > *cap_bytes) {
            let _ = folder.prune(*cap_bytes, clock());
        }
    }

    pub fn write(&self, id: Id) {
        let DiskSetup { folder, cap_bytes, sizes, clock, observer } = &self.setup;
        let Some(record) = self.pending().get(&id).cloned() else { return };
        let header = file::encode(&record.label, sizes.layers(record.label.kind), &record.bytes);
        let mut evicted = self.evicted.lock().unwrap_or_else(PoisonError::into_inner);
        let written = folder.write(&record, &header, *cap_bytes, clock(), &mut evicted);
        self.remove_unless_replaced(&record);
        if let Err(cause) = written {
            let root = folder.root().display();
            self.warning.call_once_force(|_| {
                observer.warn(format!("can't write K/V to {root} ({cause}); prompts will be computed again next time"));
            });
        }
    }

    /// A newer record for this page stays, for its own task.
    fn remove_unless_replaced(&self, record: &Record) {
        let id = record.label.id();
        let mut pending = self.pending();
        if pending
            .get(&id)
            .is_some_and(|latest| latest.label == record.label && latest.storable_in == record.storable_in)
        {
            pending.remove(&id);
        }
    }
}
