//! A file in the folder, as a listing shows it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

pub struct Entry {
    pub path: PathBuf,
    pub bytes: u64,
    pub(super) used: SystemTime,
}

pub fn remove_if_there(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}
