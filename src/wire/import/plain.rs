//! A conversation without branches: messages in OpenAI's shape or in ShareGPT's.

use super::imported::{Imported, Skipped};
use super::texts::name_of;
use crate::wire::sharegpt;
use crate::{Archive, Message, Result, Role};
use serde_json::Value;

/// What data sets have beside a conversation, and what each item of that is.
const BESIDE: [(&str, &str); 6] = [
    ("image", "image"),
    ("images", "image"),
    ("video", "video"),
    ("videos", "video"),
    ("audios", "recording"),
    ("tools", "tool definition"),
];

/// `whole` is a list of messages, or has one.
pub fn read(whole: &Value) -> Result<Imported> {
    let list = whole.get("messages").or(whole.get("conversations")).unwrap_or(whole);
    ensure!(
        list.is_array(),
        error!(Request, "there is no list of messages").with_hint("give one as `messages` or `conversations`")
    );
    let mut messages = sharegpt::messages(list)?;
    let has_system = messages.first().is_some_and(|first| first.role == Role::System);
    if let Some(system) = whole["system"].as_str().filter(|system| !has_system && !system.is_empty()) {
        messages.insert(0, Message::new(Role::System, system));
    }
    let mut skipped = Skipped::default();
    let after_the_first = messages.len().min(1)..;
    for _ in messages.extract_if(after_the_first, |message| message.role == Role::System) {
        skipped.note("later system message");
    }
    for (key, kind) in BESIDE {
        for _ in 0..count(&whole[key]) {
            skipped.note(kind);
        }
    }
    let name = name_of(&whole["title"]).or_else(|| name_of(&whole["id"]));
    Ok(skipped.of(Archive::of_branches(name, [messages], 0)?))
}

/// A list may be spelt as a string.
fn count(items: &Value) -> usize {
    match items {
        Value::Array(items) => items.len(),
        Value::String(text) if !text.is_empty() => {
            serde_json::from_str::<Vec<Value>>(text).map_or(1, |items| items.len())
        }
        _ => 0,
    }
}
