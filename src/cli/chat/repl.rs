//! A chat at the command line: its state, and what a line of input can lead to.

use super::editor::Editor;
use crate::cli::conclusion::Conclusion;
use crate::cli::terminal::{self, Form, counted};
use crate::cli::views;
use crate::{Chat, Chats, Reply, Result};
use serde_json::{Value, json};
use std::fmt::Display;

/// How many turns of a reopened chat are shown.
const RECAP_TURNS: usize = 2;

pub struct Repl {
    pub chat: Chat,
    /// Whether it was asked for by name, and so is kept even if nothing is done in it.
    pub is_named: bool,
    /// Whether `chats` are only in memory.
    pub is_ephemeral: bool,
    /// The chat that /new has left, while /undo can go back to it.
    pub left: Option<Left>,
    pub chats: Chats,
    /// What --date gave, for new chats.
    pub date: Option<String>,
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

/// A chat that is no longer the one in use.
pub struct Left {
    pub chat: Chat,
    pub is_named: bool,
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
            is_named: false,
            is_ephemeral: false,
            left: None,
            chats,
            date: None,
            editor,
            form,
            prepares: true,
            attached: Vec::new(),
            last_reply: None,
            has_mentioned_forgetting: false,
            conclusion: Conclusion::Passed,
        }
    }

    /// Tells a person in a terminal where they are.
    pub fn recap(&self) -> Result<()> {
        if self.editor.is_none() || self.form == Form::Json {
            return Ok(());
        }
        let runtime = self.chat.runtime();
        let name = self.chat.name().map_or("not saved".into(), |name| format!("chat {name}"));
        let model = runtime.saved_model();
        terminal::note(format_args!("{} on {} · {name} · /help lists commands", model.short_name(), runtime.device()));
        let turns = self.chat.turns();
        if turns == 0 {
            return Ok(());
        }
        let date = self.chat.settings().date.unwrap_or_default();
        terminal::note(format_args!("{} since {date}", counted(turns, "turn")));
        terminal::line(views::history(self.chat.history(), turns.saturating_sub(RECAP_TURNS)))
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

impl Left {
    /// Removes it if it was neither named nor used. Returns the name that it stays saved under, if it does.
    pub fn close(mut self) -> Option<String> {
        // It may have been removed since the last line.
        let _ = self.chat.sync();
        let name = self.chat.name().map(str::to_owned);
        let is_discarded = !self.is_named && self.chat.discard_if_unused().unwrap_or(false);
        name.filter(|_| !is_discarded)
    }
}

impl Response {
    /// A view whose record is its own text.
    pub fn text(text: String) -> Self {
        let plain = anstream::adapter::strip_str(&text).to_string();
        Self::View { record: json!({ "type": "ok", "message": plain }), text }
    }
}
