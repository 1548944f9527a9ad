//! A stored text: a system prompt, a question, or all that follows one.

use crate::message::Message;
use crate::session::log::TextId;

pub struct Text {
    pub lineage: TextId,
    pub content: String,
    pub reasoning: Option<String>,
    pub seed: Option<u64>,
    /// The calls and results that come before a reply.
    pub tool_use: Vec<Message>,
    /// Whether there are only those so far.
    pub is_open: bool,
}

impl Text {
    pub fn holds(&self, needle: &str) -> bool {
        let mut texts = vec![&self.content];
        texts.extend(&self.reasoning);
        for message in &self.tool_use {
            texts.push(&message.content);
            texts.extend(&message.reasoning);
        }
        let mut calls = self.tool_use.iter().flat_map(|message| &message.tool_calls);
        texts.iter().any(|text| text.contains(needle)) || calls.any(|call| call.holds(needle))
    }

    /// Its own text, and that of each call's message and each result.
    pub fn contents(&self) -> impl Iterator<Item = &str> {
        self.tool_use.iter().map(|message| message.content.as_str()).chain([self.content.as_str()])
    }
}

pub struct NewText<'a> {
    /// A text without a lineage begins one.
    pub lineage: Option<TextId>,
    /// There is none only after calls or results.
    pub content: Option<&'a str>,
    pub reasoning: Option<&'a str>,
    pub seed: Option<u64>,
    pub tool_use: &'a [Message],
}

impl<'a> NewText<'a> {
    pub fn plain(content: &'a str) -> Self {
        Self { lineage: None, content: Some(content), reasoning: None, seed: None, tool_use: &[] }
    }
}
