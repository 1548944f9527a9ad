//! The lasting tier: one file for each page or state, written in the background.
//!
//! Any trouble here costs one warning and a recompute. It never changes a reply or fails one.

mod courier;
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

use super::errand::{Errand, Wanted};
use super::label::{Id, Label};
use super::record::Record;
use super::tier::{Tier, require};

use courier::Courier;
use outbox::Outbox;
use queue::TaskQueue;
use reader::Reader;
use std::sync::{Arc, Weak};

/// Dropping it waits until its records are files.
pub struct Disk {
    outbox: Arc<Outbox>,
    queues: Arc<Queues>,
    reader: Arc<Reader>,
    /// The latest one.
    errand: Weak<Errand>,
}

/// The threads that all of a host's caches use the disk on. Reads never wait behind writes.
pub struct Queues {
    writes: TaskQueue,
    reads: TaskQueue,
}

impl Queues {
    pub fn start() -> std::io::Result<Self> {
        Ok(Self { writes: TaskQueue::start("retake-write")?, reads: TaskQueue::start("retake-read")? })
    }

    /// Returns once every write that was asked for is done.
    pub fn flush(&self) {
        self.writes.flush();
    }
}

impl Disk {
    pub fn open(setup: DiskSetup, queues: Arc<Queues>) -> Self {
        let outbox = Arc::new(Outbox::new(setup));
        let pruning = outbox.clone();
        queues.writes.push(0, move || pruning.prune());
        Self { reader: Arc::new(Reader::new(outbox.clone())), outbox, queues, errand: Weak::new() }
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
        self.queues.writes.push(bytes, move || outbox.write(id));
        Vec::new()
    }

    fn take(&mut self, parent: Id, id: Id) -> Option<Record> {
        self.errand.upgrade().and_then(|errand| errand.take(id)).or_else(|| self.reader.record(parent, id))
    }

    fn has(&self, parent: Id, id: Id) -> bool {
        self.folder().path(parent, id).exists()
    }

    fn send_for(&mut self, wanted: Wanted) -> Option<Arc<Errand>> {
        let errand = Arc::new(Errand::default());
        self.errand = Arc::downgrade(&errand);
        let courier = Courier { reader: self.reader.clone(), errand: self.errand.clone(), wanted };
        self.queues.reads.push(0, move || courier.run());
        Some(errand)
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
        if let Some(errand) = self.errand.upgrade() {
            errand.remove(doomed);
        }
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
        self.queues.flush();
    }
}
