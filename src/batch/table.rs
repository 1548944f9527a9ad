//! Tables as people save them: with any usual delimiter, a title above the header, and empty rows and columns.

use super::Reading;
use super::row::{Fields, at_line};
use super::source::{Records, WHOLE_FILE_LIMIT_BYTES};
use crate::error::{Error, Result, Setting};
use crate::lines::Lines;
use calamine::{Data, Reader, Xlsx};
use std::cell::Cell;
use std::io::{self, Read, Seek};
use std::rc::Rc;

/// How many rows from the top the header may be.
const HEADER_ROWS: usize = 30;
const DELIMITERS: [u8; 4] = *b",;\t|";
/// A last line that we add. If it ends up inside a cell, a quote was left open.
const END: &str = "\u{fdd0}end";

/// A row's line and its cells.
type Cells = (usize, Vec<String>);

/// Whether a line by itself looks like a header of several columns.
pub fn is_header(line: &str, reading: &Reading) -> bool {
    DELIMITERS.iter().any(|&delimiter| {
        let names: Vec<&str> = line.split(char::from(delimiter)).map(|name| name.trim().trim_matches('"')).collect();
        names.len() > 1
            && names.iter().all(|name| name.split(' ').count() <= 3 && !name.contains(['?', '.']))
            && reading.prompt_fields(&names).is_ok()
    })
}

/// The header's index among the first rows. Only narrower rows, which are titles, may stand above it, so a cell
/// that happens to say `text` makes no header of a row of data.
fn find_header(rows: &[Cells], reading: &Reading) -> Result<usize> {
    let fit = |(_, cells): &Cells| {
        reading
            .prompt_fields(&cells.iter().map(String::as_str).filter(|name| !name.trim().is_empty()).collect::<Vec<_>>())
            .map(drop)
    };
    let under_titles = |index: usize| rows[..index].iter().all(|above| width(above) < width(&rows[index]).max(2));
    let fitting = || (0..rows.len()).filter(|&index| fit(&rows[index]).is_ok() && under_titles(index));
    // A title such as "Questions" fits too. A wider row beats it if the next row is wide as well.
    let heads_a_table =
        |&index: &usize| width(&rows[index]) > 1 && rows.get(index + 1).is_some_and(|next| width(next) > 1);
    if let Some(index) = fitting().find(heads_a_table).or_else(|| fitting().next()) {
        return Ok(index);
    }
    let likeliest = rows
        .iter()
        .rev()
        .max_by_key(|row| width(row))
        .ok_or_else(|| error!(Request, "it has no rows").with_hint("put a header and prompts in it"))?;
    fit(likeliest).map(|()| 0)
}

fn width((_, cells): &Cells) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn under_header<'a>(rows: impl Iterator<Item = Result<Cells>> + 'a, reading: &Reading) -> Result<Records<'a>> {
    let mut rows = rows.filter(|row| !row.as_ref().is_ok_and(|row| width(row) == 0));
    let mut top = rows.by_ref().take(HEADER_ROWS).collect::<Result<Vec<_>>>()?;
    let titles = find_header(&top, reading)?;
    let (header_line, header) = top.drain(..=titles).next_back().expect("the header is among them");
    if titles > 0 {
        // The file is read more than once.
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| {
            crate::cli::terminal::note(format_args!("the header is on line {header_line}; what is above it is skipped"))
        });
    }
    let names: Vec<String> = header.iter().map(|name| name.trim().to_owned()).collect();
    if let Some(twice) =
        names.iter().enumerate().find(|(index, name)| !name.is_empty() && names[..*index].contains(name))
    {
        return Err(error!(Request, "line {header_line} has two columns named `{}`", twice.1).with_hint("rename one"));
    }
    let fields = move |cells: Vec<String>| {
        let spilt = cells.iter().skip(names.len()).any(|cell| !cell.trim().is_empty());
        ensure!(
            !spilt,
            error!(Request, "it has {} cells under a header of {}", cells.len(), names.len())
                .with_hint("put quotes around text that holds the delimiter")
        );
        let name = |(index, name): (usize, &String)| {
            if name.is_empty() { format!("column {}", index + 1) } else { name.clone() }
        };
        let padded = cells.into_iter().chain(std::iter::repeat(String::new()));
        let named = names
            .iter()
            .enumerate()
            .zip(padded)
            .filter(|((_, name), cell)| !name.is_empty() || !cell.trim().is_empty());
        Ok(named.map(|(column, cell)| (name(column), cell.into())).collect::<Fields>())
    };
    Ok(Box::new(top.into_iter().map(Ok).chain(rows).map(move |row| row.map(|(line, cells)| (line, fields(cells))))))
}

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

pub fn workbook(reader: impl Read + Seek, reading: &Reading) -> Result<Records<'static>> {
    let mut book = Xlsx::new(io::BufReader::new(reader)).map_err(damaged)?;
    let names = book.sheet_names();
    if let Some(wanted) = &reading.sheet {
        let name = names.iter().find(|name| name.eq_ignore_ascii_case(wanted));
        let name = name.ok_or_else(|| {
            error!(Request, "there is no sheet `{wanted}`").with_hint(format!("choose among: {}", names.join(", ")))
        })?;
        return under_header(sheet(&mut book, name)?.into_iter().map(Ok), reading);
    }
    let (mut found, mut first_failure) = (Vec::new(), None);
    for name in &names {
        match under_header(sheet(&mut book, name)?.into_iter().map(Ok), reading) {
            Ok(records) => found.push((name, records)),
            Err(cause) => first_failure = first_failure.or(Some(cause)),
        }
    }
    ensure!(
        found.len() < 2,
        error!(Request, "the sheets `{}` and `{}` both have prompts", found[0].0, found[1].0)
            .with_hint(phrase!["choose with ", Setting::Sheet])
    );
    found
        .pop()
        .map(|(_, records)| records)
        .ok_or_else(|| first_failure.unwrap_or_else(|| error!(Request, "it has no sheets").with_hint("add one")))
}

/// Reads cell by cell, since one stray cell far away would make a dense sheet enormous.
fn sheet(book: &mut Xlsx<impl Read + Seek>, name: &str) -> Result<Vec<Cells>> {
    let (mut cells, mut rows, mut bytes) =
        (book.worksheet_cells_reader(name).map_err(damaged)?, Vec::<Cells>::new(), 0);
    while let Some(cell) = cells.next_cell().map_err(damaged)? {
        let (line, column) = (cell.get_position().0 as usize + 1, cell.get_position().1 as usize);
        let text = match Data::from(cell.get_value().clone()) {
            Data::Empty => continue,
            Data::DateTime(time) if time.is_datetime() => match time.to_ymd_hms_milli() {
                (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
                (year, month, day, hour, minute, second, _) => {
                    format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                }
            },
            other => other.to_string().replace("\r\n", "\n"),
        };
        if rows.last().is_none_or(|(last, _)| *last != line) {
            rows.push((line, Vec::new()));
        }
        let row = &mut rows.last_mut().expect("a row was just added").1;
        bytes += text.len() + (column + 1).saturating_sub(row.len()) * size_of::<String>();
        ensure!(
            bytes <= WHOLE_FILE_LIMIT_BYTES,
            error!(Request, "the sheet `{name}` is over the limit of 256 MiB").with_hint("save it as CSV")
        );
        row.resize(row.len().max(column + 1), String::new());
        row[column] = text;
    }
    // A sheet has no delimiter to spill over, so a cell beside the table is just one more column.
    let widest = rows.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
    rows.iter_mut().take(HEADER_ROWS).for_each(|(_, cells)| cells.resize(widest, String::new()));
    Ok(rows)
}

fn damaged(cause: calamine::XlsxError) -> Error {
    error!(Request, "it isn't a readable xlsx workbook ({cause})").with_hint("save it again, or as CSV")
}
