//! Remembers what checks have found, for this process and in a file each for later ones.

use crate::error::{ErrorKind, Result, Setting};
use crate::{files, platform};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// A check that crashes or hangs the driver would do so at every start. Once may have been a Ctrl-C.
const MOST_ATTEMPTS: u64 = 2;

/// By the names of their files. It is locked during a check, so threads that need the same one wait for it.
static FOUND: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());

pub struct Records {
    pub folder: Option<PathBuf>,
}

impl Records {
    /// `subject` names all that the outcome depends on. A record that can't be read or written only costs time.
    pub(in crate::backend::gpu) fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        subject: &str,
        find_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let name = format!("{}.json", blake3::hash(subject.as_bytes()));
        let path = self.folder.as_ref().map(|folder| folder.join(&name));
        let read = |record: &Vec<u8>| serde_json::from_slice(record).ok();
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = path.as_ref().and_then(|path| read(&fs::read(path).ok()?)) {
            return Ok(outcome);
        }

        let outcome = match (found.get(&name).and_then(read), &path) {
            (Some(outcome), _) => outcome,
            (None, Some(path)) => counting_attempts(&path.with_extension("begun"), find_out)?,
            (None, None) => find_out()?,
        };
        let record = serde_json::to_vec(&outcome).expect("an outcome is plain data");
        if let Some(path) = path {
            let _ = files::write_whole(&path, &[&record]);
        }
        found.insert(name, record);
        Ok(outcome)
    }
}

/// The marker has a byte for each attempt that took the process or the device down.
fn counting_attempts<T>(marker: &Path, find_out: impl FnOnce() -> Result<T>) -> Result<T> {
    let Ok((file, attempts)) = open_marker(marker) else { return find_out() };
    ensure!(
        attempts < MOST_ATTEMPTS,
        error!(Device, "a check of the GPU has twice failed to end, as noted in {}", marker.display())
            .with_hint(phrase!["delete that file to try again, or use ", Setting::Device, " cpu"])
    );
    let _ = file.set_len(attempts + 1);
    let outcome = find_out();
    if !outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Device) {
        // A process that is waiting for the lock has this very file open.
        let _ = file.set_len(0);
        let _ = fs::remove_file(marker);
    }
    outcome
}

/// It waits for any other process's attempt, so that one which is still running isn't counted.
fn open_marker(marker: &Path) -> io::Result<(File, u64)> {
    platform::create_private_dir(marker.parent().expect("a record is in a folder"))?;
    let file = platform::open_private(marker)?;
    platform::lock(&file)?;
    let attempts = file.metadata()?.len();
    Ok((file, attempts))
}
