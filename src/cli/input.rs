//! The files that commands are given, where `-` is standard input.

use crate::lines::{self, Lines};
use crate::{ErrorKind, Message, Result};
use std::io::{self, BufRead, Read};
use std::path::Path;

const LARGEST_FILE_BYTES: u64 = 2 << 30;

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(if is_standard(path) { Box::new(io::stdin()) } else { Box::new(lines::open(path)?) })
}

/// A whole file of up to one message's size, with `\n` between its lines and none after the last.
pub fn read_text(path: &Path) -> Result<String> {
    read_up_to(path, Message::LIMIT_BYTES)
}

pub fn read_up_to(path: &Path, limit_bytes: usize) -> Result<String> {
    let text = Lines::new(open(path)?, limit_bytes).joined();
    text.map_err(|cause| cause.with_kind(ErrorKind::Io).within(format_args!("can't read {}: ", name_of(path))))
}

/// A whole file that need not be text.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let too_large =
        || error!(Io, "{} is over the limit of 2 GiB", name_of(path)).with_hint("if it is a zip, unzip it first");
    ensure!(!path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE_BYTES), too_large());
    let mut bytes = Vec::new();
    let read = open(path)?.take(LARGEST_FILE_BYTES + 1).read_to_end(&mut bytes);
    read.map_err(|cause| error!(Io, "can't read {}: {cause}", name_of(path)))?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE_BYTES, too_large());
    Ok(bytes)
}

pub fn name_of(path: &Path) -> String {
    if is_standard(path) { "the piped input".into() } else { path.display().to_string() }
}

/// The lines of a program that waits for each one's answer before it sends the next. This blocks until it begins.
pub fn conversation() -> Lines<'static> {
    const MARK: &str = "\u{feff}";
    let mut input = io::stdin().lock();
    // The decoder waits for as many bytes as a byte-order mark has. A first line that is shorter is lent one.
    let is_short_line = |first: &[u8]| first.len() < MARK.len() && matches!(first.last(), Some(b'\n' | b'\r'));
    let lead = if input.fill_buf().is_ok_and(is_short_line) { MARK } else { "" };
    Lines::new(lead.as_bytes().chain(input), Message::LIMIT_BYTES)
}
