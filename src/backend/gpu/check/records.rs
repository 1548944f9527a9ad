//! Remembers what checks have found, for this process and in a file each for later ones.

use crate::error::Result;
use crate::files;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

/// By the names of their files. It is locked during a check, so threads that need the same one wait for it.
static FOUND: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());

pub struct Records {
    pub folder: Option<PathBuf>,
}

impl Records {
    /// `subject` names all that the outcome depends on. A record that can't be read or written only costs time.
    pub(super) fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        subject: &str,
        find_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let name = format!("{}.json", blake3::hash(subject.as_bytes()));
        let path = self.folder.as_ref().map(|folder| folder.join(&name));
        let read = |record: &Vec<u8>| serde_json::from_slice(record).ok();
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = path.as_ref().and_then(|path| read(&std::fs::read(path).ok()?)) {
            return Ok(outcome);
        }

        let outcome = match found.get(&name).and_then(read) {
            Some(outcome) => outcome,
            None => find_out()?,
        };
        let record = serde_json::to_vec(&outcome).expect("an outcome is plain data");
        if let Some(path) = path {
            let _ = files::write_whole(&path, &[&record]);
        }
        found.insert(name, record);
        Ok(outcome)
    }
}
