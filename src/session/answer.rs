//! All of a turn after its question, as it is about to be stored.

use super::log::TextId;
use super::making::{Birthplace, Making};
use super::store::NewText;
use super::transcript::Turn;
use crate::message::Message;

pub struct Answer {
    tool_use: Vec<Message>,
    /// There is none while the turn ends with calls or results.
    reply: Option<Message>,
    seed: Option<u64>,
    making: Option<Making>,
}

impl Answer {
    /// `messages` are calls and results, and then perhaps a reply.
    pub fn new(mut messages: Vec<Message>, seed: Option<u64>) -> Self {
        let reply = messages.pop_if(|last| !last.is_tool_use());
        Self { tool_use: messages, reply, seed, making: None }
    }

    /// Says how its last message was made.
    pub fn made(self, making: Making) -> Self {
        Self { making: Some(making), ..self }
    }

    /// The turn that it makes with this question.
    pub fn to<'a>(&'a self, question: Option<&'a str>) -> Turn<'a> {
        Turn {
            question,
            tool_use: &self.tool_use,
            reply: self.reply.as_ref().map(|reply| reply.content.as_str()),
            reasoning: self.reply.as_ref().and_then(|reply| reply.reasoning.as_deref()),
            seed: self.seed,
            attached_bytes: 0,
            making: self.making.as_ref(),
        }
    }

    /// `birthplace` counts only if the model made it.
    pub(super) fn as_text(&self, lineage: Option<TextId>, birthplace: Option<Birthplace>) -> NewText<'_> {
        let Turn { tool_use, reply, reasoning, seed, making, .. } = self.to(None);
        let birthplace = birthplace.filter(|_| making.is_some());
        NewText { lineage, content: reply, reasoning, seed, tool_use, attached_bytes: 0, making, birthplace }
    }
}
