//! The short names of models, and what a model's name refers to.

use crate::error::{Error, Result, Setting, suggestion};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub const DEFAULT_MODEL: &str = "smollm2-1.7b";

#[derive(Deserialize)]
pub struct Entry {
    pub name: &'static str,
    pub repository: &'static str,
    pub download_mb: Option<u64>,
    /// The name of a small sibling with the same vocabulary.
    pub draft: Option<&'static str>,
    pub note: &'static str,
}

pub static CATALOG: LazyLock<Vec<Entry>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../models/catalog.json")).expect("the catalog is valid"));

/// The draft model for one that is given by its short name or its repository.
pub fn draft_for(name: &str) -> Option<&'static str> {
    let is_it = |entry: &&Entry| [entry.name, entry.repository].iter().any(|known| known.eq_ignore_ascii_case(name));
    CATALOG.iter().find(is_it)?.draft
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_draft_model_is_in_the_catalog_and_is_found_by_either_name() {
        for entry in CATALOG.iter() {
            assert!(entry.draft.is_none_or(|draft| CATALOG.iter().any(|other| other.name == draft)), "{}", entry.name);
            assert_eq!(draft_for(entry.repository), entry.draft);
        }
        assert_eq!(draft_for(DEFAULT_MODEL), Some("smollm2-135m"));
    }
}
