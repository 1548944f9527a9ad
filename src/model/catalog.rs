//! The short names of models, and what a model's name refers to.

use crate::error::{Result, Setting, suggestion};
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub const DEFAULT_MODEL: &str = "smollm2-1.7b";

#[derive(Deserialize)]
pub struct Entry {
    pub name: &'static str,
    pub repository: &'static str,
    pub download_mb: Option<u64>,
    pub note: &'static str,
}

pub static CATALOG: LazyLock<Vec<Entry>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../models/catalog.json")).expect("the catalog is valid"));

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
            return std::path::absolute(name)
                .map(Self::Local)
                .map_err(|cause| error!(Model, "can't find {name}: {cause}"));
        }
        let (repository, tag) = name.split_once(':').map_or((name, None), |(repository, tag)| (repository, Some(tag)));
        let plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if repository
            .split_once('/')
            .is_some_and(|(owner, model)| plain(owner) && plain(model) && !model.ends_with(".gguf"))
        {
            return Ok(Self::Hub { repository: repository.into(), tag: tag.map(Into::into) });
        }
        ensure!(
            !name.contains('/') && !name.ends_with(".gguf"),
            error!(Model, "there is no file or folder {name}").with_hint("check the path").about(Setting::Model)
        );
        let listed = || phrase!["give a name from ", Setting::ListModels, ", a hub id or a path"];
        let hint = suggestion(name, CATALOG.iter().map(|entry| entry.name)).map_or_else(listed, Into::into);
        Err(error!(Model, "there is no model `{name}`").with_hint(hint).about(Setting::Model))
    }
}
