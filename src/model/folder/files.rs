//! The names of a checkpoint's files, and how its small ones are read.

use crate::error::{Error, Result};
use crate::model::config::Config;
use crate::model::contents::unreadable;
use std::fmt::Display;
use std::path::Path;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const TOKENIZER_SETTINGS: &str = "tokenizer_config.json";
pub const GENERATION: &str = "generation_config.json";
pub const TEMPLATE: &str = "chat_template.jinja";
pub const OLDER_TEMPLATE: &str = "chat_template.json";
pub const OLDER_ROLES: &str = "special_tokens_map.json";
pub const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

pub fn read_json(path: &Path) -> Result<Config> {
    serde_json::from_str(&read_text(path)?).map(Config).map_err(|cause| invalid(path, cause))
}

pub fn read_optional_json(path: &Path) -> Result<Config> {
    if path.exists() { read_json(path) } else { Ok(Config::default()) }
}

/// Leaves out any byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).map_err(|cause| unreadable(path, cause))?;
    match text.strip_prefix('\u{feff}') {
        Some(rest) => Ok(rest.into()),
        None => Ok(text),
    }
}

pub fn invalid(path: &Path, cause: impl Display) -> Error {
    error!(Model, "{} isn't valid ({cause})", path.display()).with_hint("get it again")
}
