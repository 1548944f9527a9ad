//! What a model's name refers to.

use super::catalog::CATALOG;
use crate::error::{Error, Result, Setting, suggestion};
use std::path::{Path, PathBuf};

#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    /// A folder or a GGUF file.
    Local(PathBuf),
    /// With a `tag`, the repository's GGUF file of that quantization.
    Hub { repository: String, tag: Option<String> },
}

impl Source {
    pub fn parse(name: &str) -> Result<Self> {
        if let Some(entry) = CATALOG.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)) {
            return Ok(Self::Hub { repository: entry.repository.into(), tag: None });
        }
        if Path::new(name).exists() {
            let path = std::path::absolute(name).map_err(|cause| error!(Model, "can't find {name}: {cause}"))?;
            return Ok(Self::Local(path));
        }
        Self::hub_id(name).ok_or_else(|| not_found(name))
    }

    /// Reads `owner/model` or `owner/model:tag`.
    fn hub_id(name: &str) -> Option<Self> {
        let (repository, tag) = match name.split_once(':') {
            Some((repository, tag)) => (repository, Some(tag.into())),
            None => (name, None),
        };
        let (owner, model) = repository.split_once('/')?;
        let is_id = is_hub_name(owner) && is_hub_name(model) && !model.ends_with(".gguf");
        is_id.then(|| Self::Hub { repository: repository.into(), tag })
    }
}

fn is_hub_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn not_found(name: &str) -> Error {
    let looks_like_path = name.contains('/') || name.ends_with(".gguf");
    if looks_like_path {
        return error!(Model, "there is no file or folder {name}").with_hint("check the path").about(Setting::Model);
    }
    let hint = match suggestion(name, CATALOG.iter().map(|entry| entry.name)) {
        Some(suggestion) => phrase![suggestion],
        None => phrase!["give a name from ", Setting::ListModels, ", a hub id or a path"],
    };
    error!(Model, "there is no model `{name}`").with_hint(hint).about(Setting::Model)
}
