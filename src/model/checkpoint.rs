//! A model's files, opened: its configuration, and where each tensor is. Weights stay mapped and unread.

use super::config::Config;
use super::{folder, gguf};
use crate::backend::Format;
use crate::error::{Error, Result};
use crate::files::{self, Hashes};
use memmap2::Mmap;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Checkpoint {
    pub path: PathBuf,
    /// The text model's settings, under the names that transformers gives them.
    pub config: Config,
    /// The text model's tensors, without any wrapper's prefix.
    pub tensors: BTreeMap<String, Stored>,
    pub files: Vec<WeightFile>,
    /// A GGUF file's header. Such a file has its own tensor names and conventions.
    pub gguf: Option<gguf::Header>,
}

pub struct WeightFile {
    path: PathBuf,
    file: File,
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

/// What a checkpoint says about text and generation.
pub struct TextParts {
    pub tokenizer: tokenizers::Tokenizer,
    pub template: Option<String>,
    pub bos_token: String,
    pub eos_token: String,
    /// Whether text that is not a chat begins with `bos_token`.
    pub starts_with_bos: bool,
    pub end_tokens: Vec<u32>,
    /// Recommended sampling, under the names of generation_config.json.
    pub generation: Config,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() { folder::open(path) } else { gguf::open(path) }
    }

    pub fn text_parts(&self) -> Result<TextParts> {
        match &self.gguf {
            Some(header) => gguf::text_parts(header),
            None => folder::text_parts(&self.path, &self.config),
        }
    }

    /// Stands for the configuration and the content of every weight file.
    pub fn identity(&self, hashes: &Hashes) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.config.to_json().as_bytes());
        for WeightFile { path, file, bytes } in &self.files {
            hasher.update(hashes.of(path, file, bytes).map_err(|cause| Error::io("read", path, cause))?.as_bytes());
        }
        Ok(hasher.finalize())
    }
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
