//! What an output's records look like, as JSON Lines or as a table.

use super::extras::Extras;
use super::reading::extension;
use super::records::as_text;
use super::row::{Content, Row};
use crate::{Reply, Result};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use std::path::Path;

/// A table's columns after the id and the carried ones. The answer's own fields and any extras come between the two.
const FIRST_COLUMNS: [&str; 3] = ["turn", "prompt", "text"];
/// The last tells a whole record from a cut one.
const LAST_COLUMNS: [&str; 10] = [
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
/// What else a record of JSON Lines may have.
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

/// Each as its JSON, since a parsed value would respell numbers, and widen an F32 to digits that it doesn't have.
type Fields = IndexMap<String, Box<RawValue>>;

pub struct Layout {
    /// There is none for JSON Lines.
    pub table: Option<Table>,
    extras: Extras,
}

pub struct Table {
    pub delimiter: u8,
    pub columns: Vec<String>,
    /// The column of each of the answer's own fields.
    answer_columns: IndexMap<String, String>,
}

impl Layout {
    pub fn json_lines(extras: Extras) -> Self {
        Self { table: None, extras }
    }

    /// A file's extension decides.
    pub fn of_file(path: &Path, carried: &[String], extras: Extras) -> Self {
        let mut layout = Self::json_lines(extras);
        let delimiter = match extension(path).as_str() {
            "csv" => b',',
            "tsv" => b'\t',
            _ => return layout,
        };
        let mut columns = vec!["id".to_owned()];
        columns.extend(carried.iter().map(|name| layout.carried_name(name)));
        columns.extend(FIRST_COLUMNS.map(String::from));
        let mut answer_columns = IndexMap::new();
        for field in &layout.extras.answer_fields {
            let mut column = field.clone();
            while layout.is_ours(&column) || columns.contains(&column) {
                column.insert_str(0, "answer_");
            }
            columns.push(column.clone());
            answer_columns.insert(field.clone(), column);
        }
        columns.extend(layout.extras.fields.iter().chain(&LAST_COLUMNS).map(|&name| name.into()));
        layout.table = Some(Table { delimiter, columns, answer_columns });
        layout
    }

    pub fn header(&self) -> Vec<u8> {
        self.table.as_ref().map(|table| csv_line(table.delimiter, table.columns.iter().cloned())).unwrap_or_default()
    }

    /// The line or lines of a row's record `index`.
    pub fn record(&self, row: &Row, index: usize, outcome: &Result<Reply>, is_correct: Option<bool>) -> Vec<u8> {
        let mut fields = self.fields(row, index, outcome, is_correct);
        let Some(table) = &self.table else { return format!("{}\n", raw(&fields)).into() };
        fields.insert("prompt".into(), raw(&row.content().and_then(|content| content.prompt(index))));
        fields.insert("line".into(), raw(&row.line));
        let answer: Option<Fields> = outcome.as_ref().ok().and_then(|reply| serde_json::from_str(&reply.text).ok());
        for (field, value) in answer.into_iter().flatten() {
            fields.extend(table.answer_columns.get(&field).map(|column| (column.clone(), value)));
        }
        let cells = table.columns.iter().map(|name| fields.get(name).map(|json| cell_of(json)).unwrap_or_default());
        csv_line(table.delimiter, cells)
    }

    /// A row's id, as it reads back from its records.
    pub fn written_id(&self, row: &Row) -> String {
        if self.table.is_some() { guarded(as_text(&row.id)) } else { as_text(&row.id) }
    }

    fn fields(&self, row: &Row, index: usize, outcome: &Result<Reply>, is_correct: Option<bool>) -> Fields {
        // The type comes first, and gets its value from the body.
        let mut fields = Fields::from([("type".into(), raw(&())), ("id".into(), raw(&row.id))]);
        if let Some(Content::Turns(_)) = row.content() {
            fields.insert("turn".into(), raw(&(index + 1)));
        }
        let body = match outcome {
            Ok(reply) => raw(reply),
            Err(cause) => raw(&json!({ "type": "error", "line": row.line, "message": cause.to_string() })),
        };
        fields.extend(serde_json::from_str::<Fields>(body.get()).expect("a record is an object"));
        fields.extend(is_correct.map(|is_correct| ("correct".into(), raw(&is_correct))));
        fields.extend(row.carried.iter().map(|(name, value)| (self.carried_name(name), raw(value))));
        fields
    }

    fn is_ours(&self, name: &str) -> bool {
        FIRST_COLUMNS
            .iter()
            .chain(&LAST_COLUMNS)
            .chain(&OTHER_FIELDS)
            .chain(&self.extras.fields)
            .any(|&own| own == name)
    }

    /// A carried field gives way to one of ours with the same name.
    fn carried_name(&self, name: &str) -> String {
        if self.is_ours(name) { format!("input_{name}") } else { name.into() }
    }
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("records are plain data")
}

fn cell_of(json: &RawValue) -> String {
    serde_json::from_str::<Option<String>>(json.get()).map_or_else(|_| json.get().into(), Option::unwrap_or_default)
}

/// A cell that a spreadsheet would run as a formula gets an apostrophe before it.
fn guarded(cell: String) -> String {
    if is_formula(&cell) { format!("'{cell}") } else { cell }
}

/// What a cell held before it was guarded.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_formula(text)).unwrap_or(cell)
}

fn is_formula(cell: &str) -> bool {
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    cell.starts_with(['\t', '\r']) || (cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number)
}

fn csv_line(delimiter: u8, cells: impl Iterator<Item = String>) -> Vec<u8> {
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(cells.map(guarded)).expect("writing to memory can't fail");
    writer.into_inner().expect("writing to memory can't fail")
}
