//! The lasting tier: one file for each page or state, written in the background.
//!
//! Any trouble here costs one warning and a recompute. It never changes a reply or fails one.

mod entry;
pub mod file;
mod folder;
mod lock;
mod outbox;
mod queue;
mod reader;
mod survey;

pub use entry::Entry;
pub use folder::Folder;
pub use outbox::DiskSetup;
pub use queue::TaskQueue;

use super::label::{Id, Label};
use super::tier::{Record, Tier, require};

use outbox::Outbox;
use reader::Reader;
use std::sync::Arc;

/// Dropping it waits until its records are files.
pub struct Disk {
    outbox: Arc<Outbox>,
    queue: Arc<TaskQueue>,
    reader: Arc<Reader>,
}

impl Disk {
    pub fn open(setup: DiskSetup, queue: Arc<TaskQueue>) -> Self {
        let outbox = Arc::new(Outbox::new(setup));
        let pruning = outbox.clone();
        queue.push(0, move || pruning.prune());
        Self { reader: Arc::new(Reader::new(outbox.clone())), outbox, queue }
    }

    fn folder(&self) -> &Folder {
        &self.outbox.setup.folder
    }
}

impl Tier for Disk {
    fn put(&mut self, record: Record) -> Vec<Record> {
        let id = record.label.id();
        let bytes = record.bytes.len();
        self.outbox.pending().insert(id, record);
        let outbox = self.outbox.clone();
        self.queue.push(bytes, move || outbox.write(id));
        Vec::new()
    }

    fn take(&mut self, parent: Id, id: Id) -> Option<Record> {
        self.reader.record(parent, id)
    }

    fn children(&mut self, parent: Id) -> Vec<Label> {
        self.reader.children(parent)
    }

    fn refresh(&mut self, label: &Label) -> bool {
        let id = label.id();
        self.outbox.pending().contains_key(&id) || self.folder().touch(label.parent, id)
    }

    fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool) {
        self.outbox.pending().retain(|_, record| !doomed(&record.label));
    }

    fn is_lasting(&self) -> bool {
        true
    }

    fn bytes(&self) -> u64 {
        self.folder().noted_bytes().unwrap_or(0)
    }

    fn check(&self) -> Result<(), String> {
        let sound =
            self.outbox.pending().iter().all(|(&id, record)| record.storable_in.is_some() && record.label.id() == id);
        require(sound, "a record must not be written")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.queue.flush();
    }
}
