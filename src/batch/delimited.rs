//! CSV and TSV.

use super::Reading;
use super::file::Records;
use super::row::at_line;
use super::table::{Cells, DELIMITERS, HEADER_ROWS, find_header, under_header, width};
use crate::error::Result;
use crate::lines::Lines;
use std::cell::Cell;
use std::io::{self, Read, Seek};
use std::rc::Rc;

/// A last line that we add. If it ends up inside a cell, a quote was left open.
const END: &str = "\u{fdd0}end";

pub fn delimited<'a>(mut reader: impl Read + Seek + 'a, tabs: bool, reading: &Reading) -> Result<Records<'a>> {
    let rewind = |reader: &mut dyn Seek| reader.rewind().map_err(|cause| error!(Io, "{cause}"));
    // The right delimiter gives a header that fits, and the widest one. Ties go to the one that the format names.
    let mut best = ((false, 0), b',');
    for delimiter in tabs.then_some(b'\t').into_iter().chain(DELIMITERS) {
        let top: Vec<Cells> = split(&mut reader, delimiter)?
            .map_while(Result::ok)
            .filter(|row| width(row) > 0)
            .take(HEADER_ROWS)
            .collect();
        let score = find_header(&top, reading)
            .map_or_else(|_| (false, top.first().map_or(0, width)), |index| (true, width(&top[index])));
        best = if score > best.0 { (score, delimiter) } else { best };
        rewind(&mut reader)?;
    }
    under_header(split(reader, best.1)?, reading)
}

fn split<'a>(reader: impl Read + 'a, delimiter: u8) -> Result<impl Iterator<Item = Result<Cells>> + 'a> {
    let (row_bytes, mut quoted) = (Rc::new(Cell::new(0)), false);
    let lines = Box::new(
        Lines::new(reader, crate::Message::LIMIT_BYTES)
            .map(move |line| made_strict(&line?, delimiter.into(), &mut quoted))
            .chain([Ok(END.into())]),
    );
    let feed = Feed { lines, line: io::Cursor::default(), row_bytes: row_bytes.clone() };
    let mut csv = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(feed);
    Ok(std::iter::from_fn(move || {
        let (mut record, next_line) = (csv::StringRecord::new(), csv.position().line() as usize);
        row_bytes.set(0);
        match csv.read_record(&mut record) {
            Ok(false) => None,
            Ok(true) if record.as_slice() == END => None,
            Ok(true) => {
                let line = (csv.position().line() as usize).saturating_sub(1 + record.as_slice().matches('\n').count());
                let open = record.as_slice().strip_suffix('\n').is_some_and(|text| text.ends_with(END));
                Some(if open {
                    Err(error!(Request, "line {} opens a quote that is never closed", line + 1)
                        .with_hint("close it, or double it"))
                } else {
                    Ok((line, record.iter().map(Into::into).collect()))
                })
            }
            Err(cause) => Some(Err(at_line(next_line, &error!(Request, "{cause}")))),
        }
    }))
}

/// Makes a line strict CSV, since the reader would quietly drop stray quotes and merge rows. Spaces after a delimiter
/// go, and a cell that only starts with a quotation keeps it. `quoted` says whether a cell goes on from the last line.
fn made_strict(mut rest: &str, delimiter: char, quoted: &mut bool) -> Result<String> {
    let mut out = String::new();
    loop {
        let plain_len = rest.find(delimiter).unwrap_or(rest.len());
        if *quoted || rest.starts_with('"') {
            let Some(end) = after_closing_quote(rest, usize::from(!*quoted)) else {
                *quoted = true;
                return Ok(out + rest);
            };
            let (after, continued) = (rest[end..].trim_start_matches(' '), std::mem::take(quoted));
            if after.is_empty() || after.starts_with(delimiter) {
                (out, rest) = (out + &rest[..end], after);
            } else {
                ensure!(
                    !continued,
                    error!(Request, "a quote opens here and isn't closed at the end of a cell")
                        .with_hint("close it, or double it")
                );
                (out, rest) = (out + &format!("\"{}\"", rest[..plain_len].replace('"', "\"\"")), &rest[plain_len..]);
            }
        } else {
            (out, rest) = (out + &rest[..plain_len], &rest[plain_len..]);
        }
        let Some(next) = rest.strip_prefix(delimiter) else { return Ok(out) };
        out.push(delimiter);
        rest = next.trim_start_matches(' ');
    }
}

fn after_closing_quote(text: &str, mut from: usize) -> Option<usize> {
    loop {
        from += text[from..].find('"')? + 1;
        if !text[from..].starts_with('"') {
            return Some(from);
        }
        from += 1;
    }
}

/// Decoded lines for the CSV reader, which would otherwise take in a row of any size.
struct Feed<'a> {
    lines: Box<dyn Iterator<Item = Result<String>> + 'a>,
    line: io::Cursor<String>,
    row_bytes: Rc<Cell<usize>>,
}

impl Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() as usize == self.line.get_ref().len() {
            let Some(line) = self.lines.next() else { return Ok(0) };
            self.line = io::Cursor::new(line.map_err(io::Error::other)? + "\n");
            self.row_bytes.set(self.row_bytes.get() + self.line.get_ref().len());
            if self.row_bytes.get() > crate::Message::LIMIT_BYTES {
                return Err(io::Error::other("the row is over the limit of 8 MiB; shorten it, or close its quote"));
            }
        }
        self.line.read(buffer)
    }
}
