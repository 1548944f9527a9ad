//! What an output's records look like, as JSON Lines or as a table.

use super::reading::extension;
use super::records::{Fields, as_text};
use super::row::{Content, Row};
use crate::{Reply, Result};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::path::Path;

/// A table's columns after the id and the carried ones. The last tells a whole record from a cut one.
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

pub enum Layout {
    JsonLines,
    Table { delimiter: u8, columns: Vec<String> },
}

impl Layout {
    /// A file's extension decides.
    pub fn of_file(path: &Path, carried: &[String]) -> Self {
        let delimiter = match extension(path).as_str() {
            "csv" => b',',
            "tsv" => b'\t',
            _ => return Self::JsonLines,
        };
        let mut columns = vec!["id".to_owned()];
        columns.extend(carried.iter().map(|name| carried_name(name)));
        columns.extend(COLUMNS.map(String::from));
        Self::Table { delimiter, columns }
    }

    pub fn header(&self) -> Vec<u8> {
        match self {
            Self::JsonLines => Vec::new(),
            Self::Table { delimiter, columns } => csv_line(*delimiter, columns.iter().cloned()),
        }
    }

    /// The line or lines of a row's record `index`.
    pub fn record(&self, row: &Row, index: usize, outcome: &Result<Reply>) -> Vec<u8> {
        let mut fields = fields(row, index, outcome);
        match self {
            Self::JsonLines => json_line(&fields, outcome.as_ref().ok()),
            Self::Table { delimiter, columns } => {
                fields.insert("prompt".into(), row.content().and_then(|content| content.prompt(index)).into());
                fields.insert("line".into(), row.line.into());
                csv_line(*delimiter, columns.iter().map(|name| fields.get(name).map(as_text).unwrap_or_default()))
            }
        }
    }

    /// A row's id, as it reads back from its records.
    pub fn written_id(&self, row: &Row) -> String {
        match self {
            Self::JsonLines => as_text(&row.id),
            Self::Table { .. } => guarded(as_text(&row.id)),
        }
    }
}

fn fields(row: &Row, index: usize, outcome: &Result<Reply>) -> Fields {
    // The type comes first, and gets its value from the body.
    let mut fields = Fields::from_iter([("type".into(), Value::Null), ("id".into(), row.id.clone())]);
    if let Some(Content::Turns(_)) = row.content() {
        fields.insert("turn".into(), (index + 1).into());
    }
    let body = match outcome {
        Ok(reply) => json!(reply),
        Err(cause) => json!({ "type": "error", "line": row.line, "message": cause.to_string() }),
    };
    if let Value::Object(body) = body {
        fields.extend(body);
    }
    fields.extend(row.carried.iter().map(|(name, value)| (carried_name(name), value.clone())));
    fields
}

/// A `Value` widens an F32 to digits that it doesn't have, so log-probabilities are written from the reply itself.
fn json_line(fields: &Fields, reply: Option<&Reply>) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Field<'a> {
        Plain(&'a Value),
        Logprobs(&'a [Vec<(u32, f32)>]),
    }
    let logprobs = reply.and_then(|reply| reply.top_logprobs.as_deref());
    let entries = fields.iter().map(|(name, value)| match logprobs {
        Some(logprobs) if name == "top_logprobs" => (name, Field::Logprobs(logprobs)),
        _ => (name, Field::Plain(value)),
    });
    let mut line = Vec::new();
    serde_json::Serializer::new(&mut line).collect_map(entries).expect("writing to memory can't fail");
    line.push(b'\n');
    line
}

/// A carried field gives way to one of ours with the same name.
fn carried_name(name: &str) -> String {
    if COLUMNS.contains(&name) || OTHER_FIELDS.contains(&name) { format!("input_{name}") } else { name.into() }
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
