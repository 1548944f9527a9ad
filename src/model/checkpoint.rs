//! A model's files, opened: its configuration, and where each tensor is. Weights stay mapped and unread.

use super::config::Config;
use super::contents::{Contents, Stored, WeightFile};
use super::text_parts::TextParts;
use super::{folder, gguf};
use crate::error::Result;
use crate::files::Hashes;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let (contents, gguf) = if path.is_dir() {
            (folder::open(path)?, None)
        } else {
            let (contents, header) = gguf::open(path)?;
            (contents, Some(header))
        };
        let Contents { config, tensors, files } = contents;
        Ok(Self { path: path.into(), config, tensors, files, gguf })
    }

    pub fn text_parts(&self) -> Result<TextParts> {
        match &self.gguf {
            Some(header) => gguf::text_parts(header, &self.path),
            None => folder::text_parts(&self.path, &self.config),
        }
    }

    /// Stands for the configuration and the content of every weight file.
    pub fn identity(&self, hashes: &Hashes) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.config.to_json().as_bytes());
        for file in &self.files {
            hasher.update(file.hash(hashes)?.as_bytes());
        }
        Ok(hasher.finalize())
    }
}
