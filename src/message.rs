//! A message of a conversation.

use crate::error::Result;
use crate::tool::ToolCall;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the whole conversation.
    System,
    /// The person who asks.
    User,
    /// The model.
    Assistant,
    /// A tool, with the result of a call.
    Tool,
}

/// A message. In JSON it has OpenAI's shape, and its content may be a string or a list of text parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Always plain text to the model, even where it looks like a control marker.
    pub content: String,
    /// What a thinking model wrote before its answer.
    pub reasoning: Option<String>,
    /// The calls that the model made after any text.
    pub tool_calls: Vec<ToolCall>,
    /// For a tool's message, the id of the call that it answers.
    pub tool_call_id: Option<String>,
    /// Who wrote it, for a template that shows that. Only requests and rows have one, since a chat doesn't keep it.
    pub(crate) name: Option<String>,
}

impl Message {
    /// The most that one message, prompt or row of a prompt file may hold.
    pub const LIMIT_BYTES: usize = 8 << 20;

    /// A message with no reasoning.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning: None, tool_calls: Vec::new(), tool_call_id: None, name: None }
    }

    /// The result of the call with this id.
    pub fn tool_result(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        Self { tool_call_id: Some(call_id.into()), ..Self::new(Role::Tool, content) }
    }

    /// Refuses text that a chat would refuse as a message: empty, or over the limit.
    pub fn check_text(text: &str) -> Result<()> {
        ensure!(!text.trim().is_empty(), error!(Request, "the prompt is empty").with_hint("give some text"));
        Self::check_size("prompt", text)
    }

    pub(crate) fn check_size(name: &str, text: &str) -> Result<()> {
        ensure!(
            text.len() <= Self::LIMIT_BYTES,
            error!(Request, "the {name} is over the limit of 8 MiB").with_hint("shorten it")
        );
        Ok(())
    }

    /// Refuses a result that no call asked for. Data sets often have no ids, so a call gets one, and a result the next
    /// call's.
    pub(crate) fn pair_results(messages: &mut [Self]) -> Result<()> {
        let mut unanswered: Vec<String> = Vec::new();
        for (message, number) in messages.iter_mut().zip(1..) {
            if message.role != Role::Tool {
                for (index, call) in message.tool_calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
                    call.id = ToolCall::id_from(blake3::hash(format!("{number} {index}").as_bytes()));
                }
                unanswered = message.tool_calls.iter().map(|call| call.id.clone()).collect();
                continue;
            }
            let answered = unanswered.iter().position(|id| message.tool_call_id.as_ref().is_none_or(|own| own == id));
            let answered = answered.ok_or_else(|| {
                error!(Request, "message {number} is a tool's result, but for no call that waits for one")
                    .with_hint("put it after the message with its call, and give it that call's id")
            })?;
            message.tool_call_id = Some(unanswered.remove(answered));
        }
        Ok(())
    }

    /// As a chat takes them.
    pub(crate) fn without_names(messages: Vec<Self>) -> Vec<Self> {
        messages.into_iter().map(|message| Self { name: None, ..message }).collect()
    }

    /// Whether it is the result of this call.
    pub(crate) fn answers(&self, call: &ToolCall) -> bool {
        self.tool_call_id.as_ref() == Some(&call.id)
    }

    pub(crate) fn is_tool_use(&self) -> bool {
        self.role == Role::Tool || !self.tool_calls.is_empty()
    }

    pub(crate) fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content)
    }

    /// A system prompt, if there is one, and a question.
    pub(crate) fn prompt(system: Option<&str>, question: &str) -> Vec<Self> {
        system.map(|system| Self::new(Role::System, system)).into_iter().chain([Self::user(question)]).collect()
    }
}
