//! Downloads from the Hugging Face hub, into its standard cache. A model that is whole there needs no request.

use super::catalog::Source;
use super::config::Config;
use super::folder::{self, INDEX, WEIGHTS};
use super::gguf;
use super::spec::Spec;
use crate::error::{Error, Result, Setting};
use crate::files;
use crate::notice::Observer;
use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoTypeModel};
use std::path::{Path, PathBuf};

const CONFIG: &str = "config.json";
const TOKENIZER: [&str; 2] = ["tokenizer.json", "tokenizer_config.json"];
const OPTIONAL: [&str; 3] = ["generation_config.json", "chat_template.jinja", "chat_template.json"];
const RETRIES: usize = 2;

pub struct Hub {
    pub offline: bool,
    pub observer: Observer,
}

impl Hub {
    /// The folder or GGUF file of a model, downloaded if need be.
    pub fn fetch(&self, source: &Source) -> Result<PathBuf> {
        let (repository, tag) = match source {
            Source::Local(path) => return Ok(path.clone()),
            Source::Hub { repository, tag } => (repository, tag),
        };
        if let Some(path) = downloaded(repository, tag.as_deref()) {
            return Ok(path);
        }
        ensure!(
            !self.offline,
            error!(Model, "{repository} isn't downloaded, and offline mode is on")
                .with_hint(phrase!["unset ", Setting::Offline])
                .about(Setting::Offline)
        );
        let client = HFClient::builder().retry_max_attempts(RETRIES).build_sync();
        let client = client.map_err(|cause| explain(repository, cause))?;
        let (owner, name) = hf_hub::split_id(repository);
        let download = Download { repository, remote: client.model(owner, name), observer: &self.observer };
        match tag {
            Some(tag) => download.gguf(tag),
            None => download.folder(),
        }
    }
}

/// Where the hub's cache keeps everything of a repository.
pub fn cache_folder(repository: &str) -> PathBuf {
    hf_hub::resolve_cache_dir().join(format!("models--{}", repository.replace('/', "--")))
}

/// The model's place in the cache, if it is whole there.
pub fn downloaded(repository: &str, tag: Option<&str>) -> Option<PathBuf> {
    let root = cache_folder(repository);
    match tag {
        Some(tag) => downloaded_gguf(&root, tag),
        None => downloaded_folder(&root),
    }
}

fn downloaded_gguf(root: &Path, tag: &str) -> Option<PathBuf> {
    let files = files::entries(&root.join("snapshots")).flat_map(|snapshot| files::entries(&snapshot.path()));
    let names: Vec<String> = files.filter_map(|file| file.path().into_os_string().into_string().ok()).collect();
    pick_gguf(&names, tag).map(PathBuf::from).filter(|path| path.exists())
}

fn downloaded_folder(root: &Path) -> Option<PathBuf> {
    let commit = std::fs::read_to_string(root.join("refs/main")).ok()?;
    let snapshot = root.join("snapshots").join(commit.trim());
    let has = |name: &str| snapshot.join(name).exists();
    let whole = has(CONFIG)
        && TOKENIZER.into_iter().all(has)
        && folder::shards(&snapshot).ok()?.iter().all(|name| is_whole(&snapshot.join(name)));
    whole.then_some(snapshot)
}

fn is_whole(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("safetensors") => folder::is_whole(path),
        Some("gguf") => gguf::open(path).is_ok(),
        _ => true,
    }
}

/// The file whose name ends in the tag, leaving out vision projectors.
fn pick_gguf<'a>(names: &'a [String], tag: &str) -> Option<&'a String> {
    let ending = format!("{}.gguf", tag.to_lowercase());
    let fits = |path: &&String| {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let Some(stem) = name.strip_suffix(&ending) else { return false };
        let tag_stands_alone = stem.is_empty() || stem.ends_with(['-', '.', '_']);
        tag_stands_alone && !name.contains("mmproj")
    };
    names.iter().filter(fits).min_by_key(|name| name.len())
}

struct Download<'a> {
    repository: &'a str,
    remote: HFRepositorySync<RepoTypeModel>,
    observer: &'a Observer,
}

impl Download<'_> {
    /// The weights come last, so that a model which can't run costs little, and whole weights mean a whole model.
    fn folder(&self) -> Result<PathBuf> {
        let config = self.required(CONFIG)?;
        Spec::parse(&Config::text_part(folder::read_json(&config)?))?;
        for name in TOKENIZER {
            self.required(name)?;
        }
        for name in OPTIONAL {
            self.optional(name)?;
        }
        let snapshot = config.parent().expect("a downloaded file is in a folder");
        if self.optional(WEIGHTS)?.is_none() {
            self.required(INDEX)?;
            for name in folder::shards(snapshot)? {
                self.required(&name)?;
            }
        }
        Ok(snapshot.into())
    }

    fn gguf(&self, tag: &str) -> Result<PathBuf> {
        let entries = self.remote.list_tree().send().map_err(|cause| explain(self.repository, cause))?;
        let mut names = Vec::new();
        for entry in entries {
            if let RepoTreeEntry::File { path, .. } = entry
                && path.ends_with(".gguf")
            {
                names.push(path);
            }
        }
        let Some(name) = pick_gguf(&names, tag) else {
            let others = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(error!(Model, "{} has no single {tag} file", self.repository)
                .with_hint(format!("its GGUF files: {others}")));
        };
        self.required(name)
    }

    fn required(&self, name: &str) -> Result<PathBuf> {
        self.optional(name)?.ok_or_else(|| {
            let repository = self.repository;
            error!(Model, "{repository} isn't on the hub or has no {name}")
                .with_hint("check the name (for GGUF, add a tag such as :Q4_K_M)")
        })
    }

    fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        match self.whole_file(name) {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            // Some mirrors refuse a file that the repository doesn't have.
            Err(HFError::Forbidden { .. }) if OPTIONAL.contains(&name) => Ok(None),
            Err(cause) => Err(explain(self.repository, cause)),
        }
    }

    /// A file that the cache holds only part of is downloaded again.
    fn whole_file(&self, name: &str) -> Result<PathBuf, HFError> {
        let request = || {
            let reporter = Reporter { task: format!("downloading {name}"), observer: self.observer.clone() };
            self.remote.download_file().filename(name).progress(Progress::new(reporter))
        };
        let path = request().send()?;
        if is_whole(&path) { Ok(path) } else { request().force_download(true).send() }
    }
}

fn explain(repository: &str, cause: HFError) -> Error {
    match cause {
        HFError::AuthRequired { .. } | HFError::Forbidden { .. } => {
            error!(Model, "{repository} is gated, private or missing")
                .with_hint("check the name, accept its terms on the hub, and set HF_TOKEN")
        }
        HFError::RepoNotFound { .. } => error!(Model, "the hub has no {repository}").with_hint("check the name"),
        HFError::Request { source, .. } if source.is_connect() => {
            error!(Model, "can't reach the hub to download {repository}")
                .with_hint("check the network or HF_ENDPOINT, or give a folder")
        }
        HFError::Request { .. } => {
            error!(Model, "the download of {repository} was cut short").with_hint("run the command again")
        }
        HFError::CacheLockTimeout { .. } => {
            error!(Model, "another process is downloading {repository}").with_hint("wait for it")
        }
        other => error!(Model, "can't download {repository} ({other})")
            .with_hint("check the disk and the network, and run it again"),
    }
}

struct Reporter {
    task: String,
    observer: Observer,
}

impl ProgressHandler for Reporter {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                for file in files {
                    self.observer.progress(&self.task, file.bytes_completed, file.total_bytes);
                }
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. }) => {
                self.observer.progress(&self.task, *bytes_completed, *total_bytes);
            }
            _ => {}
        }
    }
}
