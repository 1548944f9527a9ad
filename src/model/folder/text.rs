//! What a checkpoint's folder says about text: its tokenizer, its template and its special tokens.

use super::files::{
    CONFIG, GENERATION, OLDER_ROLES, OLDER_TEMPLATE, TEMPLATE, TOKENIZER, TOKENIZER_SETTINGS, invalid, read_json,
    read_optional_json, read_text,
};
use crate::error::Result;
use crate::model::config::Config;
use crate::model::families::Family;
use crate::model::text_parts::{TemplateText, TextParts};
use serde_json::Value;
use std::collections::BTreeMap;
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

    let mut special_tokens = tokens_by_role(&read_optional_json(&folder.join(OLDER_ROLES))?);
    special_tokens.extend(tokens_by_role(&settings));
    let named_ends = ["eos_token", "eot_token"].into_iter().filter_map(|role| special_tokens.get(role));
    let mut end_tokens: Vec<u32> = named_ends.filter_map(|text| tokenizer.token_to_id(text)).collect();
    // A multimodal model's own list may be longer than that of its text model.
    for declaring in [&generation, config, &read_json(&folder.join(CONFIG))?] {
        end_tokens.extend(end_token_ids(declaring)?);
    }
    let starts_with_bos = tokenizer.encode_fast("", true).is_ok_and(|empty| !empty.is_empty());
    Ok(TextParts { tokenizer, template, special_tokens, starts_with_bos, end_tokens, generation })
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
fn tokens_by_role(settings: &Config) -> BTreeMap<String, String> {
    let lists = ["extra_special_tokens", "model_specific_special_tokens"];
    let further = lists.into_iter().filter_map(|key| settings.0.get(key)?.as_object()).flatten();
    let named = settings.0.iter().filter(|(key, _)| key.ends_with("_token")).chain(further);
    let text_of = |token: &Value| token.as_str().or(token["content"].as_str()).map(String::from);
    named.filter_map(|(role, token)| Some((role.clone(), text_of(token)?))).collect()
}

/// The setting is one id or a list.
fn end_token_ids(config: &Config) -> Result<Vec<u32>> {
    const KEY: &str = "eos_token_id";
    if let Ok(Some(id)) = config.get(KEY) {
        return Ok(vec![id]);
    }
    Ok(config.get(KEY)?.unwrap_or_default())
}
