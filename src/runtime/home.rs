//! Where retake keeps things.

use crate::cache::disk::Folder;
use crate::error::{Error, Result, Setting};
use crate::files::{self, Hashes};
use crate::session::Store;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A conversion that hasn't written for this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// The folders that retake writes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    /// What can't be made again: chats and named prefixes.
    data: PathBuf,
    /// What can: K/V and converted weights.
    cache: PathBuf,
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

    /// The folder of all that can be made again.
    pub fn cache_folder(&self) -> &Path {
        &self.cache
    }

    /// Where a program may put a chat's text for an editor, in a folder that it locks for as long as it needs it.
    /// Forgetting removes the folders that nobody has locked.
    pub fn scratch_folder(&self) -> PathBuf {
        self.cache.join("scratch")
    }

    /// Whether a chat or a prefix has ever been saved here.
    pub fn has_store(&self) -> bool {
        self.store_path().exists()
    }

    pub(super) fn store(&self) -> Result<Store> {
        Store::open(&self.store_path())
    }

    /// The store, without creating one just to find it empty.
    pub(super) fn store_to_read(&self) -> Result<Store> {
        if self.has_store() { self.store() } else { Store::in_memory() }
    }

    pub(super) fn kv(&self) -> Folder {
        Folder::new(self.cache.join("kv"))
    }

    pub(super) fn hashes(&self) -> Hashes {
        Hashes { folder: Some(self.cache.join("hashes")) }
    }

    pub(super) fn gpu_checks_folder(&self) -> PathBuf {
        self.cache.join("gpu")
    }

    /// A model has one file for each format, which is replaced when the model changes.
    pub(super) fn packed_weights(&self, model: &Path, format: &str) -> PathBuf {
        self.weights_folder().join(format!("{}.{format}", files::path_name(model)))
    }

    /// The files of converted weights whose names begin so.
    pub(super) fn packs(&self, beginning: &str) -> impl Iterator<Item = DirEntry> {
        let entries = files::entries(&self.weights_folder());
        entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(beginning))
    }

    pub(super) fn remove_packs(&self, beginning: &str) -> Result<()> {
        for path in self.packs(beginning).map(|entry| entry.path()) {
            fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause))?;
        }
        Ok(())
    }

    /// Removes what conversions that were killed have left behind.
    pub(super) fn remove_abandoned_packs(&self) {
        for entry in self.packs(files::UNFINISHED) {
            let age = entry.metadata().and_then(|meta| meta.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    pub(super) fn store_path(&self) -> PathBuf {
        self.data.join("chats.sqlite")
    }

    fn weights_folder(&self) -> PathBuf {
        self.cache.join("weights")
    }
}
