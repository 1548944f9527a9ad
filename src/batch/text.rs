//! The formats that are read by lines or as JSON. Only a JSON array is read whole.

use super::reading::Reading;
use super::records::{Fields, Record, Records, WHOLE_FILE_LIMIT_BYTES, at_line};
use crate::error::excerpt;
use crate::lines::Lines;
use crate::{ErrorKind, Message, Result};
use serde_json::Value;
use serde_json::value::RawValue;
use std::io::Read;

struct Line {
    number: usize,
    /// An error here fails only this line.
    text: Result<String>,
}

pub fn plain<'a>(reader: impl Read + 'a, reading: &'a Reading) -> Result<Records<'a>> {
    let lines = lines(reader, |line| reading.comments && line.trim_start().starts_with('#'));
    if !reading.conversation {
        return Ok(each_line(lines, |text| Ok(one_field("prompt", text))));
    }
    let mut turns = Vec::new();
    for line in lines {
        let Line { number, text } = line?;
        turns.push(text.map_err(|cause| at_line(number, cause))?);
    }
    let record = (!turns.is_empty()).then(|| Record { line: 1, fields: Ok(one_field("turns", turns)) });
    Ok(Records::new(record.into_iter().map(Ok)))
}

pub fn json_lines<'a>(reader: impl Read + 'a) -> Records<'a> {
    each_line(lines(reader, |_| false), |text| object(&text))
}

/// An array of rows, or one row by itself.
pub fn json(reader: impl Read) -> Result<Records<'static>> {
    let text = Lines::new(reader, WHOLE_FILE_LIMIT_BYTES).joined()?;
    let is_array = text.trim_start().starts_with('[');
    let items = if is_array { serde_json::from_str(&text) } else { serde_json::from_str(&text).map(|one| vec![one]) };
    let items: Vec<&RawValue> =
        items.map_err(|cause| error!(Request, "it isn't valid JSON ({cause})").with_hint("fix it"))?;
    let mut records = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    for item in items {
        let start = item.get().as_ptr() as usize - text.as_ptr() as usize;
        line += text[counted_to..start].matches('\n').count();
        counted_to = start;
        records.push(Ok(Record { line, fields: object(item.get()) }));
    }
    Ok(Records::new(records.into_iter()))
}

/// The lines that are neither blank nor comments.
fn lines<'a>(
    reader: impl Read + 'a,
    is_comment: impl Fn(&str) -> bool + 'a,
) -> impl Iterator<Item = Result<Line>> + 'a {
    Lines::new(reader, Message::LIMIT_BYTES).zip(1..).filter_map(move |(text, number)| match text {
        Ok(text) if text.trim().is_empty() || is_comment(&text) => None,
        Err(cause) if cause.kind() == ErrorKind::Io => Some(Err(cause)),
        text => Some(Ok(Line { number, text })),
    })
}

fn each_line<'a>(
    lines: impl Iterator<Item = Result<Line>> + 'a,
    fields_of: fn(String) -> Result<Fields>,
) -> Records<'a> {
    Records::new(lines.map(move |line| {
        let Line { number, text } = line?;
        Ok(Record { line: number, fields: text.and_then(fields_of) })
    }))
}

fn object(text: &str) -> Result<Fields> {
    ensure!(
        text.len() <= Message::LIMIT_BYTES,
        error!(Request, "it is over the limit of 8 MiB").with_hint("shorten it")
    );
    match serde_json::from_str(text) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(Value::String(prompt)) => Ok(one_field("prompt", prompt)),
        Ok(other) => Err(error!(Request, "{} isn't a row", excerpt(&other.to_string(), 40))
            .with_hint("give an object with `prompt`, `messages` or `turns`")),
        Err(cause) => Err(error!(Request, "it isn't valid JSON, at column {}", cause.column()).with_hint("fix it")),
    }
}

fn one_field(name: &str, value: impl Into<Value>) -> Fields {
    Fields::from_iter([(name.into(), value.into())])
}
