//! One conversation as a file of its own.

use super::openai;
use crate::{Archive, Message, Result, ToolCall};
use serde_json::{Value, json};

/// Messages in OpenAI's shape, as `{"messages": [...]}` on one line.
pub fn export_json(messages: &[Message]) -> String {
    json!({ "messages": messages }).to_string()
}

/// A whole chat in retake's own form, on one line. Every later release reads it, with [`import_chats`](super::import_chats).
pub fn export_archive(archive: &Archive) -> String {
    archive.to_json()
}

/// Messages as a document, each under a heading that names its role.
pub fn export_markdown(title: &str, messages: &[Message]) -> String {
    let mut text = format!("# {title}\n");
    for message in messages {
        let id = message.tool_call_id.as_ref().map(|id| format!(" ({id})")).unwrap_or_default();
        text += &format!("\n## {:?}{id}\n", message.role);
        if !message.content.is_empty() || message.tool_calls.is_empty() {
            text += &format!("\n{}\n", message.content);
        }
        for ToolCall { id, name, arguments } in &message.tool_calls {
            text += &format!("\nCalls {name} ({id}):\n\n    {}\n", arguments.replace('\n', "\n    "));
        }
    }
    text
}

/// Reads messages in OpenAI's shape: a list, or an object that has one as `messages`. Errors call the text `name`.
pub fn import_json(name: &str, text: &str) -> Result<Vec<Message>> {
    let shape = r#"give {"messages": [{"role": ..., "content": ...}]}"#;
    let whole: Value =
        serde_json::from_str(text).map_err(|cause| error!(Request, "{name} isn't JSON ({cause})").with_hint(shape))?;
    let list = whole.get("messages").unwrap_or(&whole);
    ensure!(list.is_array(), error!(Request, "{name} has no list of messages").with_hint(shape));
    openai::messages(list).map(Message::without_names)
}
