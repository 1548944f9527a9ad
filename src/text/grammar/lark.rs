//! Writes a grammar in llguidance's Lark. Its methods give expressions, for the bodies of rules.
//!
//! Its lexer takes the longest match and never goes back. So free text and a spelt marker that ends it are one
//! terminal: apart, the text would swallow the marker's beginning.

use super::sources;
use crate::step::Token;
use crate::text::tokenizer::Tokenizer;
use llguidance::regex_to_lark;
use serde_json::Value;

pub const ANY_TEXT: &str = "/(?s:.*)/";
/// The same without NUL, by which a reply's stream tells a marker's token from its spelling.
pub const FREE_TEXT: &str = r"/[^\x00]*/";
pub const NOTHING: &str = r#""""#;

pub struct Lark<'a> {
    tokenizer: &'a Tokenizer,
    source: String,
    names: usize,
}

impl<'a> Lark<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, source: String::new(), names: 0 }
    }

    pub fn finish(mut self, start: &str) -> String {
        self.define("start", start);
        self.source
    }

    /// The bytes that it has so far.
    pub fn len(&self) -> usize {
        self.source.len()
    }

    /// A name for a rule that is yet to be defined, so that its body can refer to it.
    pub fn name(&mut self) -> String {
        self.names += 1;
        format!("r{}", self.names)
    }

    pub fn define(&mut self, name: &str, body: &str) {
        self.source += &format!("{name}: {body}\n");
    }

    pub fn rule(&mut self, body: &str) -> String {
        let name = self.name();
        self.define(&name, body);
        name
    }

    pub fn terminal(&mut self, body: &str) -> String {
        let name = self.name().to_uppercase();
        self.define(&name, body);
        name
    }

    pub fn json(&mut self, schema: Value) -> String {
        self.rule(&format!("%json {}", sources::on_one_line(schema)))
    }

    /// A text of a format's, with the model's markers in it as their tokens.
    pub fn spell(&self, text: &str) -> String {
        let mut parts = Vec::new();
        let mut plain_from = 0;
        for (start, _) in text.match_indices(['<', '[']) {
            let Some(end) = text[start..].find(['>', ']']).map(|last| start + last + 1) else { continue };
            if let Some(marker) = self.tokenizer.marker(&text[start..end]).filter(|_| start >= plain_from) {
                parts.extend([literal(&text[plain_from..start]), tokens(&[marker])]);
                plain_from = end;
            }
        }
        parts.push(literal(&text[plain_from..]));
        parts.join(" ")
    }

    pub fn is_token(&self, marker: &str) -> bool {
        self.tokenizer.marker(marker).is_some()
    }

    /// Text that fits the terminal expression `text`, and then `marker`.
    pub fn up_to(&mut self, text: &str, marker: &str) -> String {
        if self.is_token(marker) {
            format!("{} {}", self.terminal(text), self.spell(marker))
        } else {
            // A marker that begins and ends with a newline could otherwise overlap the next.
            self.terminal(&format!("({}) {}", without(text, marker.trim_end()), literal(marker)))
        }
    }
}

/// Plain text, whatever it looks like.
pub fn literal(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', r"\u007f")
}

/// `\d` and `\w` are ASCII, as in JSON Schema.
pub fn regex(pattern: &str) -> String {
    format!("/{}/", regex_to_lark(pattern, "dw"))
}

pub fn tokens(ids: &[Token]) -> String {
    let each: Vec<String> = ids.iter().map(|id| format!("<[{id}]>")).collect();
    if each.is_empty() { NOTHING.into() } else { each.join(" ") }
}

pub fn either(ways: &[String]) -> String {
    format!("({})", ways.join(" | "))
}

/// The terminal expression `text`, but for whatever holds `needle`.
pub fn without(text: &str, needle: &str) -> String {
    format!("({text}) & ~({ANY_TEXT} {} {ANY_TEXT})", literal(needle))
}
