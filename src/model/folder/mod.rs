//! Checkpoints in the layout that transformers writes: JSON files and safetensors, whole or in shards.

mod files;
mod text;

pub use files::{
    CONFIG, GENERATION, INDEX, OLDER_TEMPLATE, TEMPLATE, TOKENIZER, TOKENIZER_SETTINGS, WEIGHTS, read_json,
};
pub use text::{has_template, text_parts};

use super::compressed;
use super::config::Config;
use super::contents::{Contents, Stored, WeightFile};
use super::families::Family;
use crate::backend::Format;
use crate::error::Result;
use safetensors::{Dtype, SafeTensors};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Where the text model sits in plain and in multimodal checkpoints.
const PREFIXES: [&str; 4] = ["model.language_model.", "language_model.model.", "model.", ""];
/// A safetensors file begins with the length of its header.
const LENGTH_BYTES: usize = size_of::<u64>();

pub fn open(folder: &Path) -> Result<Contents> {
    let config = Config::text_part(read_json(&folder.join(CONFIG))?);
    Family::of(&config)?;
    let mut files = Vec::new();
    let mut tensors = BTreeMap::new();
    for name in shards(folder)? {
        let file = WeightFile::open(&folder.join(name))?;
        tensors.extend(tensors_in(&file)?);
        files.push(file);
    }
    let mut tensors = text_tensors(tensors);
    compressed::join(&config, &mut tensors)?;
    Ok(Contents { config, tensors, files })
}

fn tensors_in(file: &WeightFile) -> Result<BTreeMap<String, Stored>> {
    let (header_bytes, header) = SafeTensors::read_metadata(&file.bytes).map_err(|cause| file.damaged(cause))?;
    let mut tensors = BTreeMap::new();
    for (name, info) in header.tensors() {
        let format = match info.dtype {
            Dtype::F32 => Ok(Format::F32),
            Dtype::F16 => Ok(Format::F16),
            Dtype::BF16 => Ok(Format::BF16),
            other => Err(format!("{other:?}")),
        };
        let offset = LENGTH_BYTES + header_bytes + info.data_offsets.0;
        tensors.insert(name, Stored { storage: file.rows_at(offset), shape: info.shape.clone(), format });
    }
    Ok(tensors)
}

/// Keeps the text model's tensors, and takes their prefix off.
fn text_tensors(all: BTreeMap<String, Stored>) -> BTreeMap<String, Stored> {
    let has_embeddings = |prefix: &&str| all.contains_key(&format!("{prefix}embed_tokens.weight"));
    let prefix = PREFIXES.into_iter().find(has_embeddings).unwrap_or("model.");
    let mut tensors = BTreeMap::new();
    for (name, stored) in all {
        let text_name = match name.as_str() {
            "lm_head.weight" | "language_model.lm_head.weight" => Some("lm_head.weight"),
            name => name.strip_prefix(prefix),
        };
        if let Some(name) = text_name {
            tensors.insert(name.to_owned(), stored);
        }
    }
    tensors
}

/// The names of the weight files.
pub fn shards(folder: &Path) -> Result<BTreeSet<String>> {
    if folder.join(WEIGHTS).exists() {
        return Ok([WEIGHTS.into()].into());
    }
    let index = folder.join(INDEX);
    ensure!(
        index.exists(),
        error!(Model, "{} has no {WEIGHTS}", folder.display()).with_hint("give a safetensors folder or a .gguf file")
    );
    let file_of_tensor: BTreeMap<String, String> = read_json(&index)?.need("weight_map")?;
    let names: BTreeSet<String> = file_of_tensor.into_values().collect();
    ensure!(
        names.iter().all(|name| !name.contains(['/', '\\'])),
        error!(Model, "{} names files outside its folder", index.display())
    );
    Ok(names)
}

pub fn is_whole(path: &Path) -> bool {
    WeightFile::open(path).is_ok_and(|file| SafeTensors::read_metadata(&file.bytes).is_ok())
}
