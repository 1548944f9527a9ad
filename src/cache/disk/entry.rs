//! A file in the folder, as a listing shows it.

use crate::files::{UNFINISHED, if_present};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

pub const EXTENSION: &str = "kv";

pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    pub(super) used: SystemTime,
}

impl Entry {
    /// Every file in the root's subfolders that we may have written. A failure to look never passes for an empty folder.
    pub(super) fn all_under(root: &Path) -> io::Result<Vec<Self>> {
        let mut entries = Vec::new();
        for shard in shards(root)? {
            for listed in listing(&shard)?.iter().filter(|listed| is_ours(listed)) {
                let Some(metadata) = if_present(listed.metadata())? else { continue };
                entries.push(Self { path: listed.path(), bytes: metadata.len(), used: metadata.modified()? });
            }
        }
        Ok(entries)
    }

    pub fn is_unfinished(&self) -> bool {
        self.path.extension().is_none_or(|extension| extension != EXTENSION)
    }

    /// A file that has gone already is no failure.
    pub(super) fn remove(&self) -> io::Result<()> {
        if_present(fs::remove_file(&self.path))?;
        Ok(())
    }
}

/// The root's subfolders.
pub fn shards(root: &Path) -> io::Result<Vec<PathBuf>> {
    let is_plain_file = |listed: &fs::DirEntry| listed.file_type().is_ok_and(|kind| kind.is_file());
    Ok(listing(root)?.iter().filter(|listed| !is_plain_file(listed)).map(fs::DirEntry::path).collect())
}

fn listing(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    if_present(fs::read_dir(folder))?.into_iter().flatten().collect()
}

fn is_ours(listed: &fs::DirEntry) -> bool {
    let name = listed.file_name();
    Path::new(&name).extension().is_some_and(|extension| extension == EXTENSION)
        || name.as_encoded_bytes().starts_with(UNFINISHED.as_bytes())
}
