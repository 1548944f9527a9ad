//! Writes records as JSON Lines or CSV, a whole row at a time, and finds where an interrupted output left off.
//!
//! Progress is read from the output itself. A hidden file beside it says which input and settings it came from.

use super::file::Rows;
use super::pump::Totals;
use super::row::{Fields, Row, as_text};
use crate::Reply;

use crate::error::{Error, Result, Setting};
use crate::{files, platform};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, Write};

use std::path::{Path, PathBuf};

/// The columns after the id and the carried ones. The last tells a whole record from a cut one.
const COLUMNS: [&str; 13] = [
    "turn",
    "prompt",
    "text",
    "reasoning",
    "finish_reason",
    "seed",
    "logits_hash",
    "prompt_tokens",
    "cached_tokens",
    "total_ms",
    "line",
    "message",
    "type",
];
const OTHER_FIELDS: [&str; 9] = [
    "id",
    "token_ids",
    "disk_tokens",
    "drafted_tokens",
    "dropped_turns",
    "approximate",
    "first_token_ms",
    "prompt_token_ids",
    "top_logprobs",
];

pub struct Output {
    out: Box<dyn Write>,
    /// For CSV, the delimiter and the columns.
    table: Option<(u8, Vec<String>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Identity {
    input: String,
    setup: String,
    /// The date that templates were given, which a later day must go on with.
    pub date: Option<String>,
}

impl Identity {
    pub fn new(input: blake3::Hash, setup: &str, date: Option<String>) -> Self {
        Self { input: input.to_string(), setup: blake3::hash(setup.as_bytes()).to_string(), date }
    }

    fn path(output: &Path) -> PathBuf {
        output.with_file_name(format!(".{}.resume", output.file_name().unwrap_or_default().to_string_lossy()))
    }
}

pub fn check_destination(path: &Path, input: &Path, may_exist: bool) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ensure!(
        !["xlsx", "xls"].contains(&ending.as_str()),
        error!(Setting, "workbooks can't be written").with_hint("name the output .csv or .jsonl")
    );
    ensure!(
        !platform::is_same_file(path, input),
        error!(Setting, "the output is the input").with_hint("choose another name")
    );
    ensure!(
        may_exist || !path.is_file(),
        error!(Request, "{} exists already", path.display()).with_hint(phrase![
            "add ",
            Setting::Resume,
            " to finish it, or ",
            Setting::Replace,
            " to overwrite it"
        ])
    );
    Ok(())
}

/// A carried field gives way to one of ours with the same name.
fn carried_name(name: &str) -> String {
    if COLUMNS.contains(&name) || OTHER_FIELDS.contains(&name) { format!("input_{name}") } else { name.into() }
}

fn table_for(path: &Path, carried: &[String]) -> Option<(u8, Vec<String>)> {
    let delimiter = [("csv", b','), ("tsv", b'\t')]
        .into_iter()
        .find(|(ending, _)| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending)))?
        .1;
    Some((
        delimiter,
        ["id".into()]
            .into_iter()
            .chain(carried.iter().map(|name| carried_name(name)))
            .chain(COLUMNS.map(Into::into))
            .collect(),
    ))
}

fn open_alone(path: &Path) -> Result<File> {
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
        .map_err(|cause| Error::io("write", path, cause))?;
    ensure!(
        !path.is_file() || platform::try_lock(&file),
        error!(Request, "another process is writing {}", path.display()).with_hint("wait for it")
    );
    Ok(file)
}

impl Output {
    pub fn standard() -> Self {
        Self { out: Box::new(io::stdout()), table: None }
    }

    pub fn create(path: &Path, identity: &Identity, carried: &[String]) -> Result<Self> {
        let file = open_alone(path)?;
        if path.is_file() {
            let note = serde_json::to_vec(identity).expect("it is plain data");
            file.set_len(0)
                .and_then(|()| files::write_whole(&Identity::path(path), &[&note]))
                .map_err(|cause| Error::io("write", path, cause))?;
        }
        let mut output = Self { out: Box::new(file), table: table_for(path, carried) };
        if let Some((delimiter, columns)) = &output.table {
            output.out.write_all(&csv_line(*delimiter, columns.iter().cloned())).map_err(Error::output)?;
        }
        Ok(output)
    }

    /// Passes over the rows that the output has whole, and cuts off whatever follows them.
    pub fn resume(
        path: &Path,
        identity: &mut Identity,
        carried: &[String],
        rows: &mut Rows,
        totals: &mut Totals,
    ) -> Result<Self> {
        if path.metadata().is_ok_and(|meta| meta.len() == 0) {
            return Self::create(path, identity, carried);
        }
        let advice = "or start over with --force";
        let earlier: Option<Identity> =
            std::fs::read(Identity::path(path)).ok().and_then(|note| serde_json::from_slice(&note).ok());
        let earlier = earlier.ok_or_else(|| {
            error!(Request, "nothing says what {} was made from", path.display())
                .with_hint(format!("choose another output, {advice}"))
        })?;
        ensure!(
            earlier.input == identity.input,
            error!(Request, "the input has changed since {} was begun", path.display())
                .with_hint(format!("restore it, {advice}"))
        );
        ensure!(
            earlier.setup == identity.setup,
            error!(Request, "the model or the settings have changed since {} was begun", path.display())
                .with_hint(format!("use the same, {advice}"))
        );
        *identity = earlier;

        let (mut file, table) = (open_alone(path)?, table_for(path, carried));
        let mut records = whole_records(&file, table.as_ref().map(|(delimiter, _)| *delimiter));
        let Some(mut end) = (if table.is_some() { records.next().map(|header| header.end) } else { Some(0) }) else {
            drop(records);
            drop(file);
            return Self::create(path, identity, carried);
        };
        while let Some(row) = rows.next().transpose()? {
            let found: Vec<Written> = records.by_ref().take(row.records()).collect();
            let id = if table.is_some() { guarded(as_text(&row.id)) } else { as_text(&row.id) };
            ensure!(
                found.iter().all(|record| record.id == id),
                error!(Request, "{} has been edited, and no longer follows the input", path.display())
                    .with_hint(format!("restore it, {advice}"))
            );
            if found.len() < row.records() {
                *rows = Box::new(std::iter::once(Ok(row)).chain(std::mem::replace(rows, Box::new(std::iter::empty()))));
                break;
            }
            end = found[found.len() - 1].end;
            totals.rows += 1;
            totals.failed += usize::from(found.iter().any(|record| record.failed));
        }
        ensure!(
            records.next().is_none(),
            error!(Request, "{} has more records than the input gives", path.display())
                .with_hint(format!("restore it, {advice}"))
        );
        drop(records);
        file.set_len(end)
            .and_then(|()| file.seek(io::SeekFrom::End(0)))
            .map_err(|cause| Error::io("write", path, cause))?;
        Ok(Self { out: Box::new(file), table })
    }

    pub fn write(&mut self, row: &Row, records: &[Result<Reply>]) -> Result<()> {
        let mut bytes = Vec::new();
        for (index, outcome) in records.iter().enumerate() {
            let mut record = Fields::from_iter([("type".into(), Value::Null), ("id".into(), row.id.clone())]);
            let ask = row.ask.as_ref().ok();
            record.extend(ask.filter(|ask| ask.numbered).map(|_| ("turn".into(), (index + 1).into())));
            let body = outcome.as_ref().map_or_else(
                |cause| json!({ "type": "error", "line": row.line, "message": cause.clone().worded(crate::cli::wording::flag).to_string() }),
                |reply| json!(reply),
            );
            record.extend(body.as_object().cloned().unwrap_or_default());
            record.extend(row.carried.iter().map(|(name, value)| (carried_name(name), value.clone())));
            match &self.table {
                None => bytes.extend(format!("{}\n", Value::Object(record)).bytes()),
                Some((delimiter, columns)) => {
                    let question =
                        ask.and_then(|ask| ask.turns.get(index).or(ask.messages.last().map(|last| &last.content)));
                    record.extend([("prompt".into(), json!(question)), ("line".into(), row.line.into())]);
                    bytes.extend(csv_line(
                        *delimiter,
                        columns.iter().map(|name| record.get(name).map(as_text).unwrap_or_default()),
                    ));
                }
            }
        }
        self.out.write_all(&bytes).and_then(|()| self.out.flush()).map_err(Error::output)
    }
}

/// A cell that a spreadsheet would run as a formula gets an apostrophe before it.
fn guarded(cell: String) -> String {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula =
        cell.starts_with(['\t', '\r']) || (cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number);
    if is_formula { format!("'{cell}") } else { cell }
}

fn csv_line(delimiter: u8, cells: impl Iterator<Item = String>) -> Vec<u8> {
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(cells.map(guarded)).expect("writing to memory can't fail");
    writer.into_inner().expect("writing to memory can't fail")
}

struct Written {
    /// Where the record ends in the file.
    end: u64,
    id: String,
    failed: bool,
}

/// The records up to the first that is cut short.
fn whole_records(file: &File, delimiter: Option<u8>) -> Box<dyn Iterator<Item = Written> + '_> {
    let ends_line = move |end: u64| {
        let mut last = [0];
        platform::read_exact_at(file, &mut last, end - 1).is_ok() && last == *b"\n"
    };
    let Some(delimiter) = delimiter else {
        return Box::new(
            BufReader::new(file)
                .split(b'\n')
                .scan(0, move |end, line| {
                    let line = line.ok()?;
                    *end += line.len() as u64 + 1;
                    let record: Value = serde_json::from_slice(&line).ok().filter(|_| ends_line(*end))?;
                    Some(Written { end: *end, id: as_text(&record["id"]), failed: record["type"] == "error" })
                })
                .fuse(),
        );
    };
    let mut csv = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).from_reader(file);
    Box::new(
        std::iter::from_fn(move || {
            let mut record = csv::ByteRecord::new();
            let end =
                csv.read_byte_record(&mut record).ok()?.then(|| csv.position().byte()).filter(|&end| ends_line(end))?;
            Some(Written {
                end,
                id: String::from_utf8_lossy(record.get(0)?).into(),
                failed: record.iter().next_back() == Some(b"error"),
            })
        })
        .fuse(),
    )
}
