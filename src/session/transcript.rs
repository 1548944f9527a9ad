//! A version of a conversation, as text that is borrowed from its history.

use crate::message::{Message, Role};

/// One version of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transcript<'a> {
    /// The system prompt.
    pub system: Option<&'a str>,
    /// Turn N is at index N - 1.
    pub turns: Vec<Turn<'a>>,
}

/// A question and its reply. An imported turn may lack either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Turn<'a> {
    /// What the user wrote.
    pub question: Option<&'a str>,
    /// The answer.
    pub reply: Option<&'a str>,
    /// What a thinking model wrote before it.
    pub reasoning: Option<&'a str>,
    /// The reply's seed, unless it was imported or edited.
    pub seed: Option<u64>,
}

/// A branch or a mark.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Version<'a> {
    /// No branch and mark share one.
    pub name: &'a str,
    /// A mark stays where it was set, while a branch moves on with its turns.
    pub is_mark: bool,
    /// What it holds.
    pub transcript: Transcript<'a>,
}

impl Transcript<'_> {
    /// Its messages, any system prompt first.
    pub fn messages(&self) -> Vec<Message> {
        self.messages_from(0)
    }

    /// The system prompt, and the turns from index `first` on.
    pub(crate) fn messages_from(&self, first: usize) -> Vec<Message> {
        let system = self.system.map(|text| Message::new(Role::System, text));
        let turns = self.turns[first..].iter().flat_map(|turn| turn.messages());
        system.into_iter().chain(turns).collect()
    }
}

impl<'a> Turn<'a> {
    pub(crate) fn asking(question: &'a str) -> Self {
        Self { question: Some(question), reply: None, reasoning: None, seed: None }
    }

    fn messages(self) -> impl Iterator<Item = Message> {
        let question = self.question.map(Message::user);
        let reasoning = self.reasoning.map(Into::into);
        let reply = self.reply.map(|text| Message { reasoning, ..Message::new(Role::Assistant, text) });
        question.into_iter().chain(reply)
    }
}
