//! Downloads from the Hugging Face hub, into its standard cache. A model that is whole there needs no request.
//!
//! hf-hub finds the cache and the endpoint, and lists a repository. Its own download isn't used, since it keeps an
//! error page as the file, checks neither size nor hash, never times out and can't resume.

mod cache;
mod download;
mod failure;
mod remote;
mod transfer;

use super::catalog::Source;
use crate::error::{Error, Result, Setting};
use crate::notice::Observer;
use cache::Cached;
use download::Download;
use remote::Remote;
use std::path::PathBuf;

pub struct Hub {
    pub offline: bool,
    pub observer: Observer,
}

impl Hub {
    /// The folder or GGUF file of a model, downloaded or completed if need be.
    pub fn fetch(&self, source: &Source) -> Result<PathBuf> {
        match source {
            Source::Local(path) => Ok(path.clone()),
            Source::Hub { repository, tag: Some(tag) } => self.gguf(repository, tag),
            Source::Hub { repository, tag: None } => self.folder(repository),
        }
    }

    fn gguf(&self, repository: &str, tag: &str) -> Result<PathBuf> {
        if let Some(path) = Cached::of(repository).gguf(tag) {
            return Ok(path);
        }
        ensure!(!self.offline, offline(repository, &[]));
        self.download(repository, |download| download.gguf(tag))
    }

    fn folder(&self, repository: &str) -> Result<PathBuf> {
        let snapshot = Cached::of(repository).main();
        let missing = snapshot.as_ref().map(|snapshot| snapshot.missing()).unwrap_or_default();
        let Some(usable) = snapshot.filter(|_| missing.is_empty()) else {
            ensure!(!self.offline, offline(repository, &missing));
            return self.download(repository, |download| download.folder()).map_err(|cause| match &missing[..] {
                [] => cause,
                _ => cause.within(format_args!("the hub's cache lacks {}, and ", missing.join(", "))),
            });
        };
        if usable.may_lack_newer_template() && !self.offline {
            // It runs without an answer too.
            let _ = self.download(repository, |download| download.without_retries().folder());
        }
        Ok(usable.path)
    }

    /// The HTTP client can't be used on a thread of an async runtime, which the caller's may be.
    fn download(&self, repository: &str, work: impl FnOnce(Download) -> Result<PathBuf> + Send) -> Result<PathBuf> {
        let run = || work(Download::new(Remote::new(repository, &self.observer)?));
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, run);
            let thread = thread.map_err(|cause| error!(Memory, "can't start a thread ({cause})"))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Where the hub's cache keeps everything of a repository.
pub fn cache_folder(repository: &str) -> PathBuf {
    Cached::of(repository).root
}

/// The model's place in the cache, if it is whole there.
pub fn downloaded(repository: &str, tag: Option<&str>) -> Option<PathBuf> {
    let cached = Cached::of(repository);
    match tag {
        Some(tag) => cached.gguf(tag),
        None => cached.main().filter(|snapshot| snapshot.missing().is_empty()).map(|snapshot| snapshot.path),
    }
}

fn offline(repository: &str, missing: &[String]) -> Error {
    let lack = if missing.is_empty() { "isn't downloaded".into() } else { format!("lacks {}", missing.join(", ")) };
    error!(Model, "{repository} {lack}, and offline mode is on")
        .with_hint(phrase!["unset ", Setting::Offline])
        .about(Setting::Offline)
}
