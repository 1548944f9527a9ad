//! A version of a conversation, as text that is borrowed from its history.

use super::making::Making;
use crate::message::{Message, Role};
use crate::tool::ToolCall;

const LONGEST_GREETING_BYTES: usize = "Good morning!".len();

/// One version of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transcript<'a> {
    /// The system prompt.
    pub system: Option<&'a str>,
    /// Turn N is at index N - 1.
    pub turns: Vec<Turn<'a>>,
}

/// A question and its reply, with any calls and results between them. An imported turn may lack either.
///
/// Two are equal if their fields are, wherever they [came from](Self::origin).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Turn<'a> {
    /// What the user wrote.
    pub question: Option<&'a str>,
    /// The model's messages with calls, each followed by the results that it has had.
    pub tool_use: &'a [Message],
    /// The answer. There is none while calls wait for their results.
    pub reply: Option<&'a str>,
    /// What a thinking model wrote before it.
    pub reasoning: Option<&'a str>,
    /// The reply's seed, unless it was imported or edited.
    pub seed: Option<u64>,
    pub(crate) attached_bytes: usize,
    pub(crate) making: Option<&'a Making>,
}

impl PartialEq for Turn<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.seed == other.seed
            && self.question == other.question
            && self.reply == other.reply
            && self.reasoning == other.reasoning
            && self.tool_use == other.tool_use
    }
}

impl Eq for Turn<'_> {}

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

    /// What it is about: the first question that is more than a greeting, without any files.
    pub fn about(&self) -> Option<&str> {
        let mut questions = self.turns.iter().filter_map(Turn::typed);
        let first = questions.clone().next();
        questions.find(|question| question.trim().len() > LONGEST_GREETING_BYTES).or(first)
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
        Self {
            question: Some(question),
            tool_use: &[],
            reply: None,
            reasoning: None,
            seed: None,
            attached_bytes: 0,
            making: None,
        }
    }

    /// The same question, with these calls and results and no reply yet.
    pub(crate) fn reopened(self, tool_use: &'a [Message]) -> Self {
        Self { tool_use, reply: None, reasoning: None, seed: None, making: None, ..self }
    }

    /// The question without any [files](crate::Chat::send_with) that were put before it.
    pub fn typed(&self) -> Option<&'a str> {
        self.question?.get(self.attached_bytes..)
    }

    /// Those files, with the gap that follows them.
    pub(crate) fn attached(&self) -> &'a str {
        self.question.and_then(|question| question.get(..self.attached_bytes)).unwrap_or_default()
    }

    /// The calls that it ends with, and that have no result yet.
    pub fn waiting_calls(&self) -> Vec<&'a ToolCall> {
        let last =
            self.tool_use.chunk_by(|_, next| next.role == Role::Tool).next_back().filter(|_| self.reply.is_none());
        let Some([calling, results @ ..]) = last else { return Vec::new() };
        calling.tool_calls.iter().filter(|call| !results.iter().any(|result| result.answers(call))).collect()
    }

    /// The calls and results that stay when the model's last message is replaced: all but those of one that waits.
    pub(crate) fn settled_tool_use(&self) -> &'a [Message] {
        let last_calling = self.tool_use.iter().rposition(|message| message.role != Role::Tool);
        &self.tool_use[..last_calling.filter(|_| !self.waiting_calls().is_empty()).unwrap_or(self.tool_use.len())]
    }

    pub(crate) fn after_question(&self) -> Vec<Message> {
        let reasoning = self.reasoning.map(Into::into);
        let reply = self.reply.map(|text| Message { reasoning, ..Message::new(Role::Assistant, text) });
        self.tool_use.iter().cloned().chain(reply).collect()
    }

    fn messages(self) -> impl Iterator<Item = Message> {
        self.question.map(Message::user).into_iter().chain(self.after_question())
    }
}
