//! What a checkpoint's folder says about text: its tokenizer, its template and its special tokens.

use super::files::{
    GENERATION, OLDER_TEMPLATE, TEMPLATE, TOKENIZER, TOKENIZER_SETTINGS, invalid, read_optional_json, read_text,
};
use crate::error::Result;
use crate::model::config::Config;
use crate::model::families::Family;
use crate::model::text_parts::{TemplateText, TextParts};
use serde_json::Value;
use std::path::Path;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{ModelWrapper, NormalizerWrapper, Tokenizer};

pub fn text_parts(folder: &Path, config: &Config) -> Result<TextParts> {
    let path = folder.join(TOKENIZER);
    let mut tokenizer = Tokenizer::from_bytes(read_text(&path)?).map_err(|cause| invalid(&path, cause))?;
    let settings = read_optional_json(&folder.join(TOKENIZER_SETTINGS))?;
    if let Some(scheme) = space_scheme(&tokenizer, &settings, config)? {
        tokenizer.with_normalizer(None::<NormalizerWrapper>).map_err(|cause| invalid(&path, cause))?;
        tokenizer.with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false)));
    }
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

/// Where a space goes before text, if transformers decides that by the settings and not by tokenizer.json.
fn space_scheme(tokenizer: &Tokenizer, settings: &Config, config: &Config) -> Result<Option<PrependScheme>> {
    let class: String = settings.get("tokenizer_class")?.unwrap_or_default();
    let is_sentence_piece = matches!(tokenizer.get_model(), ModelWrapper::BPE(model) if model.byte_fallback);
    if !class.starts_with("LlamaTokenizer") || !is_sentence_piece || !Family::of(config)?.tokenizer_by_class {
        return Ok(None);
    }
    Ok(Some(if settings.get("add_prefix_space")? == Some(false) {
        PrependScheme::Never
    } else if settings.flag("legacy")? {
        PrependScheme::Always
    } else {
        PrependScheme::First
    }))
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
