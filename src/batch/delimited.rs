//! CSV and TSV, with any usual delimiter and with quotes as people type them.

use super::reading::{Format, Reading};
use super::records::{Records, at_line};
use super::table::{self, Cells, HEADER_ROWS};
use crate::lines::Lines;
use crate::{Error, Message, Result};
use std::io::{self, Read, Seek};

pub const DELIMITERS: [u8; 4] = *b",;\t|";
/// A last line that we add. If it ends up inside a cell, a quote was left open.
const END: &str = "\u{fdd0}end";

pub fn read<'a>(mut reader: impl Read + Seek + 'a, format: Format, reading: &Reading) -> Result<Records<'a>> {
    let named = (format == Format::Tsv).then_some(b'\t');
    let mut best = Fit::default();
    let mut chosen = DELIMITERS[0];
    // Ties go to the delimiter that the format names.
    for delimiter in named.into_iter().chain(DELIMITERS) {
        let fit = Fit::of(rows(&mut reader, delimiter), reading);
        if fit > best {
            best = fit;
            chosen = delimiter;
        }
        reader.rewind().map_err(|cause| error!(Io, "{cause}"))?;
    }
    table::under_header(rows(reader, chosen), reading)
}

/// The right delimiter gives a header that has the prompt's columns, and the widest one.
#[derive(Default, PartialEq, PartialOrd)]
struct Fit {
    has_header: bool,
    width: usize,
}

impl Fit {
    fn of(rows: impl Iterator<Item = Result<Cells>>, reading: &Reading) -> Self {
        let top: Vec<Cells> = rows.map_while(Result::ok).filter(|row| row.width() > 0).take(HEADER_ROWS).collect();
        match table::find_header(&top, reading) {
            Ok(index) => Self { has_header: true, width: top[index].width() },
            Err(_) => Self { has_header: false, width: top.first().map_or(0, Cells::width) },
        }
    }
}

fn rows<'a>(reader: impl Read + 'a, delimiter: u8) -> impl Iterator<Item = Result<Cells>> + 'a {
    let mut quoting = Quoting { delimiter: delimiter.into(), in_quotes: false };
    let lines = Lines::new(reader, Message::LIMIT_BYTES).keeping_nul().map(move |line| quoting.made_strict(&line?));
    let feed = Feed { lines: Box::new(lines.chain([Ok(END.into())])), line: io::Cursor::default(), row_bytes: 0 };
    let mut csv = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(feed);
    std::iter::from_fn(move || next_row(&mut csv).transpose())
}

fn next_row(csv: &mut csv::Reader<Feed>) -> Result<Option<Cells>> {
    let next_line = csv.position().line() as usize;
    csv.get_mut().row_bytes = 0;
    let mut record = csv::StringRecord::new();
    let found = csv.read_record(&mut record).map_err(|cause| at_line(next_line, ours(&cause)))?;
    let text = record.as_slice();
    if !found || text == END {
        return Ok(None);
    }
    // The reader passes over blank lines, so a row's line is counted back from its end.
    let line = (csv.position().line() as usize).saturating_sub(1 + text.matches('\n').count());
    ensure!(
        !text.strip_suffix('\n').is_some_and(|text| text.ends_with(END)),
        error!(Request, "line {} opens a quote that is never closed", line + 1).with_hint("close it, or double it")
    );
    Ok(Some(Cells { line, texts: record.iter().map(Into::into).collect() }))
}

/// The feed's errors come back wrapped in the reader's.
fn ours(cause: &csv::Error) -> Error {
    if let csv::ErrorKind::Io(wrapper) = cause.kind()
        && let Some(own) = wrapper.get_ref().and_then(|inner| inner.downcast_ref::<Error>())
    {
        return own.clone();
    }
    error!(Request, "{cause}")
}

/// Makes lines strict CSV, since the reader would quietly drop stray quotes and merge rows.
struct Quoting {
    delimiter: char,
    /// Whether a cell goes on from the last line.
    in_quotes: bool,
}

impl Quoting {
    /// Spaces after a delimiter go.
    fn made_strict(&mut self, mut rest: &str) -> Result<String> {
        let mut out = String::new();
        loop {
            rest = self.copy_cell(rest, &mut out)?;
            let Some(next) = rest.strip_prefix(self.delimiter) else { return Ok(out) };
            out.push(self.delimiter);
            rest = next.trim_start_matches(' ');
        }
    }

    /// Copies the cell that `text` begins with, and returns what follows it. A cell that only starts with a
    /// quotation keeps it.
    fn copy_cell<'a>(&mut self, text: &'a str, out: &mut String) -> Result<&'a str> {
        let (plain, after_plain) = text.split_at(text.find(self.delimiter).unwrap_or(text.len()));
        let is_continued = self.in_quotes;
        if !is_continued && !text.starts_with('"') {
            *out += plain;
            return Ok(after_plain);
        }
        let closed_at = after_closing_quote(text, if is_continued { 0 } else { 1 });
        self.in_quotes = closed_at.is_none();
        let (quoted, after) = text.split_at(closed_at.unwrap_or(text.len()));
        let after = after.trim_start_matches(' ');
        if after.is_empty() || after.starts_with(self.delimiter) {
            *out += quoted;
            return Ok(after);
        }
        ensure!(
            !is_continued,
            error!(Request, "a quote opens here and isn't closed at the end of a cell")
                .with_hint("close it, or double it")
        );
        *out += &format!("\"{}\"", plain.replace('"', "\"\""));
        Ok(after_plain)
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
    /// How much the present row has taken.
    row_bytes: usize,
}

impl Read for Feed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() as usize == self.line.get_ref().len() {
            let Some(line) = self.lines.next() else { return Ok(0) };
            self.line = io::Cursor::new(line.map_err(io::Error::other)? + "\n");
            self.row_bytes += self.line.get_ref().len();
            if self.row_bytes > Message::LIMIT_BYTES {
                let cause =
                    error!(Request, "the row is over the limit of 8 MiB").with_hint("shorten it, or close its quote");
                return Err(io::Error::other(cause));
            }
        }
        self.line.read(buffer)
    }
}
