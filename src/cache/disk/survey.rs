//! Eviction from the folder: leaves go by priority and then by age, so that no chain loses its middle.

use super::entry::Entry;
use super::file::read_label;
use crate::cache::label::{Id, Label};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

/// The folder's files, as one who holds its lock finds them.
pub struct Survey {
    files: Vec<Surveyed>,
}

struct Surveyed {
    entry: Entry,
    /// Read only once something must go. A damaged file has none.
    label: Option<Label>,
}

pub struct Trimmed {
    /// The size of what is left.
    pub total_bytes: u64,
    pub evicted: HashSet<Id>,
}

/// Sorts the next victim first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// A damaged file has none, and so goes before all others.
    priority: Option<u8>,
    used: SystemTime,
    index: usize,
}

impl Survey {
    /// Removes unfinished files on the way: we hold the lock, so their writers have died.
    pub fn of(entries: Vec<Entry>) -> Self {
        let mut files = Vec::new();
        for entry in entries {
            if entry.is_unfinished() && fs::remove_file(&entry.path).is_ok() {
                continue;
            }
            files.push(Surveyed { entry, label: None });
        }
        Self { files }
    }

    /// Counts a file that is about to be written, in place of any at its path. It may be evicted like the others.
    pub fn add_incoming(&mut self, path: PathBuf, bytes: u64, label: &Label) {
        self.files.retain(|file| file.entry.path != path);
        let entry = Entry { path, bytes, used: SystemTime::now() };
        self.files.push(Surveyed { entry, label: Some(label.clone()) });
    }

    /// If the files pass the cap, removes leaves until they are down to the goal.
    pub fn trim(mut self, cap_bytes: u64, goal_bytes: u64, now_ms: u64) -> Trimmed {
        let total_bytes = self.files.iter().map(|file| file.entry.bytes).sum();
        let mut trimmed = Trimmed { total_bytes, evicted: HashSet::new() };
        if total_bytes > cap_bytes {
            self.read_labels();
            self.evict(&mut trimmed, goal_bytes, now_ms);
        }
        trimmed
    }

    fn read_labels(&mut self) {
        for file in &mut self.files {
            if file.label.is_none() {
                file.label = read_label(&file.entry.path).ok();
            }
        }
    }

    fn evict(&self, trimmed: &mut Trimmed, goal_bytes: u64, now_ms: u64) {
        let mut family = Family::of(&self.files);
        let rank = |index: usize| {
            let Surveyed { entry, label } = &self.files[index];
            Rank { priority: label.as_ref().map(|label| label.priority_at(now_ms)), used: entry.used, index }
        };
        let indexes = 0..self.files.len();
        let mut leaves: BTreeSet<Rank> =
            indexes.filter(|&index| family.is_leaf(&self.files[index])).map(rank).collect();
        while trimmed.total_bytes > goal_bytes
            && let Some(victim) = leaves.pop_first()
        {
            let Surveyed { entry, label } = &self.files[victim.index];
            if entry.remove().is_ok() {
                trimmed.total_bytes -= entry.bytes;
            }
            let Some(label) = label else { continue };
            trimmed.evicted.insert(label.id());
            if let Some(parent) = family.remove_child(label.parent) {
                leaves.insert(rank(parent));
            }
        }
    }
}

/// Which of the surveyed files follow which.
#[derive(Default)]
struct Family {
    child_counts: HashMap<Id, usize>,
    indexes: HashMap<Id, usize>,
}

impl Family {
    fn of(files: &[Surveyed]) -> Self {
        let mut family = Self::default();
        for (index, file) in files.iter().enumerate() {
            let Some(label) = &file.label else { continue };
            *family.child_counts.entry(label.parent).or_default() += 1;
            family.indexes.insert(label.id(), index);
        }
        family
    }

    fn is_leaf(&self, file: &Surveyed) -> bool {
        file.label.as_ref().is_none_or(|label| !self.child_counts.contains_key(&label.id()))
    }

    /// Returns the index of the parent's file, if it has one and that has become a leaf.
    fn remove_child(&mut self, parent: Id) -> Option<usize> {
        let count = self.child_counts.get_mut(&parent).expect("every child was counted");
        *count -= 1;
        if *count == 0 { self.indexes.get(&parent).copied() } else { None }
    }
}
