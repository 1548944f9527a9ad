//! Files that only the user can read and that appear whole, and file hashes that are remembered between starts.

use crate::platform;
use memmap2::Mmap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::NamedTempFile;

/// How the names of files that are still being written begin.
pub const UNFINISHED: &str = ".unfinished";
/// A file that is changed twice within one tick of the file system's clock keeps its stamp. No tick is longer.
const CLOCK_TICK: Duration = Duration::from_secs(2);
const PATH_NAME_DIGITS: usize = 24;

/// A private file beside `path`, to be renamed to it when it is whole.
pub fn unfinished(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    platform::create_private_dir(folder)?;
    tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder)
}

pub fn write_whole(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = unfinished(path)?;
    for part in parts {
        file.write_all(part)?;
    }
    file.persist(path)?;
    Ok(())
}

/// The entries of a folder, or none if it can't be read.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Tells a file that isn't there from a failure.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is only read. Our own files are replaced by renaming, never in place; a checkpoint that someone
    // rewrites while it is being loaded is beyond what any mapping can guard against. Reading past a new end raises SIGBUS.
    unsafe { Mmap::map(file) }
}

/// A private folder that goes when it is dropped. Its lock tells it from one whose process was killed.
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line makes one"))]
pub struct Scratch {
    pub folder: tempfile::TempDir,
    _lock: File,
}

impl Scratch {
    #[cfg(feature = "cli")]
    pub fn new_in(root: &Path) -> io::Result<Self> {
        platform::create_private_dir(root)?;
        let folder = tempfile::tempdir_in(root)?;
        let lock = File::open(folder.path())?;
        platform::lock(&lock)?;
        Ok(Self { folder, _lock: lock })
    }

    /// Returns how many are left, since they are in use.
    pub fn remove_abandoned(root: &Path) -> io::Result<usize> {
        let mut in_use = 0;
        for entry in if_present(fs::read_dir(root))?.into_iter().flatten() {
            let path = entry?.path();
            let Some(folder) = if_present(File::open(&path))? else { continue };
            if platform::try_lock(&folder) {
                if_present(fs::remove_dir_all(&path))?;
            } else {
                in_use += 1;
            }
        }
        Ok(in_use)
    }
}

/// Remembers each file's hash by its size, times and inode, so that a start doesn't read the weights again.
#[derive(Clone)]
pub struct Hashes {
    pub folder: Option<PathBuf>,
}

impl Hashes {
    /// The hash of `content`, which is all or a fixed part of `file`.
    pub fn of(&self, path: &Path, file: &File, content: &[u8]) -> io::Result<blake3::Hash> {
        let stamp = stamp(file)?;
        if let Some(hash) = self.read_note(path, &stamp) {
            return Ok(hash);
        }
        let modified = file.metadata()?.modified()?;
        let settled = modified.elapsed().is_ok_and(|age| age > CLOCK_TICK);
        let hash = blake3::hash(content);
        if settled {
            self.write_note(path, &stamp, hash);
        }
        Ok(hash)
    }

    /// Notes the hash of a file that we have just written.
    pub fn remember(&self, path: &Path, file: &File, hash: blake3::Hash) -> io::Result<()> {
        self.write_note(path, &stamp(file)?, hash);
        Ok(())
    }

    /// A note is the hash and then a seal, which ties it to the file's stamp.
    fn read_note(&self, path: &Path, stamp: &[u8]) -> Option<blake3::Hash> {
        let note = fs::read(self.note_path(path)?).ok()?;
        let (hash, seal) = note.split_first_chunk()?;
        (blake3::keyed_hash(hash, stamp) == *seal).then_some((*hash).into())
    }

    fn write_note(&self, path: &Path, stamp: &[u8], hash: blake3::Hash) {
        let Some(note) = self.note_path(path) else { return };
        let seal = blake3::keyed_hash(hash.as_bytes(), stamp);
        // Without the note, the next start is only slower.
        write_whole(&note, &[hash.as_bytes(), seal.as_bytes()]).ok();
    }

    fn note_path(&self, path: &Path) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(path_name(path)))
    }
}

/// A short file name that stands for a path.
pub fn path_name(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex()[..PATH_NAME_DIGITS].into()
}

fn stamp(file: &File) -> io::Result<Vec<u8>> {
    Ok(platform::change_stamp(&file.metadata()?).into_bytes())
}
