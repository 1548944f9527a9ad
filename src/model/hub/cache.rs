//! One repository in the hub's cache, in the layout that other tools share.
//!
//! A file's content is in `blobs/`, under its hash. `snapshots/COMMIT/` links to it by name, `.no_exist/COMMIT/` names
//! the files that the commit is known not to have, and `refs/main` holds the commit.

use crate::model::folder::{
    self, CONFIG, GENERATION, INDEX, OLDER_TEMPLATE, TEMPLATE, TOKENIZER, TOKENIZER_SETTINGS, WEIGHTS,
};
use crate::model::gguf::names;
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

/// Those that the cache has anything of.
pub fn repositories() -> impl Iterator<Item = String> {
    let of_folder = |name: &str| Some(name.strip_prefix("models--")?.replacen("--", "/", 1));
    files::entries(&hf_hub::resolve_cache_dir()).filter_map(move |entry| of_folder(entry.file_name().to_str()?))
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

    /// The first file of the model with this tag, of any commit that has all its parts.
    pub fn gguf(&self, tag: &str) -> Option<PathBuf> {
        names::with_tag(&self.whole_ggufs(), tag).map(PathBuf::from)
    }

    pub fn usual_tag(&self) -> Option<String> {
        names::usual_tag(&self.whole_ggufs())
    }

    /// Whether the repository is known to have no safetensors.
    pub fn is_gguf_only(&self) -> bool {
        files::entries(&self.root.join(".no_exist"))
            .any(|commit| [WEIGHTS, INDEX].iter().all(|name| commit.path().join(name).exists()))
    }

    pub fn whole_ggufs(&self) -> Vec<String> {
        let mut paths = Vec::new();
        add_files(&self.root.join("snapshots"), &mut paths);
        paths.retain(|path| names::is_gguf(path) && names::parts(path).iter().all(|part| Path::new(part).exists()));
        paths.sort();
        paths
    }
}

fn add_files(folder: &Path, paths: &mut Vec<String>) {
    for entry in files::entries(folder) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_files(&entry.path(), paths);
        } else {
            paths.extend(entry.path().into_os_string().into_string());
        }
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

    /// `name` stays inside the snapshot.
    pub fn link(&self, name: &str, etag: &str) -> io::Result<()> {
        let link = self.path.join(name);
        fs::create_dir_all(link.parent().expect("a file of the cache is in a folder"))?;
        let to_root = "../".repeat(2 + name.matches('/').count());
        platform::link(&Path::new(&to_root).join("blobs").join(etag), &link)
    }
}

fn write(path: &Path, content: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("a file of the cache is in a folder"))?;
    fs::write(path, content)
}
