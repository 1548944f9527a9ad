//! The lasting tier: one file for each page or state, written in the background.
//!
//! Any trouble here costs one warning and a recompute. It never changes a reply or fails one.

mod entry;
pub mod file;
mod folder;
mod lock;
mod outbox;
mod queue;
mod survey;

pub use entry::Entry;
pub use folder::Folder;
pub use outbox::DiskSetup;
pub use queue::TaskQueue;

use super::label::{Id, Label};
use super::tier::{Record, Tier, require};

use crate::files::if_present;
use outbox::Outbox;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// How many of a page's children are looked at for one that matches in part.
const MOST_CHILDREN: usize = 256;

/// Dropping it waits until its records are files.
pub struct Disk {
    outbox: Arc<Outbox>,
    queue: Arc<TaskQueue>,
    warned: bool,
}

impl Disk {
    pub fn open(setup: DiskSetup, queue: Arc<TaskQueue>) -> Self {
        let outbox = Arc::new(Outbox::new(setup));
        let pruning = outbox.clone();
        queue.push(0, move || pruning.prune());
        Self { outbox, queue, warned: false }
    }

    fn folder(&self) -> &Folder {
        &self.outbox.setup.folder
    }

    /// Reads a file, which must hold what its name says, in layers of this model's sizes.
    fn read_record(&self, path: &Path, id: Id) -> io::Result<Record> {
        let (header, bytes) = Folder::read(path)?;
        let our_sizes = self.outbox.setup.sizes.layers(header.label.kind);
        let sizes_fit = header.layer_sizes().eq(our_sizes.iter().map(|&size| size as u64));
        ensure!(header.label.id() == id && sizes_fit, file::damaged("it holds other tokens"));
        Ok(Record { label: header.label, bytes: bytes.into(), storable_in: None })
    }

    /// Any failure is a miss. Only a damaged file is removed, so that it is written again.
    fn accept<T>(&mut self, path: &Path, read: io::Result<T>) -> Option<T> {
        let cause = match if_present(read) {
            Ok(value) => return value,
            Err(cause) => cause,
        };
        if file::is_damage(&cause) {
            // A file that stays is a miss the next time too.
            let _ = std::fs::remove_file(path);
        }
        if !self.warned {
            self.warned = true;
            let warning = format!("a K/V file is damaged or unreadable ({cause}), so its tokens are computed again");
            self.outbox.setup.observer.warn(warning);
        }
        None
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
        if let Some(record) = self.outbox.pending().get(&id) {
            return Some(record.clone());
        }
        let path = self.folder().path(parent, id);
        let read = self.read_record(&path, id);
        self.accept(&path, read)
    }

    fn children(&mut self, parent: Id) -> Vec<Label> {
        let mut labels = self.outbox.children(parent);
        for path in self.folder().children(parent).take(MOST_CHILDREN) {
            if let Some(label) = self.accept(&path, file::read_label(&path))
                && label.parent == parent
            {
                labels.push(label);
            }
        }
        labels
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
