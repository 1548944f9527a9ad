//! Brings one file's content into the cache. It gets its blob's name only once its size and its hash are right, and
//! until then it grows under the name that the hub's own tools resume from.

use super::cache::Cached;
use super::failure::Failure;
use super::remote::{Description, Remote};
use crate::platform;
use sha2::Digest;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

const BUFFER_BYTES: usize = 1 << 20;
const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

pub struct Transfer<'a> {
    pub remote: &'a Remote<'a>,
    pub cached: &'a Cached,
    pub file: &'a Description,
}

impl Transfer<'_> {
    /// How much more room it needs.
    pub fn missing_bytes(&self) -> u64 {
        self.file.bytes.saturating_sub(len_of(&self.blob()).max(len_of(&self.partial())))
    }

    pub fn run(&self) -> Result<(), Failure> {
        fs::create_dir_all(self.cached.blobs())?;
        let _lock = self.lock()?;
        if self.blob().exists() && self.is_sound(&self.blob())? {
            return Ok(());
        }
        // What was there before may be at fault, so a wrong hash is worth one more download, and no more.
        let mut may_start_again = true;
        loop {
            self.remote.persist(|| self.extend(), || len_of(&self.partial()))?;
            if self.is_sound(&self.partial())? {
                platform::sync(&File::open(self.partial())?)?;
                return Ok(fs::rename(self.partial(), self.blob())?);
            }
            fs::remove_file(self.partial())?;
            ensure!(std::mem::take(&mut may_start_again), Failure::Corrupt);
        }
    }

    /// One try at the rest of the file.
    fn extend(&self) -> Result<(), Failure> {
        let total = self.file.bytes;
        let have = len_of(&self.partial());
        if have >= total && self.partial().exists() {
            return Ok(());
        }
        let (mut done, response) = self.remote.get(self.file, have..total)?;
        // A proxy's page of apology comes with a length of its own.
        ensure!(response.content_length().is_none_or(|len| done + len == total), Failure::Corrupt);
        let mut partial = OpenOptions::new().append(true).create(true).open(self.partial())?;
        partial.set_len(done)?;

        let task = format!("downloading {}", self.file.name);
        let mut body = BufReader::with_capacity(BUFFER_BYTES, response.take(total - done));
        while done < total {
            self.remote.observer.progress(&task, done, total);
            let piece = body.fill_buf().map_err(|cause| Failure::of_body(&cause))?;
            let len = piece.len();
            ensure!(len > 0, Failure::CutShort);
            partial.write_all(piece)?;
            body.consume(len);
            done += len as u64;
        }
        self.remote.observer.progress(&task, total, total);
        Ok(())
    }

    fn is_sound(&self, path: &Path) -> io::Result<bool> {
        let Description { etag, bytes, .. } = self.file;
        if len_of(path) != *bytes {
            return Ok(false);
        }
        let is_hex = etag.chars().all(|c| c.is_ascii_hexdigit());
        let hash = match etag.len() {
            SHA256_DIGITS if is_hex => self.hash(sha2::Sha256::new(), path)?,
            SHA1_DIGITS if is_hex => self.hash(sha1::Sha1::new_with_prefix(format!("blob {bytes}\0")), path)?,
            // A mirror may tag its files in a way of its own.
            _ => return Ok(true),
        };
        Ok(hash.eq_ignore_ascii_case(etag))
    }

    fn hash(&self, mut hasher: impl Digest, path: &Path) -> io::Result<String> {
        let task = format!("checking {}", self.file.name);
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
        let mut done = 0;
        while let len @ 1.. = reader.fill_buf()?.len() {
            hasher.update(reader.buffer());
            reader.consume(len);
            done += len as u64;
            self.remote.observer.progress(&task, done, self.file.bytes);
        }
        Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    fn lock(&self) -> io::Result<File> {
        let path = self.cached.lock_path(&self.file.etag);
        fs::create_dir_all(path.parent().expect("a lock is in a folder"))?;
        let lock = File::create(path)?;
        if !platform::try_lock(&lock) {
            self.remote.observer.warn(format!("waiting for another process that downloads {}", self.file.name));
            platform::lock(&lock)?;
        }
        Ok(lock)
    }

    fn blob(&self) -> PathBuf {
        self.cached.blobs().join(&self.file.etag)
    }

    fn partial(&self) -> PathBuf {
        self.blob().with_extension("incomplete")
    }
}

fn len_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}
