//! The terminal for a string that is written as plain text, with no quotes of JSON's and no escapes.

use super::lark::{FREE_TEXT, literal, regex};
use crate::error::Result;
use crate::text::schema::{Variant, formats, not_in_this_format};
use serde_json::Value;

pub fn plain_text(string: &Variant) -> Result<String> {
    let text_of = |word: &str| string.get(word).and_then(Value::as_str);
    let least = string.count("minLength").unwrap_or(0);
    let most = string.count("maxLength").map(|most| most.to_string()).unwrap_or_default();
    let mut demands = vec![regex(&format!(r"[^\x00]{{{least},{most}}}"))];
    demands.extend(text_of("const").map(literal));
    demands.extend(text_of("pattern").map(found_anywhere));
    if let Some(format) = text_of("format") {
        demands.push(regex(&formats::pattern_of(format).ok_or_else(|| not_in_this_format("format"))?));
    }
    Ok(demands.join(" & "))
}

/// A schema's pattern need match only a part. One that has an anchor anywhere is held to that end in all its branches.
fn found_anywhere(pattern: &str) -> String {
    let unescaped = pattern.replace(r"\\", "").replace(r"\$", "").replace(r"\^", "").replace("[^", "");
    let [before, after] = [["^", r"\A"], ["$", r"\z"]]
        .map(|anchors| if anchors.iter().any(|anchor| unescaped.contains(anchor)) { "" } else { FREE_TEXT });
    format!("({before} {} {after})", regex(pattern))
}
