//! Measuring, checking and pruning a home's K/V files and converted weights. None of this needs a model.

use super::home::Home;
use crate::cache::disk::{Entry, Folder, file};
use crate::cache::{self, CacheStats};
use crate::error::{Error, Result};
use crate::files;
use std::io;
use std::path::{Path, PathBuf};

/// What a home's cache holds, and what it has done.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The counts of all runtimes that have been dropped, in any process.
    pub stats: CacheStats,
    /// How many K/V files there are.
    pub kv_files: usize,
    /// Their size.
    pub kv_bytes: u64,
    /// The size of the converted weights.
    pub weight_bytes: u64,
}

/// What was found in a home's K/V files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inspection {
    /// How many files were read.
    pub files: usize,
    /// How many layers the sound ones have together.
    pub layers: usize,
    /// The other files.
    pub damaged: Vec<Damage>,
}

/// A K/V file that can't be used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: String,
}

impl Home {
    /// What its cache holds, and what it has done.
    pub fn cache_usage(&self) -> Result<CacheUsage> {
        let entries = self.kv_entries()?;
        Ok(CacheUsage {
            stats: self.kv().stats(),
            kv_files: entries.len(),
            kv_bytes: entries.iter().map(|entry| entry.bytes).sum(),
            weight_bytes: self.packs("").filter_map(|entry| entry.metadata().ok()).map(|meta| meta.len()).sum(),
        })
    }

    /// Reads every layer of every K/V file.
    pub fn check_cache(&self) -> Result<Inspection> {
        let folder = self.kv();
        let mut found = Inspection::default();
        for path in self.kv_files()? {
            match files::if_present(sound_layers(&folder, &path)) {
                Ok(Some(layers)) => found.layers += layers,
                // Another process has evicted it.
                Ok(None) => continue,
                Err(cause) if file::is_damage(&cause) => found.damaged.push(Damage { path, cause: cause.to_string() }),
                Err(cause) => return Err(Error::io("read", &path, cause)),
            }
            found.files += 1;
        }
        Ok(found)
    }

    /// Removes damaged K/V files, and evicts others until they fit the cap.
    pub fn prune_cache(&self, cap_bytes: u64) -> Result<()> {
        for Damage { path, .. } in self.check_cache()?.damaged {
            std::fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause))?;
        }
        self.evict_to(cap_bytes)
    }

    /// Removes all K/V files and converted weights. Chats and named prefixes stay.
    pub fn clear_cache(&self) -> Result<()> {
        self.remove_packs("")?;
        self.evict_to(0)
    }

    /// The finished K/V files.
    pub(super) fn kv_files(&self) -> Result<Vec<PathBuf>> {
        let finished = self.kv_entries()?.into_iter().filter(|entry| !entry.is_unfinished());
        Ok(finished.map(|entry| entry.path).collect())
    }

    fn kv_entries(&self) -> Result<Vec<Entry>> {
        let folder = self.kv();
        folder.entries().map_err(|cause| Error::io("list", folder.root(), cause))
    }

    fn evict_to(&self, cap_bytes: u64) -> Result<()> {
        let folder = self.kv();
        let now_ms = cache::system_clock()();
        folder.prune(cap_bytes, now_ms).map_err(|cause| Error::io("prune", folder.root(), cause))?;
        Ok(())
    }
}

fn sound_layers(folder: &Folder, path: &Path) -> io::Result<usize> {
    let (header, _) = Folder::read(path)?;
    if folder.path(header.label.parent, header.label.id()) != path {
        return Err(file::damaged("it holds other tokens than its name says"));
    }
    Ok(header.layer_sizes().count())
}
