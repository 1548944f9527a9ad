//! Checkpoints in the layout that transformers writes: JSON files and safetensors, whole or in shards.

use super::compressed;
use super::config::Config;
use super::contents::{Contents, Stored, WeightFile, unreadable};
use super::families::Family;
use super::text_parts::{TemplateText, TextParts};
use crate::backend::Format;
use crate::error::{Error, Result};
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;
use tokenizers::Tokenizer;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_SETTINGS: &str = "tokenizer_config.json";
pub const GENERATION: &str = "generation_config.json";
pub const TEMPLATE: &str = "chat_template.jinja";
pub const OLDER_TEMPLATE: &str = "chat_template.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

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

pub fn text_parts(folder: &Path, config: &Config) -> Result<TextParts> {
    let path = folder.join(TOKENIZER);
    let tokenizer = Tokenizer::from_bytes(read_text(&path)?).map_err(|cause| invalid(&path, cause))?;
    let settings = read_optional_json(&folder.join(TOKENIZER_SETTINGS))?;
    let generation = read_optional_json(&folder.join(GENERATION))?;
    let template = template(folder, &settings)?;

    let bos_token = token_text(&settings, "bos_token");
    let eos_token = token_text(&settings, "eos_token");
    let mut end_tokens = Vec::from_iter(tokenizer.token_to_id(&eos_token));
    end_tokens.extend(end_token_ids(&generation)?);
    end_tokens.extend(end_token_ids(config)?);
    let starts_with_bos = tokenizer.encode_fast("", true).is_ok_and(|empty| !empty.is_empty());
    Ok(TextParts { tokenizer, template, bos_token, eos_token, starts_with_bos, end_tokens, generation })
}

pub fn has_template(folder: &Path) -> bool {
    let is_in_json = || template(folder, &read_optional_json(&folder.join(TOKENIZER_SETTINGS))?);
    folder.join(TEMPLATE).exists() || is_in_json().is_ok_and(|template| template.is_some())
}

/// The chat template, from the first of the places where transformers may have put it.
fn template(folder: &Path, settings: &Config) -> Result<Option<TemplateText>> {
    let path = folder.join(TEMPLATE);
    if path.exists() {
        return Ok(Some(TemplateText { source: read_text(&path)?, path }));
    }
    let (name, source) = match settings.0.get("chat_template") {
        Some(Value::String(template)) => (TOKENIZER_SETTINGS, Some(template.clone())),
        Some(Value::Array(named)) => {
            let default = named.iter().find(|entry| entry["name"] == "default");
            (TOKENIZER_SETTINGS, default.and_then(|entry| entry["template"].as_str()).map(Into::into))
        }
        _ => (OLDER_TEMPLATE, read_optional_json(&folder.join(OLDER_TEMPLATE))?.get("chat_template")?),
    };
    Ok(source.map(|source| TemplateText { source, path: folder.join(name) }))
}

/// A token is written as its text, or as an object that holds it.
fn token_text(settings: &Config, key: &str) -> String {
    let token = settings.0.get(key).unwrap_or(&Value::Null);
    token.as_str().or(token["content"].as_str()).unwrap_or_default().into()
}

/// The setting is one id or a list.
fn end_token_ids(config: &Config) -> Result<Vec<u32>> {
    const KEY: &str = "eos_token_id";
    if let Ok(Some(id)) = config.get(KEY) {
        return Ok(vec![id]);
    }
    Ok(config.get(KEY)?.unwrap_or_default())
}

pub fn read_json(path: &Path) -> Result<Config> {
    serde_json::from_str(&read_text(path)?).map(Config).map_err(|cause| invalid(path, cause))
}

fn read_optional_json(path: &Path) -> Result<Config> {
    if path.exists() { read_json(path) } else { Ok(Config::default()) }
}

/// Leaves out any byte order mark.
fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|cause| unreadable(path, cause))?;
    match text.strip_prefix('\u{feff}') {
        Some(rest) => Ok(rest.into()),
        None => Ok(text),
    }
}

fn invalid(path: &Path, cause: impl Display) -> Error {
    error!(Model, "{} isn't valid ({cause})", path.display()).with_hint("get it again")
}
