//! Where retake keeps things, and the upkeep of those folders that needs no model.

use crate::cache::disk::Folder;
use crate::cache::{self, CacheStats};
use crate::error::{Error, Result, Setting};
use crate::files::{self, Hashes};
use crate::session::Store;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The folders that retake writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    /// What can't be made again: chats and named prefixes.
    data: PathBuf,
    /// What can: K/V and converted weights.
    cache: PathBuf,
}

/// What was found in a folder of K/V files.
#[derive(Default)]
pub(crate) struct Inspection {
    pub files: usize,
    pub layers: usize,
    pub damaged: Vec<(PathBuf, String)>,
}

impl Inspection {
    /// Reads every layer of every file.
    pub fn of(folder: &Path) -> Self {
        let mut found = Self::default();
        let folder = Folder::new(folder.into());
        for path in folder
            .entries()
            .into_iter()
            .map(|entry| entry.path)
            .filter(|path| path.extension().is_some_and(|ending| ending == "kv"))
        {
            match Folder::read(&path) {
                Ok((header, _)) if folder.path(header.label.parent, header.label.id()) == path => {
                    found.layers += header.layer_sizes().count()
                }
                Ok(_) => found.damaged.push((path, "it holds other tokens than its name says".into())),
                // Another process has evicted it.
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
                Err(cause) => found.damaged.push((path, cause.to_string())),
            }
            found.files += 1;
        }
        found
    }
}

impl Home {
    /// Keeps everything under one folder.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { data: folder.clone(), cache: folder }
    }

    /// The platform's data and cache folders, which the `retake` command uses by default.
    pub fn platform() -> Result<Self> {
        let folders = directories::ProjectDirs::from("", "", "retake").ok_or_else(|| {
            error!(Io, "can't find a home folder").with_hint(phrase!["set ", Setting::Home]).about(Setting::Home)
        })?;
        Ok(Self { data: folders.data_dir().into(), cache: folders.cache_dir().into() })
    }

    pub(crate) fn store(&self) -> Result<Store> {
        Store::open(&self.data.join("chats.sqlite"))
    }

    /// The store, without creating one just to find it empty.
    pub(crate) fn store_to_read(&self) -> Result<Store> {
        if self.data.join("chats.sqlite").exists() { self.store() } else { Store::in_memory() }
    }

    /// A private folder for files that are removed again, such as a message in an editor.
    pub(crate) fn scratch(&self) -> PathBuf {
        self.cache.join("scratch")
    }

    pub(super) fn kv(&self) -> Folder {
        Folder::new(self.kv_path())
    }

    pub(crate) fn kv_path(&self) -> PathBuf {
        self.cache.join("kv")
    }

    pub(super) fn hashes(&self) -> Hashes {
        Hashes { folder: Some(self.cache.join("hashes")) }
    }

    /// A model has one file for each format, which is replaced when the model changes.
    pub(super) fn packed_weights(&self, model: &Path, format: &str) -> PathBuf {
        self.cache.join("weights").join(format!("{}.{format}", files::path_name(model)))
    }

    pub(crate) fn packed_bytes(&self) -> u64 {
        files::entries(&self.cache.join("weights"))
            .filter_map(|entry| entry.metadata().ok())
            .map(|meta| meta.len())
            .sum()
    }

    /// Removes the converted weights of one model, or of all.
    pub(crate) fn remove_packed(&self, model: Option<&Path>) -> Result<()> {
        let name = model.map(files::path_name).unwrap_or_default();
        let packs = files::entries(&self.cache.join("weights"))
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&name));
        packs
            .map(|entry| entry.path())
            .try_for_each(|path| fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause)))
    }

    /// Removes what conversions that were killed have left behind.
    pub(super) fn remove_abandoned_packs(&self) {
        for entry in files::entries(&self.cache.join("weights"))
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(files::UNFINISHED))
        {
            if entry
                .metadata()
                .and_then(|meta| meta.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > Duration::from_secs(600)))
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// The counts of all finished processes, and the number and bytes of K/V files.
    pub(crate) fn kv_stats(&self) -> (CacheStats, usize, u64) {
        let entries = self.kv().entries();
        (self.kv().stats(), entries.len(), entries.iter().map(|entry| entry.bytes).sum())
    }

    /// Evicts K/V files until they fit, and returns their size.
    pub(crate) fn prune_kv(&self, cap_bytes: u64) -> Result<u64> {
        self.kv().prune(cap_bytes, cache::system_clock()()).map_err(|cause| Error::io("prune", &self.kv_path(), cause))
    }

    /// Removes the K/V files that a chat or a named prefix wrote.
    pub(crate) fn remove_kv_of(&self, owner: u64) -> Result<usize> {
        self.kv().remove(&|label| label.owner == owner)
    }
}
