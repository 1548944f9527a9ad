//! A chat at the command line: its state, and what a line of input can lead to.

use super::editor::Editor;
use crate::cli::conclusion::Conclusion;
use crate::cli::terminal::{Form, counted};
use crate::{Chat, Chats, Reply};
use serde_json::{Value, json};
use std::fmt::Display;

pub struct Repl {
    pub chat: Chat,
    pub chats: Chats,
    /// Absent when the input is piped.
    pub editor: Option<Editor>,
    pub form: Form,
    /// Whether the coming prefix is computed between messages.
    pub prepares: bool,
    /// What goes before the next message.
    pub attached: Vec<Attachment>,
    pub last_reply: Option<Reply>,
    pub has_mentioned_forgetting: bool,
    pub conclusion: Conclusion,
}

/// A file from /read.
pub struct Attachment {
    pub text: String,
    /// How many operations the chat had then. While it has no more, /undo takes the file off.
    pub operations: usize,
}

/// What a line of input led to.
pub enum Response {
    Reply(Box<Reply>),
    /// A change was made, of which this tells.
    Done(String),
    /// Something to look at.
    View {
        record: Value,
        text: String,
    },
    Exit,
}

impl Repl {
    pub fn new(chat: Chat, chats: Chats, editor: Option<Editor>, form: Form) -> Self {
        Self {
            chat,
            chats,
            editor,
            form,
            prepares: true,
            attached: Vec::new(),
            last_reply: None,
            has_mentioned_forgetting: false,
            conclusion: Conclusion::Passed,
        }
    }

    /// Tells of a change, with what it means for the K/V.
    pub fn changed(&self, what: impl Display) -> Response {
        let mut text = format!("{what} · {}", counted(self.chat.turns(), "turn"));
        if let Ok(fill) = self.chat.fill()
            && self.chat.runtime().options().cache
            && fill.held_tokens > 0
        {
            let missing = fill.tokens - fill.held_tokens;
            text += &format!(" · {} tokens reused, {missing} to look up or compute", fill.held_tokens);
        }
        Response::Done(text)
    }
}

impl Response {
    /// A view whose record is its own text.
    pub fn text(text: String) -> Self {
        let plain = anstream::adapter::strip_str(&text).to_string();
        Self::View { record: json!({ "type": "ok", "message": plain }), text }
    }
}
