//! One repository in the hub's cache, in the layout that other tools share.
//!
//! A file's content is in `blobs/`, under its hash. `snapshots/COMMIT/` links to it by name, `.no_exist/COMMIT/` names
//! the files that the commit is known not to have, and `refs/main` holds the commit.

use crate::model::folder::{
    self, CONFIG, GENERATION, OLDER_TEMPLATE, TEMPLATE, TOKENIZER, TOKENIZER_SETTINGS, WEIGHTS,
};
use crate::{files, platform};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub const REQUIRED: [&str; 3] = [CONFIG, TOKENIZER, TOKENIZER_SETTINGS];
pub const OPTIONAL: [&str; 3] = [GENERATION, TEMPLATE, OLDER_TEMPLATE];

pub struct Cached {
    pub root: PathBuf,
    locks: PathBuf,
}

/// The files of one commit.
pub struct Snapshot {
    pub commit: String,
    pub path: PathBuf,
    absences: PathBuf,
}

impl Cached {
    pub fn of(repository: &str) -> Self {
        let cache = hf_hub::resolve_cache_dir();
        let name = format!("models--{}", repository.replace('/', "--"));
        Self { root: cache.join(&name), locks: cache.join(".locks").join(name) }
    }

    pub fn main(&self) -> Option<Snapshot> {
        let commit = fs::read_to_string(self.root.join("refs/main")).ok()?;
        Some(self.snapshot(commit.trim())).filter(|snapshot| !snapshot.commit.is_empty())
    }

    pub fn set_main(&self, snapshot: &Snapshot) -> io::Result<()> {
        write(&self.root.join("refs/main"), &snapshot.commit)
    }

    pub fn snapshot(&self, commit: &str) -> Snapshot {
        let under = |folder: &str| self.root.join(folder).join(commit);
        Snapshot { commit: commit.into(), path: under("snapshots"), absences: under(".no_exist") }
    }

    pub fn blobs(&self) -> PathBuf {
        self.root.join("blobs")
    }

    /// The file that whoever downloads a blob locks.
    pub fn lock_path(&self, etag: &str) -> PathBuf {
        self.locks.join(format!("{etag}.lock"))
    }

    /// The file with this tag, of any commit.
    pub fn gguf(&self, tag: &str) -> Option<PathBuf> {
        let files = files::entries(&self.root.join("snapshots")).flat_map(|snapshot| files::entries(&snapshot.path()));
        let names: Vec<String> = files.filter_map(|file| file.path().into_os_string().into_string().ok()).collect();
        pick_gguf(&names, tag).map(PathBuf::from).filter(|path| path.exists())
    }
}

impl Snapshot {
    /// The files without which it can't run.
    pub fn missing(&self) -> Vec<String> {
        let weights = folder::shards(&self.path).unwrap_or_else(|_| [WEIGHTS.into()].into());
        let mut missing: Vec<String> = REQUIRED.into_iter().map(String::from).chain(weights).collect();
        missing.retain(|name| !self.has(name));
        missing
    }

    /// The optional files that the repository may have. A tool that fetches all of one notes no absences.
    pub fn unknown(&self) -> Vec<&'static str> {
        let is_wanted = |name: &str| name != OLDER_TEMPLATE || !self.has(TEMPLATE);
        OPTIONAL.into_iter().filter(|name| is_wanted(name) && self.is_unknown(name)).collect()
    }

    /// Those of them that nothing here stands in for.
    pub fn doubtful(&self) -> Vec<&'static str> {
        let has_template = folder::has_template(&self.path);
        self.unknown().into_iter().filter(|&name| name == GENERATION || !has_template).collect()
    }

    pub fn has_some_weights(&self) -> bool {
        files::entries(&self.path).any(|file| file.path().extension().is_some_and(|end| end == "safetensors"))
    }

    pub fn has(&self, name: &str) -> bool {
        let path = self.path.join(name);
        if name.ends_with(".safetensors") { folder::is_whole(&path) } else { path.exists() }
    }

    /// Whether the file is neither there nor known to be absent.
    fn is_unknown(&self, name: &str) -> bool {
        !self.has(name) && !self.absences.join(name).exists()
    }

    pub fn note_absent(&self, name: &str) -> io::Result<()> {
        write(&self.absences.join(name), "")
    }

    /// `name` has no folder in it.
    pub fn link(&self, name: &str, etag: &str) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        platform::link(&Path::new("../../blobs").join(etag), &self.path.join(name))
    }
}

fn write(path: &Path, content: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("a file of the cache is in a folder"))?;
    fs::write(path, content)
}

/// The file whose name ends in the tag, leaving out vision projectors.
pub fn pick_gguf<'a>(names: &'a [String], tag: &str) -> Option<&'a String> {
    let ending = format!("{}.gguf", tag.to_lowercase());
    let fits = |path: &&String| {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        let Some(stem) = name.strip_suffix(&ending) else { return false };
        let tag_stands_alone = stem.is_empty() || stem.ends_with(['-', '.', '_']);
        tag_stands_alone && !name.contains("mmproj")
    };
    names.iter().filter(fits).min_by_key(|name| name.len())
}
