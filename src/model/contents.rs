//! What each kind of checkpoint is read into: a configuration, mapped files, and where each tensor lies in them.

use super::config::Config;
use crate::backend::Format;
use crate::error::{Error, Result};
use crate::files;
use memmap2::Mmap;
use std::collections::BTreeMap;
use std::fs::File;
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
    pub path: PathBuf,
    pub file: File,
    pub bytes: Arc<Mmap>,
}

/// A tensor that lies wholly inside its file.
pub struct Stored {
    pub file: Arc<Mmap>,
    pub offset: usize,
    pub shape: Vec<usize>,
    /// The format, or the name of one that we don't run.
    pub format: Result<Format, String>,
}

impl WeightFile {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause: std::io::Error| match cause.kind() {
            std::io::ErrorKind::OutOfMemory => {
                error!(Memory, "{} doesn't fit in this process's memory limit", path.display())
                    .with_hint("raise it, or choose a smaller model")
            }
            _ => error!(Model, "can't read {} ({cause})", path.display()).with_hint("check the model's files"),
        };
        let file = File::open(path).map_err(failed)?;
        Ok(Self { path: path.into(), bytes: files::map(&file).map_err(failed)?.into(), file })
    }
}

impl Stored {
    /// All values of a float tensor.
    pub fn floats(&self) -> Option<Vec<f32>> {
        let format = *self.format.as_ref().ok().filter(|format| format.is_float())?;
        let mut values = vec![0.0; self.shape.iter().product()];
        format.widen(&self.file[self.offset..], &mut values);
        Some(values)
    }
}

pub fn unsupported_type(tensor: &str, name: &str) -> Error {
    error!(Model, "{tensor} has the type {name}, which isn't supported")
        .with_hint("get a file in F32, F16, BF16, Q8_0, Q4_0, Q5_0, Q4_K, Q5_K or Q6_K")
}
