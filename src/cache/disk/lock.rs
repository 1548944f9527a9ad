//! The lock that whoever adds or removes files holds. Its file also notes an upper bound on the folder's size,
//! and then the folder's epoch.

use crate::cache::epoch::Epoch;
use crate::{files, platform};
use std::fs::File;
use std::io;
use std::path::Path;

const EPOCH_AT: u64 = 2 * size_of::<u64>() as u64;

/// Dropping it lets the next process in.
pub struct Lock(File);

impl Lock {
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let file = platform::open_private(path)?;
        platform::lock(&file)?;
        Ok(Self(file))
    }

    /// The note, without waiting for the lock.
    pub fn peek(path: &Path) -> Option<u64> {
        read_note(&File::open(path).ok()?)
    }

    /// The epoch, without waiting for the lock. One that is read while it changes equals no other.
    pub fn peek_epoch(path: &Path) -> io::Result<Epoch> {
        files::if_present(File::open(path))?.map_or(Ok(Epoch::default()), |file| read_epoch(&file))
    }

    pub fn epoch(&self) -> io::Result<Epoch> {
        read_epoch(&self.0)
    }

    pub fn begin_epoch(&self) -> io::Result<()> {
        platform::write_all_at(&self.0, &Epoch::fresh().0.to_le_bytes(), EPOCH_AT)
    }

    pub fn noted_bytes(&self) -> Option<u64> {
        read_note(&self.0)
    }

    /// The size is written with its inverse, so that a torn or damaged note counts as none.
    pub fn note(&self, bytes: u64) -> io::Result<()> {
        let note = [bytes, !bytes].map(u64::to_le_bytes);
        platform::write_all_at(&self.0, note.as_flattened(), 0)
    }
}

fn read_note(file: &File) -> Option<u64> {
    let mut note = [[0; size_of::<u64>()]; 2];
    platform::read_exact_at(file, note.as_flattened_mut(), 0).ok()?;
    let [bytes, inverse] = note.map(u64::from_le_bytes);
    (bytes == !inverse).then_some(bytes)
}

/// The file ends before the epoch until the first purge.
fn read_epoch(file: &File) -> io::Result<Epoch> {
    let mut bytes = [0; size_of::<u64>()];
    platform::read_at(file, &mut bytes, EPOCH_AT)?;
    Ok(Epoch(u64::from_le_bytes(bytes)))
}
