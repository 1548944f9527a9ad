//! Text as people save it: UTF-8, UTF-16 with a byte-order mark or Windows-1252, with any line ending.

use crate::error::{Error, Result};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    ensure!(!path.is_dir(), error!(Io, "{} is a folder", path.display()).with_hint("give a file"));
    Ok(Box::new(File::open(path).map_err(|cause| Error::io("open", path, cause).with_hint("check the path"))?))
}

/// A whole file of up to one message's size, with `\n` between its lines and none after the last.
pub fn read_text(path: &Path) -> Result<String> {
    read_up_to(path, crate::Message::LIMIT_BYTES)
}

pub fn read_up_to(path: &Path, limit_bytes: usize) -> Result<String> {
    let name = if path == Path::new("-") { Path::new("the piped input") } else { path };
    Lines::new(open(path)?, limit_bytes).and_then(Lines::joined).map_err(|cause| Error::io("read", name, cause))
}

/// The lines of a stream, read only as far as they are asked for.
pub struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    limit_bytes: usize,
    after_return: bool,
    /// The rest of a line that was too long is still to be passed over.
    skipping: bool,
}

impl<'a> Lines<'a> {
    pub fn new(reader: impl Read + 'a, limit_bytes: usize) -> Result<Self> {
        let mut reader = BufReader::new(reader);
        let reader: Box<dyn BufRead> = match encoding_rs::Encoding::for_bom(reader.fill_buf().map_err(unreadable)?) {
            Some((encoding, len)) if encoding == encoding_rs::UTF_8 => {
                reader.consume(len);
                Box::new(reader)
            }
            Some(_) => Box::new(BufReader::new(encoding_rs_io::DecodeReaderBytes::new(reader))),
            None => Box::new(reader),
        };
        Ok(Self { reader, limit_bytes, after_return: false, skipping: false })
    }

    pub fn joined(mut self) -> Result<String> {
        let mut text = String::new();
        while let Some(line) = self.next() {
            text = text + &line? + "\n";
            if text.len() > self.limit_bytes + 1 {
                return Err(self.too_long());
            }
        }
        text.pop();
        Ok(text)
    }

    fn too_long(&self) -> Error {
        error!(Request, "it is over the limit of {} MiB", self.limit_bytes >> 20).with_hint("shorten it")
    }

    fn read_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf().map_err(unreadable)?;
            if buffer.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let start = usize::from(std::mem::take(&mut self.after_return) && buffer.starts_with(b"\n"));
            let end = buffer[start..].iter().position(|byte| b"\n\r".contains(byte)).map(|len| start + len);
            if !self.skipping {
                line.extend(&buffer[start..end.unwrap_or(buffer.len())]);
            }
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            let (ended, used) = (end.is_some() || buffer.is_empty(), end.map_or(buffer.len(), |end| end + 1));
            self.reader.consume(used);
            if line.len() > self.limit_bytes {
                self.skipping = !ended;
                return Err(self.too_long());
            }
            if ended && !std::mem::take(&mut self.skipping) {
                break;
            }
        }
        ensure!(
            !line.contains(&0),
            error!(Request, "it holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark")
                .with_hint("save it as UTF-8")
        );
        Ok(Some(
            String::from_utf8(line).unwrap_or_else(|other| {
                encoding_rs::WINDOWS_1252.decode_without_bom_handling(other.as_bytes()).0.into()
            }),
        ))
    }
}

/// A line that can't be used is a `Request` error, and reading goes on after it.
impl Iterator for Lines<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        self.read_line().transpose()
    }
}

fn unreadable(cause: io::Error) -> Error {
    error!(Io, "{cause}")
}
