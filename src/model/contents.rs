//! What each kind of checkpoint is read into: a configuration, mapped files, and where each tensor lies in them.

use super::config::Config;
use crate::backend::{Encoding, Format, Place, Storage};
use crate::error::{Error, Result};
use crate::files::{self, Hashes};
use memmap2::Mmap;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Contents {
    /// The text model's settings, under the names that transformers gives them.
    pub config: Config,
    /// The text model's tensors, without any wrapper's prefix.
    pub tensors: BTreeMap<String, Stored>,
    pub files: Vec<WeightFile>,
}

pub struct WeightFile {
    path: PathBuf,
    file: File,
    pub bytes: Arc<Mmap>,
}

/// A tensor that lies wholly inside its file.
pub struct Stored {
    pub storage: Storage,
    pub shape: Vec<usize>,
    /// The format, or the name of one that we don't run.
    pub format: Result<Format, String>,
}

impl WeightFile {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::OutOfMemory => {
                error!(Memory, "{} doesn't fit in this process's memory limit", path.display())
                    .with_hint("raise it, or choose a smaller model")
            }
            _ => unreadable(path, cause),
        };
        let file = File::open(path).map_err(failed)?;
        let bytes = files::map(&file).map_err(failed)?;
        Ok(Self { path: path.into(), file, bytes: bytes.into() })
    }

    pub fn hash(&self, hashes: &Hashes) -> Result<blake3::Hash> {
        hashes.of(&self.path, &self.file, &self.bytes).map_err(|cause| Error::io("read", &self.path, cause))
    }

    /// Rows that lie one after another from `offset` on.
    pub fn rows_at(&self, offset: usize) -> Storage {
        Storage { start: Place { file: self.bytes.clone(), offset }, encoding: Encoding::Rows }
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        error!(Model, "{} is truncated or damaged ({cause})", self.path.display()).with_hint("get it again")
    }
}

impl Stored {
    /// All values of a float tensor.
    pub fn floats(&self) -> Option<Vec<f32>> {
        let is_plain = matches!(self.storage.encoding, Encoding::Rows);
        let format = *self.format.as_ref().ok().filter(|format| format.is_float() && is_plain)?;
        let mut values = vec![0.0; self.shape.iter().product()];
        format.widen(self.storage.start.onward(), &mut values);
        Some(values)
    }
}

pub fn unreadable(path: &Path, cause: io::Error) -> Error {
    error!(Model, "can't read {} ({cause})", path.display()).with_hint("check the model's files")
}

pub fn unsupported_type(tensor: &str, name: &str) -> Error {
    error!(Model, "{tensor} has the type {name}, which isn't supported")
        .with_hint("get the model as Q4_K_M, or for a smaller file as Q3_K_M or Q2_K")
}
