//! The folder of K/V files, which all models and processes share.
//!
//! A file is named for its parent and itself, so the folder is its own index. Files appear by renaming. Whoever adds
//! or removes them holds a lock on a file beside the folder, which also notes an upper bound on the folder's size.

use super::entry::{self, EXTENSION, Entry};
use super::file::{Header, is_damage, read_label};
use super::lock::Lock;
use super::survey::Survey;
use crate::cache::epoch::Epoch;
use crate::cache::label::{Id, Label};
use crate::cache::record::Record;
use crate::cache::stats::CacheStats;
use crate::step::Aligned;
use crate::step::Kind;
use crate::{files, platform};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// How many hex digits of an identity a file's name holds.
const NAME_DIGITS: usize = 32;
/// How many of the parent's digits name the subfolder that a file is in.
const SHARD_DIGITS: usize = 2;

#[derive(Clone)]
pub struct Folder {
    root: PathBuf,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, parent: Id, id: Id) -> PathBuf {
        let parent = hex(parent);
        self.shard(&parent).join(format!("{parent}-{}.{EXTENSION}", hex(id)))
    }

    fn shard(&self, parent_hex: &str) -> PathBuf {
        self.root.join(&parent_hex[..SHARD_DIGITS])
    }

    fn lock_path(&self) -> PathBuf {
        self.root.with_extension("lock")
    }

    fn stats_path(&self) -> PathBuf {
        self.root.with_extension("stats")
    }

    pub fn children(&self, parent: Id) -> impl Iterator<Item = PathBuf> + use<> {
        let parent = hex(parent);
        files::entries(&self.shard(&parent))
            .filter(move |entry| entry.file_name().as_encoded_bytes().starts_with(parent.as_bytes()))
            .map(|entry| entry.path())
    }

    /// Every file that we may have written, unfinished ones too.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        Entry::all_under(&self.root)
    }

    /// Reads a whole file, and checks every layer.
    pub fn read(path: &Path) -> io::Result<(Header, Aligned<u8>)> {
        let (header, mut file) = Header::open(path)?;
        let bytes = header.read_layers(&mut file)?;
        Ok((header, bytes))
    }

    /// Marks a file as just used, and says whether it exists.
    pub fn touch(&self, parent: Id, id: Id) -> bool {
        let Ok(file) = File::open(self.path(parent, id)) else { return false };
        // A file that keeps its old time is only evicted sooner.
        let _ = file.set_modified(SystemTime::now());
        true
    }

    /// An upper bound on its size, if one is known.
    pub fn noted_bytes(&self) -> Option<u64> {
        Lock::peek(&self.lock_path())
    }

    pub fn epoch(&self) -> io::Result<Epoch> {
        Lock::peek_epoch(&self.lock_path())
    }

    /// Adds a file, unless its epoch is over, or it is the least worth keeping under the cap. `evicted` remembers what
    /// the last trim took, since a page without its parent is of no use.
    pub fn write(
        &self,
        record: &Record,
        header: &[u8],
        cap_bytes: u64,
        now_ms: u64,
        evicted: &mut HashSet<Id>,
    ) -> io::Result<()> {
        let label = &record.label;
        let parts = [header, &record.bytes];
        let id = label.id();
        let bytes = parts.iter().map(|part| part.len() as u64).sum();
        if bytes > cap_bytes || evicted.contains(&label.parent) {
            evicted.insert(id);
            return Ok(());
        }
        evicted.remove(&id);

        let path = self.path(label.parent, id);
        let lock = Lock::acquire(&self.lock_path())?;
        if record.storable_in != Some(lock.epoch()?) {
            return Ok(());
        }
        let mut total_bytes = lock.noted_bytes().unwrap_or(u64::MAX).saturating_add(bytes);
        if total_bytes > cap_bytes {
            // Going a tenth under the cap makes these surveys rare.
            let goal_bytes = cap_bytes - cap_bytes / 10;
            let mut survey = Survey::of(self.entries()?);
            survey.add_incoming(path.clone(), bytes, label);
            let trimmed = survey.trim(cap_bytes, goal_bytes, now_ms);
            total_bytes = trimmed.total_bytes;
            *evicted = trimmed.evicted;
        }
        lock.note(total_bytes)?;
        if evicted.contains(&id) {
            return Ok(());
        }

        files::write_whole(&path, &parts)?;
        if label.kind == Kind::Page {
            self.remove_beginnings_of(label);
        }
        Ok(())
    }

    /// A page replaces those that are only a beginning of it.
    fn remove_beginnings_of(&self, page: &Label) {
        for len in 1..page.keys.len() {
            let shorter = page.parent.child(Kind::Page, &page.keys[..len]);
            // Few of them exist, and one that stays only takes room.
            let _ = fs::remove_file(self.path(page.parent, shorter));
        }
    }

    /// Removes unfinished files, and evicts until the folder fits. Returns its size.
    pub fn prune(&self, cap_bytes: u64, now_ms: u64) -> io::Result<u64> {
        if !self.root.exists() {
            return Ok(0);
        }
        let lock = Lock::acquire(&self.lock_path())?;
        let trimmed = Survey::of(self.entries()?).trim(cap_bytes, cap_bytes, now_ms);
        lock.note(trimmed.total_bytes)?;
        Ok(trimmed.total_bytes)
    }

    /// Begins an epoch, and removes for good the files that `doomed` picks, with any that are unfinished or have a
    /// damaged label. Returns how many that was. If it fails, some may be left.
    pub fn purge(&self, doomed: &dyn Fn(&Label) -> bool) -> io::Result<usize> {
        let lock = Lock::acquire(&self.lock_path())?;
        lock.begin_epoch()?;
        let mut kept_bytes = 0;
        let mut removed = 0;
        for entry in self.entries()? {
            if is_doomed(&entry, doomed)? {
                entry.remove()?;
                removed += 1;
            } else {
                kept_bytes += entry.bytes;
            }
        }
        // An earlier try may have been the one to remove a file.
        for shard in entry::shards(&self.root)? {
            platform::sync_folder(&shard)?;
        }
        // The old note is still an upper bound.
        let _ = lock.note(kept_bytes);
        Ok(removed)
    }

    /// The counts of all processes that have ended.
    pub fn stats(&self) -> CacheStats {
        let json = fs::read(self.stats_path()).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub fn add_stats(&self, stats: CacheStats) -> io::Result<()> {
        let _lock = Lock::acquire(&self.lock_path())?;
        let json = serde_json::to_vec(&self.stats().plus(stats))?;
        files::write_whole(&self.stats_path(), &[&json])
    }
}

fn is_doomed(entry: &Entry, doomed: &dyn Fn(&Label) -> bool) -> io::Result<bool> {
    if entry.is_unfinished() {
        return Ok(true);
    }
    match files::if_present(read_label(&entry.path)) {
        Ok(label) => Ok(label.is_some_and(|label| doomed(&label))),
        Err(cause) if is_damage(&cause) => Ok(true),
        Err(cause) => Err(cause),
    }
}

fn hex(id: Id) -> String {
    blake3::Hash::from(id.0).to_hex()[..NAME_DIGITS].into()
}
