//! Reads one cache's files, on any thread. Every failure is a miss, and only the first is reported.

use super::file;
use super::folder::Folder;
use super::outbox::Outbox;
use crate::cache::{Id, Label, Record};
use crate::files::if_present;
use std::io;
use std::path::Path;
use std::sync::{Arc, Once};

/// How many of a page's children are looked at for one that matches in part.
const MOST_CHILDREN: usize = 256;

pub struct Reader {
    outbox: Arc<Outbox>,
    warning: Once,
}

impl Reader {
    pub fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, warning: Once::new() }
    }

    pub fn record(&self, parent: Id, id: Id) -> Option<Record> {
        if let Some(record) = self.outbox.pending().get(&id) {
            return Some(record.clone());
        }
        let path = self.outbox.setup.folder.path(parent, id);
        self.accept(&path, self.read_record(&path, id))
    }

    pub fn children(&self, parent: Id) -> Vec<Label> {
        let mut labels = self.outbox.children(parent);
        for path in self.outbox.setup.folder.children(parent).take(MOST_CHILDREN) {
            labels.extend(self.accept(&path, file::read_label(&path)).filter(|label| label.parent == parent));
        }
        labels
    }

    /// Reads a file, which must hold what its name says, in layers of this model's sizes.
    fn read_record(&self, path: &Path, id: Id) -> io::Result<Record> {
        let (header, bytes) = Folder::read(path)?;
        let our_sizes = self.outbox.setup.sizes.layers(header.label.kind);
        let sizes_fit = header.layer_sizes().eq(our_sizes.iter().map(|&size| size as u64));
        ensure!(header.label.id() == id && sizes_fit, file::damaged("it holds other tokens"));
        Ok(Record { label: header.label, bytes: bytes.into(), storable_in: None })
    }

    /// Only a damaged file is removed, so that it is written again.
    fn accept<T>(&self, path: &Path, read: io::Result<T>) -> Option<T> {
        let cause = match if_present(read) {
            Ok(value) => return value,
            Err(cause) => cause,
        };
        if file::is_damage(&cause) {
            // A file that stays is a miss the next time too.
            let _ = std::fs::remove_file(path);
        }
        self.warning.call_once_force(|_| {
            let warning = format!("a K/V file is damaged or unreadable ({cause}), so its tokens are computed again");
            self.outbox.setup.observer.warn(warning);
        });
        None
    }
}
