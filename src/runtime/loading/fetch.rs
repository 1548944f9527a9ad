//! From a model's name to its files.

use crate::error::Result;
use crate::model::Source;
use crate::model::hub::{Found, Hub, Patience};
use crate::runtime::options::Options;
use std::path::PathBuf;

pub struct Fetched {
    /// A name that finds this model from any folder.
    pub name: String,
    /// Its folder or GGUF file.
    pub path: PathBuf,
}

/// Downloads the model if need be.
pub fn fetch(options: &Options) -> Result<Fetched> {
    let source = Source::parse(&options.model)?;
    let hub = Hub { offline: options.offline, observer: options.observer.clone(), patience: Patience::Full };
    let Found { path, chosen_tag } = hub.fetch(&source)?;
    let name = match source {
        Source::Local(_) => path.display().to_string(),
        Source::Hub { .. } if !options.model.contains('/') => options.model.clone(),
        Source::Hub { repository, tag } => match tag.or(chosen_tag) {
            Some(tag) => format!("{repository}:{tag}"),
            None => repository,
        },
    };
    Ok(Fetched { name, path })
}
