//! The filter `tojson`, which in transformers is Python's `json.dumps`. It escapes no HTML.

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind, Value};
use serde_json::Value as Json;

const WIDEST_INDENT: usize = 16;

struct Style {
    is_ascii: bool,
    /// Without one, all is on one line.
    indent: Option<String>,
    after_item: String,
    after_key: String,
}

pub fn to_json(value: &Value, is_ascii: Option<bool>, options: Kwargs) -> Result<String, Error> {
    let invalid = |what: String| Error::new(ErrorKind::InvalidOperation, what);
    let indent = options.get::<Option<Value>>("indent")?.and_then(|given| indent_of(&given));
    let usual = vec![if indent.is_some() { ",".into() } else { ", ".into() }, ": ".into()];
    let separators: Vec<String> = options.get::<Option<_>>("separators")?.unwrap_or(usual);
    let [after_item, after_key] = separators.try_into().map_err(|_| invalid("tojson takes two separators".into()))?;
    let is_ascii = options.get::<Option<bool>>("ensure_ascii")?.or(is_ascii).unwrap_or(false);

    let mut json = serde_json::to_value(value).map_err(|cause| invalid(cause.to_string()))?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        json.sort_all_objects();
    }
    options.assert_all_used()?;
    Ok(Style { is_ascii, indent, after_item, after_key }.write(&json, 0))
}

/// Python takes an indent as text, or as a count of spaces.
fn indent_of(given: &Value) -> Option<String> {
    match given.as_str() {
        Some(text) => Some(text.chars().take(WIDEST_INDENT).collect()),
        None if given.is_none() => None,
        None => Some(" ".repeat(given.as_usize().unwrap_or(0).min(WIDEST_INDENT))),
    }
}

impl Style {
    fn write(&self, json: &Json, depth: usize) -> String {
        match json {
            Json::Array(items) => {
                format!("[{}]", self.list(items.iter().map(|item| self.write(item, depth + 1)), depth))
            }
            Json::Object(fields) => {
                let field =
                    |(key, item): (&String, &Json)| self.string(key) + &self.after_key + &self.write(item, depth + 1);
                format!("{{{}}}", self.list(fields.iter().map(field), depth))
            }
            Json::String(text) => self.string(text),
            other => other.to_string(),
        }
    }

    /// What stands between a pair of brackets.
    fn list(&self, items: impl Iterator<Item = String>, depth: usize) -> String {
        let new_line =
            |depth| self.indent.as_ref().map(|indent| format!("\n{}", indent.repeat(depth))).unwrap_or_default();
        let items: Vec<String> = items.map(|item| new_line(depth + 1) + &item).collect();
        if items.is_empty() { String::new() } else { items.join(&self.after_item) + &new_line(depth) }
    }

    fn string(&self, text: &str) -> String {
        let quoted = Json::from(text).to_string();
        if !self.is_ascii {
            return quoted;
        }
        let spell = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        quoted.encode_utf16().map(spell).collect()
    }
}
