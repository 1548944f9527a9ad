//! Telling a prompt file's format, by its extension or else by its first lines.

use super::columns;
use super::delimited::DELIMITERS;
use super::reading::{Format, Reading, extension};
use crate::Result;
use crate::lines::Lines;
use serde_json::Value;
use std::io::Read;
use std::path::Path;

const OPENING_BYTES: usize = 1 << 20;
const OPENING_LINES: usize = 3;
/// A workbook is a zip archive.
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
const MOST_WORDS_IN_A_NAME: usize = 3;

pub fn format(name: &Path, content: impl Read, reading: &Reading) -> Result<Format> {
    let mut start = Vec::new();
    // What can't be read fails when its rows are.
    let _ = content.take(OPENING_BYTES as u64).read_to_end(&mut start);
    if start.starts_with(ZIP_MAGIC) {
        return Ok(Format::Xlsx);
    }
    let lines = Lines::new(&start[..], OPENING_BYTES).flatten();
    let opening: Vec<String> = lines.filter(|line| !line.trim().is_empty()).take(OPENING_LINES).collect();
    let names_columns = reading.column.is_some() || reading.template.is_some();
    Ok(match extension(name).as_str() {
        "txt" | "md" => Format::Text,
        "csv" => Format::Csv,
        "tsv" | "tab" => Format::Tsv,
        "xlsx" | "xlsm" => Format::Xlsx,
        "xls" | "ods" => {
            return Err(error!(Request, "{} is a workbook that isn't supported", name.display())
                .with_hint("save it as xlsx or CSV"));
        }
        _ if opens_an_array(&opening) => Format::Json,
        "jsonl" | "ndjson" => Format::Jsonl,
        _ if opening.iter().any(|line| parse(line).is_some_and(|value| value.is_object())) => Format::Jsonl,
        "json" => Format::Json,
        _ if names_columns || opening.first().is_some_and(|line| is_header(line, reading)) => Format::Csv,
        _ => Format::Text,
    })
}

fn parse(line: &str) -> Option<Value> {
    serde_json::from_str(line).ok()
}

fn opens_an_array(opening: &[String]) -> bool {
    let Some(first) = opening.first().map(|line| line.trim()) else { return false };
    let Some(rest) = first.strip_prefix('[').map(str::trim) else { return false };
    let is_one_of_several = opening.len() > 1 && parse(first).is_some();
    !is_one_of_several && (rest.is_empty() || rest.starts_with(['{', '"']))
}

/// Whether a line by itself looks like a header of several columns.
fn is_header(line: &str, reading: &Reading) -> bool {
    let is_name = |name: &&str| name.split(' ').count() <= MOST_WORDS_IN_A_NAME && !name.contains(['?', '.']);
    DELIMITERS.iter().any(|&delimiter| {
        let cells = line.trim().split(char::from(delimiter));
        let names: Vec<&str> = cells.map(|name| name.trim().trim_matches('"')).collect();
        names.len() > 1 && names.iter().all(is_name) && columns::prompt_fields(reading, &names).is_ok()
    })
}
