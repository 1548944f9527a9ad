//! Finds where an interrupted output left off.
//!
//! Progress is read from the output itself. A hidden file beside it says which input and settings it came from.

use super::file::{PromptFile, Rows};
use super::layout::{Layout, Table, unguarded};
use super::marking::{Expectation, Score};
use super::reading::Reading;
use super::records::as_text;
use crate::{Error, Preset, Result, Runtime, Setting, Settings, files, platform};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::iter::Peekable;
use std::path::{Path, PathBuf};

/// What an output was made from.
#[derive(Serialize, Deserialize)]
pub struct Origin {
    input: String,
    setup: String,
    /// The date that templates were given, which a later day must go on with.
    pub date: Option<String>,
}

/// The rows that an output has whole.
#[derive(Default)]
pub struct Done {
    pub rows: usize,
    pub failed: usize,
    pub score: Score,
    /// Where the last of them ends.
    pub end: u64,
}

impl Origin {
    pub fn new(file: &PromptFile, runtime: &Runtime, preset: &Preset) -> Result<Self> {
        let Preset { system, settings, .. } = preset;
        // A run of the first rows may be resumed with more.
        let reading = Reading { limit: None, ..file.reading.clone() };
        let setup = format!("{reading:?} {system:?} {settings:?} {} {}", runtime.fingerprint(), runtime.context());
        Ok(Self {
            input: file.hash()?.to_string(),
            setup: blake3::hash(setup.as_bytes()).to_string(),
            date: settings.clone().dated().date,
        })
    }

    pub fn note_beside(&self, output: &Path) -> io::Result<()> {
        files::write_whole(&note_path(output), &[&serde_json::to_vec(self)?])
    }

    /// What is noted beside `output`, which must be the same but for its date.
    pub fn earlier(&self, output: &Path) -> Result<Self> {
        let name = output.display();
        let note = std::fs::read(note_path(output)).unwrap_or_default();
        let Ok(earlier) = serde_json::from_slice::<Self>(&note) else {
            return Err(refusal(format!("nothing says what {name} was made from"), "choose another output"));
        };
        ensure!(
            earlier.input == self.input,
            refusal(format!("the input has changed since {name} was begun"), "restore it")
        );
        ensure!(
            earlier.setup == self.setup,
            refusal(format!("the model or the settings have changed since {name} was begun"), "use the same")
        );
        Ok(earlier)
    }
}

/// Passes over the rows that the output has whole. Gives nothing for a table that hasn't even its header.
pub fn skip_done(
    path: &Path,
    output: &File,
    layout: &Layout,
    rows: &mut Peekable<Rows>,
    settings: &Settings,
) -> Result<Option<Done>> {
    let name = path.display();
    let mut records = whole_records(output, layout);
    let mut done = Done::default();
    if layout.table.is_some() {
        let Some(header) = records.next() else { return Ok(None) };
        done.end = header.end;
    }
    while let Some(row) = rows.peek() {
        let row = row.as_ref().map_err(Error::clone)?;
        let found: Vec<Written> = records.by_ref().take(row.records()).collect();
        let id = layout.written_id(row);
        ensure!(
            found.iter().all(|record| record.id == id),
            refusal(format!("{name} has been edited, and no longer follows the input"), "restore it")
        );
        let Some(last) = found.get(row.records() - 1) else { break };
        done.end = last.end;
        done.rows += 1;
        done.failed += usize::from(found.iter().any(|record| record.failed));
        if let Some(expectation) = Expectation::of(row, settings) {
            done.score.count(expectation, &last.text, last.is_correct);
        }
        rows.next();
    }
    ensure!(
        records.next().is_none(),
        refusal(format!("{name} has more records than the input gives"), "restore it, or raise any limit")
    );
    Ok(Some(done))
}

fn note_path(output: &Path) -> PathBuf {
    output.with_file_name(format!(".{}.resume", output.file_name().unwrap_or_default().to_string_lossy()))
}

fn refusal(why: String, remedy: &str) -> Error {
    error!(Request, "{why}")
        .with_hint(phrase![remedy, ", or start over with ", Setting::Overwrite])
        .about(Setting::Resume)
}

struct Written {
    /// Where the record ends in the file.
    end: u64,
    id: String,
    failed: bool,
    text: String,
    is_correct: bool,
}

/// The records up to the first that is cut short.
fn whole_records<'a>(file: &'a File, layout: &Layout) -> impl Iterator<Item = Written> + use<'a> {
    let records: Box<dyn Iterator<Item = Written>> = match &layout.table {
        None => Box::new(json_records(file)),
        Some(table) => Box::new(table_records(file, table)),
    };
    records.take_while(|record| ends_line(file, record.end)).fuse()
}

fn json_records(file: &File) -> impl Iterator<Item = Written> {
    let mut end = 0;
    BufReader::new(file).split(b'\n').map_while(move |line| {
        let line = line.ok()?;
        end += line.len() as u64 + 1;
        // A call's arguments may hold a number that no value can.
        let record: HashMap<String, &RawValue> = serde_json::from_slice(&line).ok()?;
        let field =
            |name| record.get(name).and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or(Value::Null);
        Some(Written {
            end,
            id: as_text(&field("id")),
            failed: field("type") == "error",
            text: as_text(&field("text")),
            is_correct: field("correct") == true,
        })
    })
}

fn table_records<'a>(file: &'a File, table: &Table) -> impl Iterator<Item = Written> + use<'a> {
    let [text_at, correct_at] = ["text", "correct"].map(|name| table.columns.iter().position(|column| column == name));
    let mut csv = csv::ReaderBuilder::new().delimiter(table.delimiter).has_headers(false).from_reader(file);
    std::iter::from_fn(move || {
        let mut record = csv::ByteRecord::new();
        if !csv.read_byte_record(&mut record).ok()? {
            return None;
        }
        let id = String::from_utf8_lossy(record.get(0)?).into();
        let cell = |at: Option<usize>| String::from_utf8_lossy(at.and_then(|at| record.get(at)).unwrap_or_default());
        Some(Written {
            end: csv.position().byte(),
            id,
            failed: record.iter().next_back() == Some(b"error"),
            text: unguarded(&cell(text_at)).into(),
            is_correct: cell(correct_at) == "true",
        })
    })
}

fn ends_line(file: &File, end: u64) -> bool {
    let mut last = [0];
    platform::read_exact_at(file, &mut last, end - 1).is_ok() && last == *b"\n"
}
