//! The lasting tier: one file for each page or state, written by a thread of its own.
//!
//! Any trouble here costs one warning and a recompute. It never changes a reply or fails one.

pub mod file;
mod folder;

pub use folder::Folder;

use super::label::{Id, Label};
use super::{Clock, Record, Tier};
use crate::error::Result;
use crate::notice::Observer;
use crate::step::SlotSizes;
use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// With this much waiting to be written, whoever adds more waits too.
const BACKLOG_BYTES: usize = 1 << 30;
/// How many of a page's children are looked at for one that matches in part.
const MOST_CHILDREN: usize = 256;

pub struct Disk {
    folder: Folder,
    sizes: SlotSizes,
    observer: Observer,
    warned: bool,
    pending: Arc<Pending>,
    tasks: Option<Sender<Task>>,
    writer: Option<JoinHandle<()>>,
}

/// Records that aren't files yet, and can be found all the same.
#[derive(Default)]
struct Pending(Mutex<HashMap<Id, Record>>);

impl Pending {
    fn lock(&self) -> MutexGuard<'_, HashMap<Id, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

enum Task {
    Write(Id),
    /// Dropped when everything before it is done.
    Flush(#[allow(dead_code, reason = "only its drop matters")] Sender<()>),
}

impl Disk {
    pub fn open(folder: Folder, cap_bytes: u64, sizes: SlotSizes, clock: Clock, observer: Observer) -> Self {
        let (tasks, inbox) = mpsc::channel();
        let pending = Arc::new(Pending::default());
        let writer =
            Writer { folder: folder.clone(), cap_bytes, sizes: sizes.clone(), clock, pending: pending.clone() };
        let writer_observer = observer.clone();
        let writer = std::thread::Builder::new()
            .name("retake-disk".into())
            .spawn(move || writer.serve(&inbox, &writer_observer))
            .ok();
        Self { folder, sizes, observer, warned: false, pending, tasks: Some(tasks), writer }
    }

    fn send(&self, task: Task) -> bool {
        self.tasks.as_ref().is_some_and(|tasks| tasks.send(task).is_ok())
    }

    /// A file that is missing is a plain miss. One that is damaged is removed, so that it is written again.
    fn accept<T>(&mut self, path: &std::path::Path, read: io::Result<T>) -> Option<T> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let report = |cause: &io::Error| {
            if [NotFound, NotADirectory].contains(&cause.kind()) {
                return;
            }
            let _ = std::fs::remove_file(path);
            if !std::mem::replace(&mut self.warned, true) {
                self.observer
                    .warn(format!("a K/V file is damaged or unreadable ({cause}), so its tokens are computed again"));
            }
        };
        read.inspect_err(report).ok()
    }
}

impl Tier for Disk {
    fn put(&mut self, record: Record) -> Vec<Record> {
        if self.pending.lock().len() * record.bytes.len() > BACKLOG_BYTES {
            self.flush();
        }
        let id = record.label.id();
        self.pending.lock().insert(id, record);
        if !self.send(Task::Write(id)) {
            self.pending.lock().remove(&id);
        }
        Vec::new()
    }

    fn take(&mut self, parent: Id, id: Id) -> Option<Record> {
        if let Some(record) = self.pending.lock().get(&id) {
            return Some(record.clone());
        }
        let path = self.folder.path(parent, id);
        let read = Folder::read(&path).and_then(|(header, bytes)| {
            let fits = header.label.id() == id
                && header.layer_sizes().eq(self.sizes.layers(header.label.kind).iter().map(|&size| size as u64));
            if fits {
                Ok(Record { label: header.label, bytes: bytes.into(), storable: true })
            } else {
                Err(file::damaged("it holds other tokens"))
            }
        });
        self.accept(&path, read)
    }

    fn children(&mut self, parent: Id) -> Vec<Label> {
        let mut labels: Vec<Label> = self
            .pending
            .lock()
            .values()
            .filter(|record| record.label.parent == parent)
            .map(|record| record.label.clone())
            .collect();
        for path in self.folder.children(parent).take(MOST_CHILDREN) {
            labels.extend(self.accept(&path, Folder::read_label(&path)).filter(|label| label.parent == parent));
        }
        labels
    }

    fn refresh(&mut self, label: &Label) -> bool {
        let id = label.id();
        self.pending.lock().contains_key(&id) || self.folder.touch(label.parent, id)
    }

    fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool) -> Result<()> {
        self.flush();
        self.folder.remove(doomed).map(drop)
    }

    fn is_lasting(&self) -> bool {
        true
    }

    fn bytes(&self) -> u64 {
        self.folder.noted_bytes()
    }

    fn check(&self) -> Result<(), String> {
        let sound = self.pending.lock().iter().all(|(&id, record)| record.storable && record.label.id() == id);
        if sound { Ok(()) } else { Err("the cache is inconsistent: a record must not be written".into()) }
    }

    fn flush(&mut self) {
        let (done, wait) = mpsc::channel();
        self.send(Task::Flush(done));
        let _ = wait.recv();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.tasks = None;
        self.writer.take().map(JoinHandle::join);
    }
}

struct Writer {
    folder: Folder,
    cap_bytes: u64,
    sizes: SlotSizes,
    clock: Clock,
    pending: Arc<Pending>,
}

impl Writer {
    fn serve(self, inbox: &Receiver<Task>, observer: &Observer) {
        // The cap may be lower than it was. If this fails, so will the first write, which warns.
        let _ = self.folder.prune(self.cap_bytes, (self.clock)());
        let (mut warned, mut evicted) = (false, Default::default());
        for task in inbox {
            let Task::Write(id) = task else { continue };
            let Some(record) = self.pending.lock().get(&id).cloned() else { continue };
            let header = file::encode(&record.label, self.sizes.layers(record.label.kind), &record.bytes);
            if let Err(cause) =
                self.folder.write(&record.label, [&header, &record.bytes], self.cap_bytes, (self.clock)(), &mut evicted)
                && !std::mem::replace(&mut warned, true)
            {
                observer.warn(format!(
                    "can't write K/V to {} ({cause}); prompts will be computed again next time",
                    self.folder.root().display()
                ));
            }
            // A newer record for this page stays, for its own task.
            let mut pending = self.pending.lock();
            if pending.get(&id).is_some_and(|latest| latest.label == record.label) {
                pending.remove(&id);
            }
        }
    }
}
