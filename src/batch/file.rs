//! A file of prompts: telling its format, and reading it as rows, as often as need be. Text, CSV and JSON Lines are
//! streamed; a JSON array and a workbook are read whole.

use super::row::{Fields, Row};
use super::{Reading, table};
use crate::cli::input;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::lines::Lines;
use crate::platform;
use serde_json::Value;
use serde_json::value::RawValue;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

pub const WHOLE_FILE_LIMIT_BYTES: usize = 256 << 20;
const MOST_COLUMNS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Csv,
    Tsv,
    Xlsx,
    Jsonl,
    Json,
}

/// Each row's line, and its fields or what is wrong with it. An outer error ends the file.
pub type Records<'a> = Box<dyn Iterator<Item = Result<(usize, Result<Fields>)>> + 'a>;
pub type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

pub struct Source {
    name: PathBuf,
    file: File,
    format: Format,
    reading: Reading,
}

/// Reads a file from a position of its own, so that one reading never moves another.
struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        platform::read_at(self.file, buffer, self.position).inspect(|&len| self.position += len as u64)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(SeekFrom::Start(self.position))?;
        self.file.seek(to).inspect(|&position| self.position = position)
    }
}

pub struct Survey {
    pub rows: usize,
    /// The names of all carried fields.
    pub columns: Vec<String>,
}

impl Source {
    pub fn open(path: &Path, reading: &Reading) -> Result<Self> {
        reading.validate()?;
        let file = match File::open(path) {
            Ok(file) if path != Path::new("-") && path.is_file() => file,
            // A pipe can be read only once.
            _ => {
                let mut input = input::open(path)?;
                tempfile::tempfile()
                    .and_then(|mut copy| io::copy(&mut input, &mut copy).map(|_| copy))
                    .map_err(|cause| Error::io("read", path, cause))?
            }
        };
        let mut source = Self { name: path.into(), file, format: Format::Text, reading: reading.clone() };
        source.format = reading.format.map_or_else(|| source.detect(), Ok)?;
        let for_text = reading.comments || reading.conversation;
        ensure!(
            !for_text || source.format == Format::Text,
            error!(Setting, "--comments and --conversation are for text files").with_hint(phrase![
                "leave them out, or add ",
                Setting::Format,
                " text"
            ])
        );
        Ok(source)
    }

    fn start(&self) -> Cursor<'_> {
        Cursor { file: &self.file, position: 0 }
    }

    fn detect(&self) -> Result<Format> {
        let mut magic = [0; 4];
        if self.start().read_exact(&mut magic).is_ok() && magic == *b"PK\x03\x04" {
            return Ok(Format::Xlsx);
        }
        let opening: Vec<String> = Lines::new(self.start().take(1 << 20), 1 << 20)
            .flatten()
            .filter(|line| !line.trim().is_empty())
            .take(3)
            .collect();
        let is_json = |line: &String| serde_json::from_str::<Value>(line).is_ok_and(|value| value.is_object());
        let first = opening.first().map_or("", |line| line.trim());
        let is_one_of_several = opening.len() > 1 && serde_json::from_str::<Value>(first).is_ok();
        let is_array = !is_one_of_several
            && first
                .strip_prefix('[')
                .is_some_and(|rest| rest.trim().is_empty() || rest.trim().starts_with(['{', '"']));
        Ok(match self.name.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "txt" | "md" => Format::Text,
            "csv" => Format::Csv,
            "tsv" | "tab" => Format::Tsv,
            "xlsx" | "xlsm" => Format::Xlsx,
            "xls" | "ods" => {
                return Err(error!(Request, "{} is a workbook that isn't supported", self.name.display())
                    .with_hint("save it as xlsx or CSV"));
            }
            _ if is_array => Format::Json,
            "jsonl" | "ndjson" => Format::Jsonl,
            _ if opening.iter().any(is_json) => Format::Jsonl,
            "json" => Format::Json,
            _ if self.reading.column.is_some()
                || self.reading.template.is_some()
                || table::is_header(first, &self.reading) =>
            {
                Format::Csv
            }
            _ => Format::Text,
        })
    }

    pub fn hash(&self) -> Result<blake3::Hash> {
        Ok(blake3::Hasher::new()
            .update_reader(self.start())
            .map_err(|cause| Error::io("read", &self.name, cause))?
            .finalize())
    }

    pub fn rows(&self) -> Result<Rows<'_>> {
        let in_file = |cause: Error| cause.within(format_args!("{}: ", self.name.display()));
        let records = records(self.start(), self.format, &self.reading).map_err(in_file)?;
        Ok(Box::new(records.zip(1..).map(move |(record, number)| {
            record.map(|(line, fields)| self.reading.row(line, number, fields)).map_err(in_file)
        })))
    }

    /// Reads the file through once, which finds what is wrong with it as a whole before any model is loaded.
    pub fn survey(&self) -> Result<Survey> {
        let mut survey = Survey { rows: 0, columns: Vec::new() };
        for row in self.rows()? {
            survey.rows += 1;
            for name in row?.carried.keys() {
                if !survey.columns.contains(name) {
                    ensure!(
                        survey.columns.len() < MOST_COLUMNS,
                        error!(Request, "{} has over {MOST_COLUMNS} columns", self.name.display())
                            .with_hint("remove some")
                    );
                    survey.columns.push(name.clone());
                }
            }
        }
        ensure!(
            survey.rows > 0,
            error!(Request, "{} has no prompts", self.name.display()).with_hint("put at least one in it")
        );
        Ok(survey)
    }
}

fn records<'a>(reader: impl Read + Seek + 'a, format: Format, reading: &'a Reading) -> Result<Records<'a>> {
    let field = |name: &str, value: Value| Fields::from_iter([(name.into(), value)]);
    Ok(match format {
        Format::Csv | Format::Tsv => super::delimited::delimited(reader, format == Format::Tsv, reading)?,
        Format::Xlsx => super::workbook::workbook(reader, reading)?,
        Format::Json => array(&Lines::new(reader, WHOLE_FILE_LIMIT_BYTES).joined()?)?,
        Format::Jsonl => Box::new(
            lines(reader, false)?.map(|line| line.map(|(number, text)| (number, text.and_then(|text| object(&text))))),
        ),
        Format::Text if reading.conversation => {
            let turns = lines(reader, reading.comments)?
                .map(|line| line.and_then(|(number, text)| text.map_err(|cause| super::row::at_line(number, &cause))));
            let turns = turns.collect::<Result<Vec<_>>>()?;
            Box::new((!turns.is_empty()).then(|| Ok((1, Ok(field("turns", turns.into()))))).into_iter())
        }
        Format::Text => Box::new(
            lines(reader, reading.comments)?
                .map(move |line| line.map(|(number, text)| (number, text.map(|text| field("prompt", text.into()))))),
        ),
    })
}

/// The lines that aren't blank, numbered.
fn lines<'a>(
    reader: impl Read + 'a,
    comments: bool,
) -> Result<impl Iterator<Item = Result<(usize, Result<String>)>> + 'a> {
    let wanted = move |(line, _): &(Result<String>, usize)| {
        !line.as_ref().is_ok_and(|line| line.trim().is_empty() || (comments && line.trim_start().starts_with('#')))
    };
    Ok(Lines::new(reader, crate::Message::LIMIT_BYTES).zip(1..).filter(wanted).map(|(line, number)| match line {
        Err(cause) if cause.kind() == ErrorKind::Io => Err(cause),
        line => Ok((number, line)),
    }))
}

fn object(text: &str) -> Result<Fields> {
    ensure!(
        text.len() <= crate::Message::LIMIT_BYTES,
        error!(Request, "it is over the limit of 8 MiB").with_hint("shorten it")
    );
    match serde_json::from_str(text) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(Value::String(prompt)) => Ok(Fields::from_iter([("prompt".into(), prompt.into())])),
        Ok(other) => Err(error!(Request, "{} isn't a row", crate::cli::terminal::excerpt(&other.to_string(), 40))
            .with_hint("give an object with `prompt`, `messages` or `turns`")),
        Err(cause) => Err(error!(Request, "it isn't valid JSON, at column {}", cause.column()).with_hint("fix it")),
    }
}

fn array(text: &str) -> Result<Records<'static>> {
    let whole = |text| serde_json::from_str::<&RawValue>(text).map(|one| vec![one]);
    let items = if text.trim_start().starts_with('[') { serde_json::from_str(text) } else { whole(text) };
    let items: Vec<&RawValue> =
        items.map_err(|cause| error!(Request, "it isn't valid JSON ({cause})").with_hint("fix it"))?;
    let (mut line, mut counted_to) = (1, 0);
    let record = |item: &RawValue| {
        let start = item.get().as_ptr() as usize - text.as_ptr() as usize;
        line += text[std::mem::replace(&mut counted_to, start)..start].matches('\n').count();
        Ok((line, object(item.get())))
    };
    Ok(Box::new(items.into_iter().map(record).collect::<Vec<_>>().into_iter()))
}

/// Reads bytes in each format that has parsing of ours, and with their first line as a template.
#[cfg(fuzzing)]
pub fn parse_every_way(bytes: &[u8]) {
    let template = Some(String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().into());
    for reading in [Reading::default(), Reading { template, conversation: true, ..Reading::default() }] {
        for format in [Format::Text, Format::Csv, Format::Tsv, Format::Jsonl, Format::Json] {
            let records = records(std::io::Cursor::new(bytes), format, &reading).into_iter().flatten();
            records.map_while(Result::ok).for_each(|(line, fields)| drop(reading.row(line, 1, fields)));
        }
    }
}
