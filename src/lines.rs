//! Text as people save it: UTF-8, UTF-16 with a byte-order mark or Windows-1252, with any line ending.

use crate::error::{Error, Result};
use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// The lines of a stream, read only as far as they are asked for.
///
/// A line that can't be used is a `Request` error, and reading goes on after it.
pub struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    limit_bytes: usize,
    /// The last line ended in `\r`, so a `\n` that comes next belongs to it.
    after_return: bool,
    /// The rest of a line that was too long is still to be passed over.
    skipping: bool,
    keeps_nul: bool,
}

/// What a piece of a line ended with.
#[derive(PartialEq)]
enum End {
    Buffer,
    Line,
    Stream,
}

impl<'a> Lines<'a> {
    pub fn new(reader: impl Read + 'a, limit_bytes: usize) -> Self {
        // Bytes that aren't UTF-16 pass as they are, since they may be Windows-1252.
        let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        Self {
            reader: Box::new(BufReader::new(reader)),
            limit_bytes,
            after_return: false,
            skipping: false,
            keeps_nul: false,
        }
    }

    /// Gives out lines with NUL bytes too, for a caller that will [check](check_no_nul) larger units than lines.
    pub fn keeping_nul(self) -> Self {
        Self { keeps_nul: true, ..self }
    }

    /// All of them, with `\n` between and none after the last.
    pub fn joined(mut self) -> Result<String> {
        let mut text = String::new();
        while let Some(line) = self.read_line()? {
            text += &line;
            ensure!(text.len() <= self.limit_bytes, self.too_long());
            text.push('\n');
        }
        text.pop();
        Ok(text)
    }

    fn read_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        while self.skipping {
            self.skipping = self.read_piece(&mut line)? == End::Buffer;
            line.clear();
        }
        loop {
            let end = self.read_piece(&mut line)?;
            if line.len() > self.limit_bytes {
                self.skipping = end == End::Buffer;
                return Err(self.too_long());
            }
            match end {
                End::Buffer => {}
                End::Stream if line.is_empty() => return Ok(None),
                End::Line | End::Stream => break,
            }
        }
        let line = decode(line);
        if !self.keeps_nul {
            check_no_nul(&line)?;
        }
        Ok(Some(line))
    }

    /// Appends what the reader has of the present line.
    fn read_piece(&mut self, line: &mut Vec<u8>) -> Result<End> {
        let buffer = self.reader.fill_buf().map_err(unreadable)?;
        if buffer.is_empty() {
            return Ok(End::Stream);
        }
        let start = usize::from(self.after_return && buffer[0] == b'\n');
        let len = buffer[start..].iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count();
        line.extend(&buffer[start..start + len]);
        let ending = buffer.get(start + len).copied();
        self.after_return = ending == Some(b'\r');
        self.reader.consume(start + len + usize::from(ending.is_some()));
        Ok(if ending.is_some() { End::Line } else { End::Buffer })
    }

    fn too_long(&self) -> Error {
        error!(Request, "it is over the limit of {} MiB", self.limit_bytes >> 20).with_hint("shorten it")
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        self.read_line().transpose()
    }
}

pub fn open(path: &Path) -> Result<File> {
    ensure!(!path.is_dir(), error!(Io, "{} is a folder", path.display()).with_hint("give a file"));
    File::open(path).map_err(|cause| Error::io("open", path, cause).with_hint("check the path"))
}

pub fn check_no_nul(text: &str) -> Result<()> {
    ensure!(
        !text.contains('\0'),
        error!(Request, "it holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark")
            .with_hint("save it as UTF-8")
    );
    Ok(())
}

fn decode(line: Vec<u8>) -> String {
    String::from_utf8(line).unwrap_or_else(|other| WINDOWS_1252.decode_without_bom_handling(other.as_bytes()).0.into())
}

fn unreadable(cause: io::Error) -> Error {
    error!(Io, "{cause}")
}

#[cfg(test)]
mod tests {
    use super::Lines;
    use std::io::Read;

    /// Gives a few bytes at a time, as a pipe may.
    struct Trickle<'a>(&'a [u8], usize);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let len = buffer.len().min(self.1);
            self.0.read(&mut buffer[..len])
        }
    }

    fn read(bytes: &[u8], at_once: usize) -> Vec<String> {
        Lines::new(Trickle(bytes, at_once), 8).map(|line| line.unwrap_or_else(|_| "refused".into())).collect()
    }

    #[test]
    fn every_encoding_and_line_ending_gives_the_same_lines_however_the_bytes_arrive() {
        let text = "café\r\n\r\n€\rb\nfar too long a line\r\nlast";
        let marked = format!("\u{feff}{text}");
        let forms = [
            text.as_bytes().to_vec(),
            marked.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            encoding_rs::WINDOWS_1252.encode(text).0.into_owned(),
        ];
        for form in forms {
            for at_once in [1, 2, 3, 5, 999] {
                assert_eq!(read(&form, at_once), ["café", "", "€", "b", "refused", "last"], "{form:?} by {at_once}");
            }
        }
    }

    #[test]
    fn a_stream_shorter_than_a_byte_order_mark_is_read() {
        assert_eq!(read(b"a", 9), ["a"]);
        assert_eq!(read(b"a\n", 9), ["a"]);
        assert_eq!(read(b"\xff\xfe", 9), [""; 0]);
        assert_eq!(read(b"", 9), [""; 0]);
    }
}
