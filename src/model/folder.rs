//! Checkpoints in the layout that transformers writes: JSON files and safetensors, whole or in shards.

use super::config::Config;
use super::contents::{Contents, Stored, WeightFile};
use super::families::Family;
use super::text_parts::TextParts;
use crate::backend::Format;
use crate::error::Result;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

/// Where the text model sits in plain and in multimodal checkpoints.
const PREFIXES: [&str; 4] = ["model.language_model.", "language_model.model.", "model.", ""];

pub fn open(folder: &Path) -> Result<Contents> {
    let config = Config::text_part(read_json(&folder.join("config.json"))?);
    Family::of(&config)?;
    let (mut files, mut all) = (Vec::new(), BTreeMap::new());
    for name in shards(folder)? {
        let path = folder.join(name);
        let file = WeightFile::open(&path)?;
        let (header_bytes, header) = SafeTensors::read_metadata(&file.bytes).map_err(|cause| {
            error!(Model, "{} is truncated or damaged ({cause})", path.display()).with_hint("get it again")
        })?;
        for (name, info) in header.tensors() {
            let format = match info.dtype {
                Dtype::F32 => Ok(Format::F32),
                Dtype::F16 => Ok(Format::F16),
                Dtype::BF16 => Ok(Format::BF16),
                other => Err(format!("{other:?}")),
            };
            let offset = 8 + header_bytes + info.data_offsets.0;
            all.insert(name, Stored { file: file.bytes.clone(), offset, shape: info.shape.clone(), format });
        }
        files.push(file);
    }
    let prefix = PREFIXES.into_iter().find(|prefix| all.contains_key(&format!("{prefix}embed_tokens.weight")));
    let text_name = |name: &str| match name {
        "lm_head.weight" | "language_model.lm_head.weight" => Some("lm_head.weight".to_owned()),
        _ => name.strip_prefix(prefix.unwrap_or("model.")).map(Into::into),
    };
    let tensors = all.into_iter().filter_map(|(name, stored)| Some((text_name(&name)?, stored))).collect();
    Ok(Contents { config, tensors, files })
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
    let names: BTreeSet<String> =
        read_json(&index)?.need::<BTreeMap<String, String>>("weight_map")?.into_values().collect();
    ensure!(
        names.iter().all(|name| !name.contains(['/', '\\'])),
        error!(Model, "{} names files outside its folder", index.display())
    );
    Ok(names)
}

pub fn is_whole(path: &Path) -> bool {
    WeightFile::open(path).is_ok_and(|file| SafeTensors::read_metadata(&file.bytes).is_ok())
}

fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|cause| {
        error!(Model, "can't read {} ({cause})", path.display()).with_hint("check the model's files")
    })?;
    Ok(text.strip_prefix('\u{feff}').map_or_else(|| text.clone(), Into::into))
}

pub fn read_json(path: &Path) -> Result<Config> {
    let parsed = serde_json::from_str(&read_text(path)?);
    parsed
        .map(Config)
        .map_err(|cause| error!(Model, "{} isn't valid ({cause})", path.display()).with_hint("get it again"))
}

pub fn text_parts(folder: &Path, config: &Config) -> Result<TextParts> {
    let optional = |name: &str| Some(folder.join(name)).filter(|path| path.exists());
    let optional_json = |name: &str| optional(name).map_or(Ok(Config::default()), |path| read_json(&path));
    let path = folder.join("tokenizer.json");
    let tokenizer = tokenizers::Tokenizer::from_bytes(read_text(&path)?)
        .map_err(|cause| error!(Model, "{} isn't valid ({cause})", path.display()).with_hint("get it again"))?;
    let (settings, generation) = (optional_json("tokenizer_config.json")?, optional_json("generation_config.json")?);

    let template = match (optional("chat_template.jinja"), settings.0.get("chat_template")) {
        (Some(path), _) => Some(read_text(&path)?),
        (None, Some(Value::String(template))) => Some(template.clone()),
        (None, Some(Value::Array(named))) => named
            .iter()
            .find(|entry| entry["name"] == "default")
            .and_then(|entry| entry["template"].as_str())
            .map(Into::into),
        _ => optional_json("chat_template.json")?.get("chat_template")?,
    };
    let token = |key: &str| {
        let value = settings.0.get(key);
        value.and_then(|value| value.as_str().or(value["content"].as_str())).unwrap_or_default().to_owned()
    };
    let (bos_token, eos_token) = (token("bos_token"), token("eos_token"));
    let mut end_tokens: Vec<u32> = tokenizer.token_to_id(&eos_token).into_iter().collect();
    for source in [&generation, config] {
        end_tokens.extend(
            source
                .get::<Vec<u32>>("eos_token_id")
                .or_else(|_| source.get("eos_token_id").map(|id| id.map(|id| vec![id])))?
                .unwrap_or_default(),
        );
    }
    let starts_with_bos = tokenizer.encode_fast("", true).is_ok_and(|empty| !empty.is_empty());
    Ok(TextParts { tokenizer, template, bos_token, eos_token, starts_with_bos, end_tokens, generation })
}
