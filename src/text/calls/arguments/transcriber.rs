//! What the syntaxes of arguments have in common.

use crate::text::needles::safe_end;
use serde_json::Value;

/// Reads one call's arguments. Its JSON is spaced as templates space theirs.
pub trait Transcriber: Send {
    /// Takes from `held` all that later text can't change, and adds its JSON to `json`. Says whether that ends them.
    fn take(&mut self, held: &mut String, json: &mut String) -> bool;
}

pub fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// Goes on with a string that is plain text up to `closer`, and says whether it has ended.
pub fn take_string(held: &mut String, closer: &str, json: &mut String) -> bool {
    let close = held.find(closer);
    let end = close.unwrap_or_else(|| safe_end(held, &[closer]));
    let inside = quoted(&held[..end]);
    *json += &inside[1..inside.len() - 1];
    held.drain(..end);
    if close.is_some() {
        held.drain(..closer.len());
        json.push('"');
    }
    close.is_some()
}

/// Some templates print a value as Python does, and their models have learned that.
pub fn in_jsons_words(word: &str) -> &str {
    match word {
        "None" => "null",
        "True" => "true",
        "False" => "false",
        other => other,
    }
}
