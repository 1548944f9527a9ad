//! The catalog of models, and their downloads.

use super::home::Home;
use super::loading::{self, WantedDraft};
use super::options::Options;
use crate::error::{Error, Result, Setting};
use crate::files;
use crate::model::catalog::CATALOG;
use crate::model::gguf::names;
use crate::model::{Source, hub};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use super::loading::Description;

/// A model that has a short name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatalogEntry {
    /// For [`Options::model`].
    pub name: &'static str,
    /// Where it is on the hub.
    pub repository: &'static str,
    /// The size of its files, where that is known.
    pub download_mb: Option<u64>,
    /// Whether it is whole in the hub's cache.
    pub is_downloaded: bool,
    /// The model that drafts for it by default.
    pub draft_model: Option<&'static str>,
    /// What else to know before choosing it.
    pub note: &'static str,
}

/// Every model that has a short name.
pub fn catalog() -> Vec<CatalogEntry> {
    let entries = CATALOG.iter().map(|entry| CatalogEntry {
        name: entry.name,
        repository: entry.repository,
        download_mb: entry.download_mb,
        is_downloaded: hub::downloaded(entry.repository, None).is_some(),
        draft_model: entry.draft,
        note: entry.note,
    });
    entries.collect()
}

/// The name of everything that is whole in the hub's cache, by the catalog where that has one. Other tools keep their
/// models there too, which [`describe`] refuses.
pub fn downloaded() -> Vec<String> {
    let short = |name: String| {
        let entry = CATALOG.iter().find(|entry| entry.repository == name);
        entry.map_or(name, |entry| entry.name.into())
    };
    hub::all_downloaded().into_iter().map(short).collect()
}

/// Reads the headers of the model that `options` name, downloading it first if need be.
pub fn describe(options: &Options) -> Result<Description> {
    Description::of(options)
}

/// Downloads the model that `options` name and any draft model, if need be, without loading them. Returns the model's
/// folder or file.
pub fn pull(options: &Options) -> Result<PathBuf> {
    let wanted_draft = WantedDraft::of(options)?;
    let path = loading::fetch(options)?.path;
    if let Some(wanted) = wanted_draft {
        wanted.pull(options);
    }
    Ok(path)
}

/// Removes a downloaded model from the hub's cache, and its converted weights from `home`.
pub fn remove(name: &str, home: Option<&Home>) -> Result<()> {
    let Source::Hub { repository, tag } = Source::parse(name)? else {
        return Err(error!(Request, "{name} is your own file or folder, which retake leaves alone")
            .with_hint("remove it yourself"));
    };
    let folder = hub::cache_folder(&repository);
    let downloaded = hub::downloaded(&repository, tag.as_deref());
    ensure!(
        downloaded.is_some() || (tag.is_none() && folder.exists()),
        error!(Request, "{name} isn't downloaded").with_hint(phrase![Setting::ListModels, " shows what is"])
    );
    if let Some(home) = home {
        let ggufs = if tag.is_none() { hub::downloaded_ggufs(&repository) } else { Vec::new() };
        for path in downloaded.iter().chain(&ggufs) {
            home.remove_packs(&files::path_name(path))?;
        }
    }
    let removed = match downloaded.filter(|_| tag.is_some()) {
        Some(first) => names::parts(&first.to_string_lossy()).iter().try_for_each(|part| remove_linked(part.as_ref())),
        None => fs::remove_dir_all(&folder),
    };
    removed.map_err(|cause| Error::io("remove", &folder, cause))
}

/// A snapshot's file is a link to its content, or in some caches the content itself.
fn remove_linked(link: &Path) -> io::Result<()> {
    fs::remove_file(link.canonicalize()?)?;
    let _ = fs::remove_file(link);
    Ok(())
}
