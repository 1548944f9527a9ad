//! JSON for templates: a call's arguments as values, and the filter `tojson`.
//!
//! In transformers that filter is Python's `json.dumps`, which escapes no HTML. A number that goes through both keeps
//! its spelling, so that a call which is sent back has the tokens that the model wrote.

use crate::error::excerpt;
use crate::text::tokenizer::is_escape_mark;
use crate::tool::ToolCall;
use indexmap::IndexMap;
use minijinja::value::{Kwargs, Object, ObjectRepr, Serde, ValueKind};
use minijinja::{Error, ErrorKind, Value};
use serde_json::Value as Json;
use serde_json::value::RawValue;
use std::fmt;
use std::sync::Arc;

const WIDEST_INDENT: usize = 16;
const DEEPEST: usize = 256;

struct Style {
    is_ascii: bool,
    sorts_keys: bool,
    /// Without one, all is on one line.
    indent: Option<String>,
    after_item: String,
    after_key: String,
}

/// A number such as `1.50`, which would be printed otherwise.
#[derive(Debug)]
struct SpeltNumber(String);

impl Object for SpeltNumber {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Each string, keys too, goes through `change`.
pub fn read_arguments(call: &ToolCall, change: &dyn Fn(&str) -> String) -> crate::error::Result<Value> {
    let object = serde_json::from_str(&call.arguments).ok().filter(|_| call.has_json_arguments());
    object.and_then(|json| read(json, change, 0)).ok_or_else(|| {
        error!(Request, "the arguments of a call of `{}` aren't a JSON object", excerpt(&call.name, 40))
            .with_hint("send them as the reply had them")
    })
}

fn read(json: &RawValue, change: &dyn Fn(&str) -> String, depth: usize) -> Option<Value> {
    let text = json.get();
    match text.as_bytes()[0] {
        _ if depth >= DEEPEST => None,
        b'{' => {
            let fields: IndexMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            let pairs = fields.iter().map(|(key, item)| Some((change(key), read(item, change, depth + 1)?)));
            Some(Value::from_pairs(pairs.collect::<Option<Vec<_>>>()?))
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            Some(items.iter().map(|item| read(item, change, depth + 1)).collect::<Option<Vec<_>>>()?.into())
        }
        b'"' => Some(change(&serde_json::from_str::<String>(text).ok()?).into()),
        _ => {
            let plain = serde_json::from_str::<Json>(text).ok().filter(|plain| *plain.to_string() == *text);
            Some(plain.map_or_else(|| Value::from_object(SpeltNumber(text.into())), |plain| Serde(&plain).into()))
        }
    }
}

pub fn to_json(value: &Value, is_ascii: Option<bool>, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<Value>>("indent")?.and_then(|given| indent_of(&given));
    let usual = vec![if indent.is_some() { ",".into() } else { ", ".into() }, ": ".into()];
    let separators: Vec<String> = options.get::<Option<_>>("separators")?.unwrap_or(usual);
    let [after_item, after_key] = separators.try_into().map_err(|_| invalid("tojson takes two separators"))?;
    let is_ascii = options.get::<Option<bool>>("ensure_ascii")?.or(is_ascii).unwrap_or(false);
    let sorts_keys = options.get::<Option<bool>>("sort_keys")? == Some(true);
    options.assert_all_used()?;
    Style { is_ascii, sorts_keys, indent, after_item, after_key }.write(value, 0)
}

/// What `tojson` gives with no options.
pub fn on_one_line(value: &Value) -> Result<String, Error> {
    Style { is_ascii: false, sorts_keys: false, indent: None, after_item: ", ".into(), after_key: ": ".into() }
        .write(value, 0)
}

/// Python takes an indent as text, or as a count of spaces.
fn indent_of(given: &Value) -> Option<String> {
    match given.as_str() {
        Some(text) => Some(text.chars().take(WIDEST_INDENT).collect()),
        None if given.is_none() => None,
        None => Some(" ".repeat(given.as_usize().unwrap_or(0).min(WIDEST_INDENT))),
    }
}

fn invalid(what: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, what.to_string())
}

impl Style {
    fn write(&self, value: &Value, depth: usize) -> Result<String, Error> {
        ensure!(depth <= DEEPEST, invalid("a value is nested too deep for tojson"));
        if let Some(SpeltNumber(spelling)) = value.downcast_object_ref() {
            return Ok(spelling.clone());
        }
        match value.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                let items = value.try_iter()?.map(|item| self.write(&item, depth + 1));
                Ok(format!("[{}]", self.list(items, depth)?))
            }
            ValueKind::Map => {
                let mut keys: Vec<Value> = value.try_iter()?.collect();
                if self.sorts_keys {
                    keys.sort_by_key(Value::to_string);
                }
                let field = |key: &Value| {
                    Ok(self.string(&key.to_string())
                        + &self.after_key
                        + &self.write(&value.get_item(key)?, depth + 1)?)
                };
                Ok(format!("{{{}}}", self.list(keys.iter().map(field), depth)?))
            }
            ValueKind::String => Ok(self.string(value.as_str().unwrap_or_default())),
            _ => serde_json::to_string(value).map_err(invalid),
        }
    }

    /// What stands between a pair of brackets.
    fn list(&self, items: impl Iterator<Item = Result<String, Error>>, depth: usize) -> Result<String, Error> {
        let new_line =
            |depth| self.indent.as_ref().map(|indent| format!("\n{}", indent.repeat(depth))).unwrap_or_default();
        let items = items.map(|item| Ok(new_line(depth + 1) + &item?)).collect::<Result<Vec<_>, Error>>()?;
        Ok(if items.is_empty() { String::new() } else { items.join(&self.after_item) + &new_line(depth) })
    }

    fn string(&self, text: &str) -> String {
        let quoted = Json::from(text).to_string();
        if !self.is_ascii {
            return quoted;
        }
        // The tokenizer takes its own marks out again, which it couldn't once they were spelt.
        let spell = |unit: u16| match char::from_u32(unit.into()) {
            Some(c) if c < '\x7f' || is_escape_mark(c) => c.to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        quoted.encode_utf16().map(spell).collect()
    }
}
