//! Which of a repository's files a model needs, and in what order. All that could refuse it comes before the weights.

use super::cache::{Cached, OPTIONAL, REQUIRED, Snapshot};
use super::failure::Failure;
use super::remote::{Description, Remote};
use super::transfer::Transfer;
use crate::error::{Error, Result};
use crate::model::config::Config;
use crate::model::folder::{self, CONFIG, INDEX, WEIGHTS};
use crate::model::gguf::{self, Start, names};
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

    /// Whether it has a checkpoint's weights, or the cache has some of them.
    pub fn has_safetensors(&self) -> Result<bool> {
        Ok(self.cached.main().is_some_and(|begun| begun.has_some_weights())
            || self.optional(MAIN, WEIGHTS)?.is_some()
            || self.optional(MAIN, INDEX)?.is_some())
    }

    /// For a repository that has no safetensors. Gives the tag that it took, which is a downloaded one if there is any.
    pub fn usual_gguf(&self) -> Result<String> {
        let (tag, snapshot) = match self.cached.usual_tag().zip(self.cached.main()) {
            Some(downloaded) => downloaded,
            None => {
                let listed = self.list()?;
                let tag = self.usual_tag(&listed)?;
                let snapshot = self.bring_gguf(&listed, &tag)?;
                (tag, snapshot)
            }
        };
        for name in [WEIGHTS, INDEX] {
            snapshot.note_absent(name).map_err(|cause| self.explain(cause.into(), name))?;
        }
        Ok(tag)
    }

    fn usual_tag(&self, listed: &[String]) -> Result<String> {
        ensure!(
            names::models(listed).next().is_some(),
            error!(Model, "{} has no {WEIGHTS} and no GGUF model", self.remote.repository)
                .with_hint("choose a repository with a whole model as safetensors or GGUF")
        );
        names::usual_tag(listed).ok_or_else(|| self.no_such_file(names::USUAL_TAGS[0], listed))
    }

    pub fn gguf(&self, tag: &str) -> Result<()> {
        self.bring_gguf(&self.list()?, tag).map(drop)
    }

    fn bring_gguf(&self, listed: &[String], tag: &str) -> Result<Snapshot> {
        let name = names::with_tag(listed, tag).ok_or_else(|| self.no_such_file(tag, listed))?;
        let parts = self.parts(name)?;
        if let Some(cause) = self.other_type(&parts)? {
            return Err(match self.small_sibling(listed, name) {
                Some((tag, name)) => {
                    cause.with_hint(format!("take {}:{tag}, which is its {name}", self.remote.repository))
                }
                None => cause,
            });
        }
        let snapshot = self.cached.snapshot(&parts[0].commit);
        self.bring_all(&snapshot, &parts)?;
        if self.cached.main().is_none() {
            self.cached.set_main(&snapshot).map_err(|cause| self.explain(cause.into(), name))?;
        }
        Ok(snapshot)
    }

    fn list(&self) -> Result<Vec<String>> {
        self.remote.list().map_err(|failure| self.explain(failure, "list of files"))
    }

    fn no_such_file(&self, kind: &str, listed: &[String]) -> Error {
        let models: Vec<&str> = names::models(listed).map(|name| names::file_name(name)).collect();
        let error = error!(Model, "{} has no {kind} file", self.remote.repository);
        match models.is_empty() {
            true => error.with_hint("it has no GGUF files, so leave out the tag"),
            false => {
                error.with_hint(format!("after a colon, give the type or the name of one of: {}", models.join(", ")))
            }
        }
    }

    /// All the files of a GGUF model, from one commit.
    fn parts(&self, name: &str) -> Result<Vec<Description>> {
        let mut parts: Vec<Description> = Vec::new();
        for name in names::parts(name) {
            parts.push(self.required(parts.first().map_or(MAIN, |first| &first.commit), &name)?);
        }
        Ok(parts)
    }

    /// The tag and the name of a model that runs, in place of one that was chosen for being very small.
    fn small_sibling<'n>(&self, listed: &'n [String], refused: &str) -> Option<(&'static str, &'n String)> {
        let tags = names::SMALL_TAGS.into_iter().chain(names::USUAL_TAGS);
        let mut siblings = tags.filter_map(|tag| Some((tag, names::with_tag(listed, tag)?)));
        let runs = |name: &str| matches!(self.parts(name).and_then(|parts| self.other_type(&parts)), Ok(None));
        siblings.find(|(_, name)| *name != refused && runs(name))
    }

    /// The error for a tensor of a type that we don't run, if the headers show no other fault.
    fn other_type(&self, parts: &[Description]) -> Result<Option<Error>> {
        for part in parts {
            if let Some(cause) = self.check_header(part)? {
                return Ok(Some(cause));
            }
        }
        Ok(None)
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

    fn check_header(&self, file: &Description) -> Result<Option<Error>> {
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
                Start::Runs => return Ok(None),
                Start::OtherType(cause) => return Ok(Some(cause.within(format_args!("{place}: ")))),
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
