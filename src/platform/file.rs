//! Files: who may read them, which file a path is, reading at a position, locks and syncing.

use std::fs::{DirBuilder, File, Metadata, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Creates a folder, and any above it, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to read and write. If need be it is created, with its folder, for the user alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        create_private_dir(folder)?;
    }
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Whether both paths lead to one ordinary file, through any links.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    match (a.metadata(), b.metadata()) {
        (Ok(a), Ok(b)) => a.is_file() && a.dev() == b.dev() && a.ino() == b.ino(),
        _ => false,
    }
}

/// Text that changes whenever the file is written or replaced.
pub fn change_stamp(meta: &Metadata) -> String {
    let times = [meta.mtime(), meta.mtime_nsec(), meta.ctime(), meta.ctime_nsec()];
    format!("{} {} {} {times:?}", meta.len(), meta.dev(), meta.ino())
}

/// Reads without moving the file's own position.
pub fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    file.read_at(buffer, position)
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<()> {
    file.read_exact_at(buffer, position)
}

pub fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    file.write_all_at(bytes, position)
}

/// Waits for the file's lock, which is held until the file is closed.
pub fn lock(file: &File) -> io::Result<()> {
    file.lock()
}

/// Takes the file's lock, and says no only if another has it. A file system without locks always says yes.
pub fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// Returns once the file's content would outlast a power cut.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// The same for the names that have been added to a folder, or removed from it.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Makes `path` a symbolic link to `target`, in place of whatever it was.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    // If this fails and the file is there, so does the link.
    let _ = std::fs::remove_file(path);
    match std::os::unix::fs::symlink(target, path) {
        // Another process has just made it.
        Err(_) if path.read_link().is_ok_and(|found| found == target) => Ok(()),
        outcome => outcome,
    }
}

/// The room on the disk that `path` is on, or would be on, if the system says.
pub fn free_disk_bytes(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    // Some network file systems give no sizes.
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}
