//! What every format is read into: each row's named fields, before their meaning is looked at.

use crate::{Error, Result};
use serde_json::{Map, Value};

/// The most that a format which can't be streamed may hold.
pub const WHOLE_FILE_LIMIT_BYTES: usize = 256 << 20;

pub type Fields = Map<String, Value>;

pub struct Records<'a> {
    /// An error here ends the file.
    pub all: Box<dyn Iterator<Item = Result<Record>> + 'a>,
    /// The line of a table's header, if there are titles above it.
    pub header_under_titles: Option<usize>,
}

pub struct Record {
    pub line: usize,
    /// An error here fails only this row.
    pub fields: Result<Fields>,
}

impl<'a> Records<'a> {
    pub fn new(all: impl Iterator<Item = Result<Record>> + 'a) -> Self {
        Self { all: Box::new(all), header_under_titles: None }
    }
}

pub fn at_line(line: usize, cause: Error) -> Error {
    cause.within(format_args!("line {line}: "))
}

pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A table's cell holds a list or an object as text.
pub fn json_in_cell(value: Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}
