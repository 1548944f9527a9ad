//! The folder of K/V files, which all models and processes share.
//!
//! A file is named for its parent and itself, so the folder is its own index. Files appear by renaming. Whoever adds
//! or removes them holds a lock on a file beside the folder, which also notes an upper bound on the folder's size.

use super::entry::{Entry, remove_if_there};
use super::file::{Header, read_label};
use super::lock::Lock;
use crate::cache::CacheStats;
use crate::cache::label::{Id, Label};
use crate::error::{Error, Result};
use crate::files::{self, UNFINISHED};
use crate::platform;
use crate::step::Kind;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Clone)]
pub struct Folder(PathBuf);

fn hex(id: Id) -> String {
    blake3::Hash::from(id.0).to_hex()[..32].into()
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self(root)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn path(&self, parent: Id, id: Id) -> PathBuf {
        let parent = hex(parent);
        self.0.join(&parent[..2]).join(format!("{parent}-{}.kv", hex(id)))
    }

    pub fn children(&self, parent: Id) -> impl Iterator<Item = PathBuf> + use<> {
        let parent = hex(parent);
        let siblings = files::entries(&self.0.join(&parent[..2]));
        siblings
            .filter(move |entry| entry.file_name().as_encoded_bytes().starts_with(parent.as_bytes()))
            .map(|entry| entry.path())
    }

    /// Every file that we may have written, unfinished ones too.
    pub fn entries(&self) -> Vec<Entry> {
        let all = files::entries(&self.0).flat_map(|shard| files::entries(&shard.path()));
        let ours = all.filter(|entry| {
            entry.file_name().to_str().is_some_and(|name| name.ends_with(".kv") || name.starts_with(UNFINISHED))
        });
        let entry = |entry: fs::DirEntry| {
            let meta = entry.metadata().ok()?;
            Some(Entry { path: entry.path(), bytes: meta.len(), used: meta.modified().ok()? })
        };
        ours.filter_map(entry).collect()
    }

    /// Reads a whole file, and checks every layer.
    pub fn read(path: &Path) -> io::Result<(Header, Vec<u8>)> {
        let (header, mut file) = Header::open(path)?;
        header.read_layers(&mut file).map(|bytes| (header, bytes))
    }

    /// Marks a file as just used, and says whether it exists.
    pub fn touch(&self, parent: Id, id: Id) -> bool {
        File::open(self.path(parent, id)).map(|file| file.set_modified(SystemTime::now())).is_ok()
    }

    fn lock(&self) -> io::Result<Lock> {
        let file = platform::open_private(&self.0.with_extension("lock"))?;
        platform::lock(&file)?;
        Ok(Lock(file))
    }

    pub fn noted_bytes(&self) -> u64 {
        File::open(self.0.with_extension("lock")).ok().and_then(|file| Lock(file).noted()).unwrap_or(0)
    }

    /// Adds a file, unless it is the least worth keeping under the cap. `evicted` remembers what the last trim took,
    /// since a page without its parent is of no use.
    pub fn write(
        &self,
        label: &Label,
        parts: [&[u8]; 2],
        cap_bytes: u64,
        now_ms: u64,
        evicted: &mut HashSet<Id>,
    ) -> io::Result<()> {
        let (id, size) = (label.id(), (parts[0].len() + parts[1].len()) as u64);
        evicted.remove(&id);
        if size > cap_bytes || evicted.contains(&label.parent) {
            evicted.insert(id);
            return Ok(());
        }
        let lock = self.lock()?;
        let mut total = lock.noted().unwrap_or(u64::MAX).saturating_add(size);
        if total > cap_bytes {
            // Going a tenth under the cap makes these scans rare.
            (total, *evicted) = self.trim(cap_bytes, cap_bytes - cap_bytes / 10, now_ms, Some((label, size)));
        }
        lock.note(total)?;
        if evicted.contains(&id) {
            return Ok(());
        }
        let path = self.path(label.parent, id);
        files::write_whole(&path, &parts)?;
        // A page replaces those that are only a beginning of it.
        for len in (1..label.keys.len()).filter(|_| label.kind == Kind::Page) {
            let _ = fs::remove_file(self.path(label.parent, label.parent.child(Kind::Page, &label.keys[..len])));
        }
        Ok(())
    }

    /// Removes unfinished files, and evicts until the folder fits. Returns its size.
    pub fn prune(&self, cap_bytes: u64, now_ms: u64) -> io::Result<u64> {
        if !self.0.exists() {
            return Ok(0);
        }
        let lock = self.lock()?;
        let (total, _) = self.trim(cap_bytes, cap_bytes, now_ms, None);
        lock.note(total).map(|()| total)
    }

    /// If the files and `incoming` pass the cap, removes leaves by priority and age down to the goal.
    fn trim(
        &self,
        cap_bytes: u64,
        goal_bytes: u64,
        now_ms: u64,
        incoming: Option<(&Label, u64)>,
    ) -> (u64, HashSet<Id>) {
        let mut entries = self.entries();
        // We hold the lock, so an unfinished file's writer has died.
        entries.retain(|entry| {
            entry.path.extension().is_some_and(|ending| ending == "kv") || fs::remove_file(&entry.path).is_err()
        });
        let mut files: Vec<(Entry, Option<Label>)> = entries.into_iter().map(|entry| (entry, None)).collect();
        if let Some((label, bytes)) = incoming {
            let path = self.path(label.parent, label.id());
            files.retain(|(entry, _)| entry.path != path);
            files.push((Entry { path, bytes, used: SystemTime::now() }, Some(label.clone())));
        }
        let (mut total, mut evicted) = (files.iter().map(|(entry, _)| entry.bytes).sum::<u64>(), HashSet::new());
        if total <= cap_bytes {
            return (total, evicted);
        }

        let (mut children, mut places) = (HashMap::<Id, usize>::new(), HashMap::new());
        for (index, (entry, label)) in files.iter_mut().enumerate() {
            *label = label.take().or_else(|| read_label(&entry.path).ok());
            if let Some(label) = label {
                *children.entry(label.parent).or_default() += 1;
                places.insert(label.id(), index);
            }
        }
        // A damaged file has no priority, and goes first.
        let rank =
            |index: usize| (files[index].1.as_ref().map(|label| label.priority_at(now_ms)), files[index].0.used, index);
        let is_leaf = |index: &usize| files[*index].1.as_ref().is_none_or(|label| !children.contains_key(&label.id()));
        let mut leaves: BTreeSet<_> = (0..files.len()).filter(is_leaf).map(rank).collect();
        while total > goal_bytes
            && let Some((.., index)) = leaves.pop_first()
        {
            let (entry, label) = &files[index];
            if remove_if_there(&entry.path).is_ok() {
                total -= entry.bytes;
            }
            let Some(label) = label else { continue };
            evicted.insert(label.id());
            if *children.entry(label.parent).and_modify(|count| *count -= 1).or_default() == 0 {
                leaves.extend(places.get(&label.parent).map(|&parent| rank(parent)));
            }
        }
        (total, evicted)
    }

    /// Removes the files that `doomed` picks, and any whose label can't be read. Returns how many.
    pub fn remove(&self, doomed: &dyn Fn(&Label) -> bool) -> Result<usize> {
        if !self.0.is_dir() {
            return Ok(0);
        }
        let remove = || {
            let lock = self.lock()?;
            let unwanted = |entry: &Entry| {
                entry.path.extension().is_none_or(|ending| ending != "kv")
                    || read_label(&entry.path).map_or(true, |label| doomed(&label))
            };
            let (gone, kept): (Vec<Entry>, Vec<Entry>) = self.entries().into_iter().partition(unwanted);
            gone.iter().try_for_each(|entry| remove_if_there(&entry.path))?;
            // The old note is still an upper bound.
            let _ = lock.note(kept.iter().map(|entry| entry.bytes).sum());
            Ok(gone.len())
        };
        remove().map_err(|cause: io::Error| Error::io("remove K/V files from", &self.0, cause))
    }

    /// The counts of all processes that have ended.
    pub fn stats(&self) -> CacheStats {
        fs::read(self.0.with_extension("stats"))
            .ok()
            .and_then(|text| serde_json::from_slice(&text).ok())
            .unwrap_or_default()
    }

    pub fn add_stats(&self, stats: CacheStats) -> io::Result<()> {
        let _lock = self.lock()?;
        files::write_whole(&self.0.with_extension("stats"), &[&serde_json::to_vec(&self.stats().plus(stats))?])
    }
}
