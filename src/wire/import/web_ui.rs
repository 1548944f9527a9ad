//! A conversation of llama.cpp's web UI: `conv` and `messages`, or a log with a line for each of those.

use super::imported::{Imported, Skipped};
use super::texts::{paragraphs, question_or_stand_in};
use super::threads::{self, Heading, Post};
use crate::{Message, Result, Role};
use serde_json::{Value, json};

pub fn begins_a_log(record: &Value) -> bool {
    record["type"] == "session"
}

/// Each `session` is followed by its messages.
pub fn read_log(records: &[Value]) -> Vec<Result<Imported>> {
    let read_one = |log: &[Value]| read(&log[0], log[1..].iter().filter_map(|record| record.get("message")));
    records.chunk_by(|_, next| !begins_a_log(next)).map(read_one).collect()
}

pub fn read<'a>(conversation: &Value, messages: impl Iterator<Item = &'a Value>) -> Result<Imported> {
    let mut stored: Vec<&Value> = messages.collect();
    stored.sort_by_key(|message| message["timestamp"].as_i64());
    let heading = Heading {
        title: &conversation["name"],
        current: &conversation["currNode"],
        began_ms: stored.first().and_then(|first| first["timestamp"].as_i64()),
        updated_ms: conversation["lastModified"].as_i64(),
    };
    let mut skipped = Skipped::default();
    let mut posts = Vec::new();
    for stored in stored {
        let message = message(stored, &mut skipped)?;
        let attached_bytes = message.as_ref().map_or(0, |message| attached_bytes(stored, message));
        posts.push(Post { id: &stored["id"], parent: &stored["parent"], message, attached_bytes });
    }
    threads::branches(&heading, posts, skipped)
}

/// A question of nothing but files counts as typed.
fn attached_bytes(stored: &Value, message: &Message) -> usize {
    let typed = stored["content"].as_str().filter(|typed| message.role == Role::User && !typed.is_empty());
    typed.and_then(|typed| message.content.strip_suffix(typed)).map_or(0, str::len)
}

fn message(stored: &Value, skipped: &mut Skipped) -> Result<Option<Message>> {
    if stored["type"] == "root" {
        return Ok(None);
    }
    let text_at = |key: &str| stored[key].as_str().filter(|text| !text.is_empty());
    let calls = text_at("toolCalls").map(serde_json::from_str::<Value>).transpose();
    let calls = calls.map_err(|cause| error!(Request, "a message's `toolCalls` isn't JSON ({cause})"))?;
    let mut message = Message::try_from(json!({
        "role": stored["role"],
        "content": text_at("content").unwrap_or_default(),
        "reasoning_content": text_at("reasoningContent").or(text_at("thinking")),
        "tool_calls": calls,
        "tool_call_id": text_at("toolCallId"),
    }))?;

    let mut files = Vec::new();
    let mut left_out = None;
    for extra in stored["extra"].as_array().into_iter().flatten() {
        match extra["content"].as_str().filter(|text| !text.is_empty()) {
            Some(text) => files.push(text),
            None => skipped.note(left_out.insert(kind_of(extra))),
        }
    }
    if !files.is_empty() {
        message.content = paragraphs(files.into_iter().chain([message.content.as_str()]));
    }
    let is_empty = message == Message::new(message.role, "");
    Ok(match message.role {
        Role::User => question_or_stand_in(message.content, left_out),
        Role::Tool => Some(message),
        _ => Some(message).filter(|_| !is_empty),
    })
}

/// Older versions spell the types as `imageFile`, and newer ones as `IMAGE`.
fn kind_of(extra: &Value) -> &'static str {
    match extra["type"].as_str().unwrap_or_default().to_lowercase().trim_end_matches("file") {
        "image" => "image",
        "audio" => "recording",
        "video" => "video",
        _ => "attached file",
    }
}
