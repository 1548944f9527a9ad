//! Arguments in tags. Nothing but the tool's schema says whether `3` is a number or a string.

use super::transcriber::{Transcriber, in_jsons_words, quoted, take_string};
use crate::text::schema::{Kind, kinds_of_parameter};
use serde_json::Value;
use serde_json::value::RawValue;

pub const BEFORE_KEY: &str = "<parameter=";
pub const AFTER_KEY: &str = ">\n";
pub const AFTER_VALUE: &str = "\n</parameter>\n";
pub const END: &str = "</function>";

pub struct Tagged {
    parameters: Value,
    has_begun: bool,
    /// What the value that is being read may be.
    kinds: Option<Vec<Kind>>,
}

impl Tagged {
    pub fn new(parameters: Value) -> Self {
        Self { parameters, has_begun: false, kinds: None }
    }

    fn take_key(&mut self, held: &mut String, json: &mut String) -> Option<Vec<Kind>> {
        let (tag, rest) = held.split_once(AFTER_KEY)?;
        let key = tag.strip_prefix(BEFORE_KEY).unwrap_or(tag);
        let kinds = kinds_of_parameter(&self.parameters, key);
        *json += if self.has_begun { ", " } else { "{" };
        *json += &quoted(key);
        *json += if is_only_text(&kinds) { ": \"" } else { ": " };
        self.has_begun = true;
        *held = rest.into();
        Some(kinds)
    }
}

impl Transcriber for Tagged {
    fn take(&mut self, held: &mut String, json: &mut String) -> bool {
        loop {
            if self.kinds.is_none() && held.starts_with(END) {
                held.drain(..END.len());
                *json += if self.has_begun { "}" } else { "{}" };
                return true;
            }
            let Some(kinds) = self.kinds.take().or_else(|| self.take_key(held, json)) else { return false };
            if !take_value(&kinds, held, json) {
                self.kinds = Some(kinds);
                return false;
            }
        }
    }
}

fn is_only_text(kinds: &[Kind]) -> bool {
    kinds.iter().all(|&kind| kind == Kind::String)
}

/// A value that may be of several sorts is read whole. It is a string unless it looks like another of them.
fn take_value(kinds: &[Kind], held: &mut String, json: &mut String) -> bool {
    if is_only_text(kinds) {
        return take_string(held, AFTER_VALUE, json);
    }
    let Some((text, rest)) = held.split_once(AFTER_VALUE) else { return false };
    let as_json = in_jsons_words(text);
    if kind_of(as_json).is_some_and(|kind| kinds.contains(&kind)) {
        *json += as_json;
    } else {
        *json += &quoted(text);
    }
    *held = rest.into();
    true
}

/// What a text is, if it is JSON with no space around it, and no string.
fn kind_of(text: &str) -> Option<Kind> {
    let parsed: &RawValue = serde_json::from_str(text).ok()?;
    match text.as_bytes()[0] {
        _ if parsed.get() != text => None,
        b'"' => None,
        b'n' => Some(Kind::Null),
        b't' | b'f' => Some(Kind::Boolean),
        b'[' => Some(Kind::Array),
        b'{' => Some(Kind::Object),
        _ => Some(Kind::Number),
    }
}

/// A regular expression for at least all the texts that would be read as this sort of value, and not as a string.
pub fn pattern_of(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Null => Some("null|None"),
        Kind::Boolean => Some("true|false|True|False"),
        Kind::Number => Some(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"),
        Kind::String => None,
        Kind::Array => Some(r"\[(?s:.*)"),
        Kind::Object => Some(r"\{(?s:.*)"),
    }
}
