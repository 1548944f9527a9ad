//! Which of a repository's files a model needs, and in what order. All that could refuse it comes before the weights.

use super::cache::{Cached, OPTIONAL, REQUIRED, Snapshot, pick_gguf};
use super::failure::Failure;
use super::remote::{Description, Remote};
use super::transfer::Transfer;
use crate::error::{Error, Result};
use crate::model::config::Config;
use crate::model::folder::{self, CONFIG, INDEX, WEIGHTS};
use crate::model::gguf::{self, Start};
use crate::model::spec::Spec;
use crate::platform;
use bytesize::ByteSize;
use reqwest::StatusCode;
use std::io::Read;
use std::path::PathBuf;

const MAIN: &str = "main";
/// Each look at a GGUF header is four times as long as the one before, until it holds all of it.
const FIRST_LOOK_BYTES: u64 = 64 << 10;

pub struct Download<'a> {
    remote: Remote<'a>,
    cached: Cached,
}

impl<'a> Download<'a> {
    pub fn new(remote: Remote<'a>) -> Self {
        Self { cached: Cached::of(remote.repository), remote }
    }

    /// Fetches only what the cache lacks.
    pub fn folder(&self) -> Result<PathBuf> {
        let snapshot = self.snapshot()?;
        for name in REQUIRED {
            if !snapshot.has(name) {
                self.bring(&snapshot, &self.required(&snapshot.commit, name)?)?;
            }
            if name == CONFIG {
                self.cached.set_main(&snapshot).map_err(|cause| self.explain(cause.into(), name))?;
                Spec::parse(&Config::text_part(folder::read_json(&snapshot.path.join(name))?), usize::MAX)?;
            }
        }
        self.optional_files(&snapshot)?;
        self.bring_all(&snapshot, &self.missing_weights(&snapshot)?)?;
        Ok(snapshot.path)
    }

    pub fn optional_files(&self, snapshot: &Snapshot) -> Result<()> {
        for name in snapshot.unknown() {
            match self.optional(&snapshot.commit, name)? {
                Some(file) => self.bring(snapshot, &file)?,
                None => snapshot.note_absent(name).map_err(|cause| self.explain(cause.into(), name))?,
            }
        }
        Ok(())
    }

    pub fn gguf(&self, tag: &str) -> Result<PathBuf> {
        let mut names = self.remote.list().map_err(|failure| self.explain(failure, "list of files"))?;
        names.retain(|name| name.ends_with(".gguf"));
        let Some(name) = pick_gguf(&names, tag) else {
            let others = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(error!(Model, "{} has no single {tag} file", self.remote.repository)
                .with_hint(format!("its GGUF files: {others}")));
        };
        let file = self.required(MAIN, name)?;
        self.check_header(&file)?;
        let snapshot = self.cached.snapshot(&file.commit);
        self.bring_all(&snapshot, &[file])?;
        if self.cached.main().is_none() {
            self.cached.set_main(&snapshot).map_err(|cause| self.explain(cause.into(), name))?;
        }
        Ok(snapshot.path.join(name))
    }

    /// The commit that the cache has weights of, for as long as the hub has it, so that none are fetched twice.
    fn snapshot(&self) -> Result<Snapshot> {
        if let Some(begun) = self.cached.main()
            && begun.has_some_weights()
            && self.optional(&begun.commit, CONFIG)?.is_some()
        {
            return Ok(begun);
        }
        Ok(self.cached.snapshot(&self.required(MAIN, CONFIG)?.commit))
    }

    fn missing_weights(&self, snapshot: &Snapshot) -> Result<Vec<Description>> {
        if folder::shards(&snapshot.path).is_err() {
            if let Some(whole) = self.optional(&snapshot.commit, WEIGHTS)? {
                return Ok(vec![whole]);
            }
            self.bring(snapshot, &self.required(&snapshot.commit, INDEX)?)?;
        }
        let missing = folder::shards(&snapshot.path)?.into_iter().filter(|name| !snapshot.has(name));
        missing.map(|name| self.required(&snapshot.commit, &name)).collect()
    }

    fn check_header(&self, file: &Description) -> Result<()> {
        let mut wanted = FIRST_LOOK_BYTES.min(file.bytes);
        loop {
            let look = || {
                let (_, response) = self.remote.get(file, 0..wanted)?;
                let mut start = vec![0; wanted as usize];
                response.take(wanted).read_exact(&mut start).map_err(|cause| Failure::of_body(&cause))?;
                Ok(start)
            };
            let start = self.remote.persist(look, || 0).map_err(|failure| self.explain(failure, &file.name))?;
            let place = format!("{}'s {}", self.remote.repository, file.name);
            match gguf::check_start(&start).map_err(|cause| cause.within(format_args!("{place}: ")))? {
                Start::Runs => return Ok(()),
                Start::OtherType(cause) => return Err(cause.within(format_args!("{place}: "))),
                Start::TooShort if wanted < file.bytes => wanted = (4 * wanted).min(file.bytes),
                Start::TooShort => {
                    return Err(error!(Model, "{place} ends inside its header").with_hint("choose another"));
                }
            }
        }
    }

    fn bring_all(&self, snapshot: &Snapshot, files: &[Description]) -> Result<()> {
        let needed = files.iter().map(|file| self.transfer(file).missing_bytes()).fold(0, u64::saturating_add);
        if let Some(free) = platform::free_disk_bytes(&self.cached.root) {
            let (repository, folder) = (self.remote.repository, self.cached.root.display());
            ensure!(
                needed <= free,
                error!(Io, "{repository} needs {} more, and {folder} has {} free", ByteSize(needed), ByteSize(free))
                    .with_hint("free some space, or set HF_HOME to a folder on another disk")
            );
        }
        for file in files {
            self.bring(snapshot, file)?;
        }
        Ok(())
    }

    fn bring(&self, snapshot: &Snapshot, file: &Description) -> Result<()> {
        let linked = self.transfer(file).run().and_then(|()| Ok(snapshot.link(&file.name, &file.etag)?));
        linked.map_err(|failure| self.explain(failure, &file.name))
    }

    fn transfer<'b>(&'b self, file: &'b Description) -> Transfer<'b> {
        Transfer { remote: &self.remote, cached: &self.cached, file }
    }

    fn required(&self, revision: &str, name: &str) -> Result<Description> {
        self.remote.describe(revision, name).map_err(|failure| self.explain(failure, name))
    }

    fn optional(&self, revision: &str, name: &str) -> Result<Option<Description>> {
        match self.remote.describe(revision, name) {
            Ok(file) => Ok(Some(file)),
            Err(failure) if failure.is_not_found() => Ok(None),
            // Some mirrors refuse a file that the repository doesn't have.
            Err(Failure::Status(StatusCode::FORBIDDEN)) if OPTIONAL.contains(&name) => Ok(None),
            Err(failure) => Err(self.explain(failure, name)),
        }
    }

    fn explain(&self, failure: Failure, name: &str) -> Error {
        failure.explain(self.remote.repository, name)
    }
}
