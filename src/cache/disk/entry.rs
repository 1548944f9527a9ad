//! A file in the folder, as a listing shows it.

use crate::files::UNFINISHED;
use std::path::PathBuf;
use std::time::SystemTime;
use std::{fs, io};

pub const EXTENSION: &str = "kv";

pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    pub(super) used: SystemTime,
}

impl Entry {
    /// There is none for a file that we can't have written, or that has just gone.
    pub(super) fn of(listed: &fs::DirEntry) -> Option<Self> {
        let name = listed.file_name().into_string().ok()?;
        let has_our_extension = name.rsplit_once('.').is_some_and(|(_, extension)| extension == EXTENSION);
        if !has_our_extension && !name.starts_with(UNFINISHED) {
            return None;
        }
        let metadata = listed.metadata().ok()?;
        Some(Self { path: listed.path(), bytes: metadata.len(), used: metadata.modified().ok()? })
    }

    pub fn is_unfinished(&self) -> bool {
        self.path.extension().is_none_or(|extension| extension != EXTENSION)
    }

    /// A file that has gone already is no failure.
    pub(super) fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }
}
