//! Other programs' titles and pieces of text, as a chat's.

use crate::{Message, Role};
use serde_json::Value;

/// A chat's name may have 100, which leaves room for a number.
const LONGEST_TITLE_CHARS: usize = 90;

/// A title as a chat's name.
pub fn name_of(title: &Value) -> Option<String> {
    let title = title.as_str().map(String::from).or_else(|| title.as_number().map(ToString::to_string))?;
    let words: Vec<&str> =
        title.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    let name: String = words.join(" ").chars().take(LONGEST_TITLE_CHARS).collect();
    (!name.is_empty()).then(|| name.trim_end().into())
}

/// Those that have text, with an empty line between each two.
pub fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// A question of nothing but an image, say, keeps its place as `[image]`.
pub fn question_or_stand_in(text: String, skipped_kind: Option<&str>) -> Option<Message> {
    let text = if text.is_empty() { format!("[{}]", skipped_kind?) } else { text };
    Some(Message::new(Role::User, text))
}
