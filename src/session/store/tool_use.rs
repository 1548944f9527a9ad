//! The stored form of a turn's calls and results. They are in the row of its reply, so they go wherever that does.

use crate::message::{Message, Role};
use crate::tool::ToolCall;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Stored {
    messages: Vec<StoredMessage>,
    /// Whether no reply follows them, so that the row's own text means nothing.
    is_open: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredMessage {
    Calls { text: String, reasoning: Option<String>, calls: Vec<StoredCall> },
    Result { id: Option<String>, text: String },
}

#[derive(Serialize, Deserialize)]
struct StoredCall {
    id: String,
    name: String,
    arguments: String,
}

pub fn write(messages: &[Message], is_open: bool) -> Option<String> {
    let call = |call: ToolCall| StoredCall { id: call.id, name: call.name, arguments: call.arguments };
    let message = |Message { role, content: text, reasoning, tool_calls, tool_call_id, .. }: Message| match role {
        Role::Tool => StoredMessage::Result { id: tool_call_id, text },
        _ => StoredMessage::Calls { text, reasoning, calls: tool_calls.into_iter().map(call).collect() },
    };
    let stored = Stored { messages: messages.iter().cloned().map(message).collect(), is_open };
    (!messages.is_empty()).then(|| serde_json::to_string(&stored).expect("messages are plain data"))
}

/// Gives what [`write`] was given.
pub fn read(json: &str) -> Option<(Vec<Message>, bool)> {
    let Stored { messages, is_open } = serde_json::from_str(json).ok()?;
    let call = |call: StoredCall| ToolCall::new(call.id, call.name, call.arguments);
    let message = |stored| match stored {
        StoredMessage::Result { id, text } => Message { tool_call_id: id, ..Message::new(Role::Tool, text) },
        StoredMessage::Calls { text, reasoning, calls } => Message {
            reasoning,
            tool_calls: calls.into_iter().map(call).collect(),
            ..Message::new(Role::Assistant, text)
        },
    };
    Some((messages.into_iter().map(message).collect(), is_open))
}
