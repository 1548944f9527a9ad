//! A conversation of ChatGPT's export: a `mapping` of nodes, and the `current_node`.

use super::imported::{Imported, Skipped};
use super::texts::{paragraphs, question_or_stand_in};
use super::threads::{self, Heading, Post};
use crate::{Message, Result, Role};
use regex::Regex;
use serde_json::Value;
use std::sync::LazyLock;

/// Its own marks for citations and widgets, between two private-use characters.
static MARKS: LazyLock<Regex> = LazyLock::new(|| Regex::new("\u{e200}[^\u{e201}]*\u{e201}").expect("it is valid"));

pub fn read(whole: &Value) -> Result<Imported> {
    let mut nodes: Vec<(Value, &Value)> =
        whole["mapping"].as_object().into_iter().flatten().map(|(id, node)| (id.as_str().into(), node)).collect();
    let time = |node: &Value| node["message"]["create_time"].as_f64().unwrap_or_default();
    nodes.sort_by(|(_, one), (_, other)| time(one).total_cmp(&time(other)));
    let mut skipped = Skipped::default();
    let mut posts = Vec::new();
    for (id, node) in &nodes {
        let message = message(&node["message"], &mut skipped);
        posts.push(Post { id, parent: &node["parent"], message, attached_bytes: 0 });
    }
    let ms_at = |key: &str| whole[key].as_f64().map(|seconds| (seconds * 1000.0) as i64);
    let heading = Heading {
        title: &whole["title"],
        current: &whole["current_node"],
        began_ms: ms_at("create_time"),
        updated_ms: ms_at("update_time"),
    };
    threads::branches(&heading, posts, skipped)
}

fn message(stored: &Value, skipped: &mut Skipped) -> Option<Message> {
    let content = &stored["content"];
    let role = stored["author"]["role"].as_str()?;
    let is_for_a_tool = stored["recipient"].as_str().is_some_and(|recipient| recipient != "all");
    let is_hidden = stored["metadata"]["is_visually_hidden_from_conversation"] == true;
    let left_out = match content["content_type"].as_str().unwrap_or("text") {
        _ if role == "tool" && has_an_image(content) => "image",
        _ if role == "tool" => "tool result",
        _ if is_for_a_tool => "tool call",
        _ if !["system", "user", "assistant"].contains(&role) => "unknown message",
        "user_editable_context" | "model_editable_context" => "custom instruction",
        // It only says for how long the model thought.
        "reasoning_recap" => return None,
        "thoughts" => return reasoning(content),
        "text" | "multimodal_text" if is_hidden && text_in(content).is_empty() => return None,
        "text" | "multimodal_text" if is_hidden => "hidden message",
        "text" | "multimodal_text" => return visible(stored, role, skipped),
        _ => "unknown message",
    };
    skipped.note(left_out);
    None
}

fn visible(stored: &Value, role: &str, skipped: &mut Skipped) -> Option<Message> {
    let mut left_out: Vec<&'static str> = items(&stored["content"]["parts"]).filter_map(kind_without_text).collect();
    // An image is among both the parts and the attachments.
    let is_image = |file: &&Value| file["mime_type"].as_str().is_some_and(|mime| mime.starts_with("image/"));
    left_out.extend(items(&stored["metadata"]["attachments"]).filter(|file| !is_image(file)).map(|_| "attached file"));
    for kind in &left_out {
        skipped.note(kind);
    }
    let text = text_in(&stored["content"]);
    match role {
        "user" => question_or_stand_in(text, left_out.first().copied()),
        _ if text.is_empty() => None,
        "system" => Some(Message::new(Role::System, text)),
        _ => Some(Message::new(Role::Assistant, without_marks(&text, &stored["metadata"], skipped))),
    }
}

fn reasoning(content: &Value) -> Option<Message> {
    let text = paragraphs(items(&content["thoughts"]).filter_map(|thought| thought["content"].as_str()));
    (!text.is_empty()).then(|| Message { reasoning: Some(text), ..Message::new(Role::Assistant, "") })
}

/// A spoken part has its transcription.
fn text_in(content: &Value) -> String {
    paragraphs(items(&content["parts"]).filter_map(|part| part.as_str().or(part["text"].as_str())))
}

fn has_an_image(content: &Value) -> bool {
    items(&content["parts"]).any(|part| kind_without_text(part) == Some("image"))
}

fn kind_without_text(part: &Value) -> Option<&'static str> {
    let kind = part["content_type"].as_str().filter(|_| !part["text"].is_string())?;
    Some(if kind.contains("image") {
        "image"
    } else if kind.contains("audio") {
        "recording"
    } else {
        "attached file"
    })
}

/// A mark gives way to the plain text that the export has for it, such as a link.
fn without_marks(text: &str, metadata: &Value, skipped: &mut Skipped) -> String {
    let plain = |found: &regex::Captures| {
        let reference = items(&metadata["content_references"]).find(|reference| reference["matched_text"] == found[0]);
        let plain = reference.and_then(|reference| reference["alt"].as_str());
        if plain.is_none() {
            skipped.note("citation");
        }
        plain.unwrap_or_default()
    };
    MARKS.replace_all(text, plain).into()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
