//! The terminal for a string that is written as plain text, with no quotes of JSON's and no escapes.

use super::lark::{FREE_TEXT, literal, regex};
use crate::error::Result;
use crate::text::schema::{Variant, formats, not_in_this_format};
use serde_json::Value;

pub fn plain_text(string: &Variant) -> Result<String> {
    let text_of = |word: &str| string.get(word).and_then(Value::as_str);
    let mut demands = vec![text_of("const").map_or(FREE_TEXT.into(), literal)];
    let least = string.count("minLength");
    let most = string.count("maxLength");
    if least.or(most).is_some() {
        let most = most.map(|most| most.to_string()).unwrap_or_default();
        demands.push(regex(&format!("(?s:.{{{},{most}}})", least.unwrap_or(0))));
    }
    demands.extend(text_of("pattern").map(found_anywhere));
    if let Some(format) = text_of("format") {
        demands.push(regex(&formats::pattern_of(format).ok_or_else(|| not_in_this_format("format"))?));
    }
    Ok(demands.join(" & "))
}

/// A schema's pattern need match only a part, unless it is anchored.
fn found_anywhere(pattern: &str) -> String {
    let is_anchored_at_end = pattern.ends_with('$') && !pattern.ends_with(r"\$");
    let before = if pattern.starts_with('^') { "" } else { FREE_TEXT };
    let after = if is_anchored_at_end { "" } else { FREE_TEXT };
    format!("({before} {} {after})", regex(pattern))
}
