//! A stored text: a system prompt, a question, or all that follows one.

use crate::message::Message;
use crate::session::log::TextId;
use crate::session::making::{Birthplace, Making};
use serde::{Deserialize, Serialize};

pub struct Text {
    pub lineage: TextId,
    pub content: String,
    pub reasoning: Option<String>,
    pub seed: Option<u64>,
    /// The calls and results that come before a reply.
    pub tool_use: Vec<Message>,
    /// Whether there are only those so far.
    pub is_open: bool,
    /// How much of a question's start is files, and not what was typed.
    pub attached_bytes: usize,
    pub making: Option<Making>,
    pub birthplace: Option<Birthplace>,
}

impl Text {
    pub fn holds(&self, needle: &str) -> bool {
        let mut texts = vec![&self.content];
        texts.extend(&self.reasoning);
        texts.extend(self.making.as_ref().and_then(|making| making.unshown.as_ref()));
        for message in &self.tool_use {
            texts.push(&message.content);
            texts.extend(&message.reasoning);
        }
        let mut calls = self.tool_use.iter().flat_map(|message| &message.tool_calls);
        texts.iter().any(|text| text.contains(needle)) || calls.any(|call| call.holds(needle))
    }

    /// Its own text without any files, and that of each call's message and each result.
    pub fn contents(&self) -> impl Iterator<Item = &str> {
        let own = self.content.get(self.attached_bytes..).unwrap_or(&self.content);
        self.tool_use.iter().map(|message| message.content.as_str()).chain([own])
    }
}

#[derive(Default)]
pub struct NewText<'a> {
    /// A text without a lineage begins one.
    pub lineage: Option<TextId>,
    /// There is none only after calls or results.
    pub content: Option<&'a str>,
    pub reasoning: Option<&'a str>,
    pub seed: Option<u64>,
    pub tool_use: &'a [Message],
    pub attached_bytes: usize,
    pub making: Option<&'a Making>,
    pub birthplace: Option<Birthplace>,
}

impl<'a> NewText<'a> {
    pub fn plain(content: &'a str) -> Self {
        Self { content: Some(content), ..Self::default() }
    }

    /// What goes in the column `notes`, if anything does.
    pub(super) fn notes(&self) -> Option<String> {
        let unshown = self.making.and_then(|making| making.unshown.clone());
        let has_any = self.attached_bytes > 0 || self.birthplace.is_some() || unshown.is_some();
        let notes = Notes { attached_bytes: self.attached_bytes, birthplace: self.birthplace, unshown };
        has_any.then(|| serde_json::to_string(&notes).expect("notes are plain data"))
    }
}

/// The stored form of what only some texts have.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    pub attached_bytes: usize,
    pub birthplace: Option<Birthplace>,
    pub unshown: Option<String>,
}
