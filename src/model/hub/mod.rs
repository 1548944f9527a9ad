//! Downloads from the Hugging Face hub, into its standard cache. A model that is whole there needs no request.
//!
//! hf-hub finds the cache and the endpoint, and lists a repository. Its own download isn't used, since it keeps an
//! error page as the file, checks neither size nor hash, never times out and can't resume.

mod cache;
mod download;
mod failure;
mod remote;
mod transfer;

pub use remote::Patience;

use super::gguf::names;
use super::local;
use super::source::Source;
use crate::error::{Error, Result, Setting};
use crate::notice::Observer;
use cache::{Cached, Snapshot};
use download::Download;
use remote::Remote;
use std::path::PathBuf;

pub struct Hub {
    pub offline: bool,
    pub observer: Observer,
    /// With the files that the model can't run without.
    pub patience: Patience,
}

/// A model that is ready to be read.
pub struct Found {
    /// Its folder, or its first GGUF file.
    pub path: PathBuf,
    /// The tag of the GGUF file that was taken, where none was given.
    pub chosen_tag: Option<String>,
}

/// What a repository's name alone stands for.
enum Untagged {
    Folder(PathBuf),
    Gguf { tag: String },
}

impl Hub {
    /// Downloads or completes a model if need be.
    pub fn fetch(&self, source: &Source) -> Result<Found> {
        let path = match source {
            Source::Local(path) => local::resolve(path)?,
            Source::Hub { repository, tag: Some(tag) } => self.gguf(repository, tag)?,
            Source::Hub { repository, tag: None } => match self.untagged(repository)? {
                Untagged::Folder(path) => path,
                Untagged::Gguf { tag } => {
                    let path = self.gguf(repository, &tag)?;
                    let name = path.file_name().unwrap_or_default().display();
                    self.observer.chose(format!("using {repository}:{tag}, which is {name}"));
                    return Ok(Found { path, chosen_tag: Some(tag) });
                }
            },
        };
        Ok(Found { path, chosen_tag: None })
    }

    fn gguf(&self, repository: &str, tag: &str) -> Result<PathBuf> {
        let cached = Cached::of(repository);
        if cached.gguf(tag).is_none() {
            ensure!(!self.offline, offline(repository, &[]));
            self.download(repository, self.patience, |download| download.gguf(tag))?;
        }
        let gone = || error!(Model, "{repository}:{tag} has left the hub's cache").with_hint("try again");
        cached.gguf(tag).ok_or_else(gone)
    }

    fn untagged(&self, repository: &str) -> Result<Untagged> {
        let cached = Cached::of(repository);
        let snapshot = cached.main();
        let mut missing = snapshot.as_ref().map(Snapshot::missing).unwrap_or_default();
        if let Some(snapshot) = snapshot {
            if missing.is_empty() {
                self.complete(repository, &snapshot);
                return Ok(Untagged::Folder(snapshot.path));
            }
            missing.extend(snapshot.doubtful().into_iter().map(String::from));
        }
        if let Some(tag) = cached.usual_tag() {
            if self.offline || cached.is_gguf_only() {
                return Ok(Untagged::Gguf { tag });
            }
            missing.clear();
        }
        ensure!(!self.offline, offline(repository, &missing));
        let fetched = self.download(repository, self.patience, |download| match download.has_safetensors() {
            Ok(true) => download.folder().map(Untagged::Folder),
            Ok(false) => download.usual_gguf().map(|tag| Untagged::Gguf { tag }),
            Err(cause) => cached.usual_tag().map(|tag| Untagged::Gguf { tag }).ok_or(cause),
        });
        fetched.map_err(|cause| match &missing[..] {
            [] => cause,
            _ => cause.within(format_args!("the hub's cache lacks {}, and ", missing.join(", "))),
        })
    }

    /// Asks for the optional files of a model that can run. Only the hub knows whether there are any.
    fn complete(&self, repository: &str, snapshot: &Snapshot) {
        if snapshot.unknown().is_empty() {
            return;
        }
        let mut reason = "offline mode is on".to_owned();
        if !self.offline {
            let fetched = self.download(repository, Patience::Brief, |download| download.optional_files(snapshot));
            let Err(cause) = fetched else { return };
            reason = cause.to_string();
        }
        let doubtful = snapshot.doubtful().join(", ");
        if !doubtful.is_empty() {
            self.observer.warn(format!("the hub's cache lacks {doubtful}, which {repository} may have, and {reason}"));
        }
    }

    /// The HTTP client can't be used on a thread of an async runtime, which the caller's may be.
    fn download<T: Send>(
        &self,
        repository: &str,
        patience: Patience,
        work: impl FnOnce(Download) -> Result<T> + Send,
    ) -> Result<T> {
        let run = || work(Download::new(Remote::new(repository, &self.observer, patience)?));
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

/// The name of each model that is whole in the cache, as `owner/model` or `owner/model:tag`.
pub fn all_downloaded() -> Vec<String> {
    let mut found = Vec::new();
    for repository in cache::repositories() {
        let ggufs = Cached::of(&repository).whole_ggufs();
        found.extend(names::models(&ggufs).map(|path| format!("{repository}:{}", names::tag_of(&ggufs, path))));
        found.extend(downloaded(&repository, None).map(|_| repository));
    }
    found.sort();
    found.dedup();
    found
}

/// All of a repository's GGUF files that are in the cache.
pub fn downloaded_ggufs(repository: &str) -> Vec<PathBuf> {
    Cached::of(repository).whole_ggufs().into_iter().map(PathBuf::from).collect()
}

fn offline(repository: &str, missing: &[String]) -> Error {
    let lack = if missing.is_empty() { "isn't downloaded".into() } else { format!("lacks {}", missing.join(", ")) };
    error!(Model, "{repository} {lack}, and offline mode is on")
        .with_hint(phrase!["unset ", Setting::Offline])
        .about(Setting::Offline)
}
