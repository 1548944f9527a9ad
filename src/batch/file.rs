//! A file of prompts, which is read as rows as often as need be. Text, CSV and JSON Lines are streamed; a JSON array
//! and a workbook are read whole.

use super::extras::Extras;
use super::own_settings::looks_like_a_setting;
use super::reading::{Format, Reading};
use super::records::Records;
use super::row::Row;
use super::survey::{BadRows, Survey};
use super::{delimited, detect, text, workbook};
use crate::error::excerpt;
use crate::{Error, Result, Setting, Settings, lines, platform};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const MOST_COLUMNS: usize = 4096;

/// A file of prompts that has been read through once, so that what is wrong with it as a whole is known before any
/// model is loaded. A row that is wrong fails alone, when it is run.
pub struct PromptFile {
    pub(super) name: PathBuf,
    pub(super) reading: Reading,
    file: File,
    format: Format,
    survey: Survey,
}

/// A column that neither reaches the model nor sets anything, and only travels along.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnusedColumn {
    /// Its name.
    pub name: String,
    /// Whether other programs have a setting of that name.
    pub looks_like_a_setting: bool,
}

pub(super) type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

impl PromptFile {
    /// Opens a file, or a named pipe.
    pub fn open(path: &Path, reading: Reading) -> Result<Self> {
        check(&reading)?;
        let file = lines::open(path)?;
        if path.is_file() { Self::new(path, file, reading) } else { Self::read(path, file, reading) }
    }

    /// Reads a stream to its end, into a temporary file. `name` is for errors, and its extension may tell the format.
    pub fn read(name: &Path, mut content: impl Read, reading: Reading) -> Result<Self> {
        check(&reading)?;
        let failed = |cause| Error::io("read", name, cause);
        let mut copy = tempfile::tempfile().map_err(failed)?;
        io::copy(&mut content, &mut copy).map_err(failed)?;
        Self::new(name, copy, reading)
    }

    /// How many rows it has within any limit, which is at least one.
    pub fn row_count(&self) -> usize {
        self.survey.rows.min(self.reading.limit.unwrap_or(usize::MAX))
    }

    /// Any of these may be a part of the question that the model won't see.
    pub fn unused_columns(&self) -> Vec<UnusedColumn> {
        let unused =
            |name: &String| UnusedColumn { name: name.clone(), looks_like_a_setting: looks_like_a_setting(name) };
        self.survey.unused.iter().map(unused).collect()
    }

    /// Those within any limit, such as one whose own schema can't be enforced.
    pub fn bad_rows(&self) -> &BadRows {
        &self.survey.bad_rows
    }

    /// Whether a row has `choices`, which limit its answer but aren't in its prompt.
    pub fn has_own_choices(&self) -> bool {
        self.survey.has_own_choices
    }

    /// The line of a table's header, if there are titles above it. Those are skipped.
    pub fn header_under_titles(&self) -> Option<usize> {
        self.survey.header_under_titles
    }

    /// Every question in it, in order. Here, a row that is wrong is an error.
    pub fn questions(&self) -> Result<Vec<String>> {
        let mut questions = Vec::new();
        for row in self.rows()? {
            questions.extend(row?.ask?.content.into_questions());
        }
        Ok(questions)
    }

    pub(super) fn rows(&self) -> Result<Rows<'_>> {
        Ok(Box::new(self.rows_of(self.records()?).take(self.row_count())))
    }

    pub(super) fn carried_columns(&self) -> Vec<String> {
        self.survey.columns.iter().cloned().collect()
    }

    pub(super) fn highest_place(&self) -> Option<usize> {
        self.survey.highest_place
    }

    /// What its records will have under these settings.
    pub(super) fn extras(&self, settings: &Settings) -> Extras {
        let mut extras = self.survey.extras.clone();
        extras.add(settings);
        extras.fields.extend(self.reading.expect.as_ref().map(|_| "correct"));
        extras
    }

    pub(super) fn hash(&self) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(Cursor::new(&self.file)).map_err(|cause| Error::io("read", &self.name, cause))?;
        Ok(hasher.finalize())
    }

    fn new(name: &Path, file: File, reading: Reading) -> Result<Self> {
        let format = match reading.format {
            Some(format) => format,
            None => detect::format(name, Cursor::new(&file), &reading)?,
        };
        ensure!(
            format == Format::Text || !(reading.comments || reading.conversation),
            Error::invalid(Setting::Comments, phrase!["and ", Setting::Conversation, " are for text files"])
                .with_hint(phrase!["leave them out, or add ", Setting::Format, " text"])
                .about(if reading.comments { Setting::Comments } else { Setting::Conversation })
        );
        let mut opened = Self { name: name.into(), reading, file, format, survey: Survey::default() };
        opened.survey = opened.survey()?;
        Ok(opened)
    }

    fn survey(&self) -> Result<Survey> {
        let name = self.name.display();
        let records = self.records()?;
        let mut survey = Survey { header_under_titles: records.header_under_titles, ..Survey::default() };
        // The first row's error, for as long as the template has failed on every row.
        let mut template_fault = None;
        for row in self.rows_of(records) {
            let row = row?;
            let fault = row.ask.as_ref().err().filter(|cause| cause.setting() == Some(Setting::Template));
            template_fault = if survey.rows == 0 { fault.cloned() } else { template_fault.filter(|_| fault.is_some()) };
            if self.reading.limit.is_none_or(|limit| survey.rows < limit) {
                survey.check(&row);
            }
            survey.add(row);
            ensure!(
                survey.columns.len() + survey.extras.answer_fields.len() <= MOST_COLUMNS,
                error!(Request, "{name} has over {MOST_COLUMNS} columns").with_hint("remove some")
            );
        }
        ensure!(survey.rows > 0, error!(Request, "{name} has no prompts").with_hint("put at least one in it"));
        if let Some(fault) = template_fault {
            return Err(self.in_file(fault));
        }
        if let Some(column) = self.reading.expect.as_ref().filter(|_| !survey.expects_any) {
            let listing = excerpt(&Vec::from_iter(survey.columns).join(", "), 200);
            let hint = if listing.is_empty() { "add one".into() } else { format!("choose among: {listing}") };
            return Err(error!(Request, "{name} has no column `{column}` with values")
                .with_hint(hint)
                .about(Setting::Expect));
        }
        Ok(survey)
    }

    fn records(&self) -> Result<Records<'_>> {
        records(Cursor::new(&self.file), self.format, &self.reading).map_err(|cause| self.in_file(cause))
    }

    fn rows_of<'a>(&'a self, records: Records<'a>) -> Rows<'a> {
        Box::new(records.all.zip(1..).map(|(record, number)| match record {
            Ok(record) => Ok(Row::new(record, number, &self.reading)),
            Err(cause) => Err(self.in_file(cause)),
        }))
    }

    fn in_file(&self, cause: Error) -> Error {
        cause.within(format_args!("{}: ", self.name.display()))
    }
}

fn check(reading: &Reading) -> Result<()> {
    ensure!(reading.limit != Some(0), Error::invalid(Setting::Limit, "0 leaves no rows").with_hint("give 1 or more"));
    ensure!(
        reading.template.is_none() || reading.column.is_none(),
        Error::invalid(Setting::Template, phrase!["names its own columns, so it can't go with ", Setting::Column])
            .with_hint("leave one out")
    );
    Ok(())
}

fn records<'a>(reader: impl Read + Seek + 'a, format: Format, reading: &'a Reading) -> Result<Records<'a>> {
    match format {
        Format::Text => text::plain(reader, reading),
        Format::Csv | Format::Tsv => delimited::read(reader, format, reading),
        Format::Xlsx => workbook::read(reader, reading),
        Format::Jsonl => Ok(text::json_lines(reader)),
        Format::Json => text::json(reader),
    }
}

/// Reads a file from a position of its own, so that one reading never moves another.
struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl<'a> Cursor<'a> {
    fn new(file: &'a File) -> Self {
        Self { file, position: 0 }
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = platform::read_at(self.file, buffer, self.position)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.file.metadata()?.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Reads bytes in each format that has parsing of ours, and with their first line as a template.
#[cfg(fuzzing)]
pub fn parse_every_way(bytes: &[u8]) {
    let template = Some(String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().into());
    for reading in [Reading::default(), Reading { template, conversation: true, ..Reading::default() }] {
        for format in [Format::Text, Format::Csv, Format::Tsv, Format::Jsonl, Format::Json] {
            let Ok(records) = records(io::Cursor::new(bytes), format, &reading) else { continue };
            for record in records.all.map_while(Result::ok) {
                Row::new(record, 1, &reading);
            }
        }
    }
}
