//! A message of a conversation.

use crate::error::Result;
use serde::{Deserialize, Serialize};

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Instructions for the whole conversation.
    #[serde(alias = "developer")]
    System,
    /// The person who asks.
    User,
    /// The model.
    Assistant,
}

/// A message. In JSON it has OpenAI's shape, and its content may be a string or a list of text parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Always plain text to the model, even where it looks like a control marker.
    pub content: String,
    /// What a thinking model wrote before its answer.
    #[serde(rename = "reasoning_content", skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
}

impl Message {
    /// The most that one message, prompt or row of a prompt file may hold.
    pub const LIMIT_BYTES: usize = 8 << 20;

    /// A message with no reasoning.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), reasoning: None }
    }

    /// Refuses text that a chat would refuse as a message: empty, or over the limit.
    pub fn check_text(text: &str) -> Result<()> {
        ensure!(!text.trim().is_empty(), error!(Request, "the prompt is empty").with_hint("give some text"));
        ensure!(
            text.len() <= Self::LIMIT_BYTES,
            error!(Request, "the prompt is over the limit of 8 MiB").with_hint("shorten it")
        );
        Ok(())
    }

    pub(crate) fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, content)
    }

    /// A system prompt, if there is one, and a question.
    pub(crate) fn prompt(system: Option<&str>, question: &str) -> Vec<Self> {
        system.map(|system| Self::new(Role::System, system)).into_iter().chain([Self::user(question)]).collect()
    }
}

impl TryFrom<serde_json::Value> for Message {
    type Error = crate::Error;

    fn try_from(message: serde_json::Value) -> Result<Self> {
        use serde_json::Value;
        let role = Role::deserialize(&message["role"]).map_err(|_| {
            error!(Request, "the role {} isn't supported", message["role"])
                .with_hint("use system, developer, user or assistant")
        })?;
        for key in ["tool_calls", "function_call", "audio"] {
            ensure!(
                message[key].is_null() || message[key] == Value::Array(Vec::new()),
                error!(Request, "`{key}` isn't supported").with_hint("send text only")
            );
        }
        let text_of = |part: &Value| match (&part["type"], &part["text"]) {
            (kind, Value::String(text)) if kind == "text" => Ok(text.clone()),
            (kind, _) => Err(error!(Request, "content of the type {kind} isn't supported").with_hint("send text only")),
        };
        let content = match &message["content"] {
            Value::String(text) => text.clone(),
            Value::Array(parts) => parts.iter().map(text_of).collect::<Result<_>>()?,
            Value::Null if role == Role::Assistant => String::new(),
            _ => return Err(error!(Request, "a message's `content` must be a string or a list of text parts")),
        };
        Ok(Self { role, content, reasoning: message["reasoning_content"].as_str().map(Into::into) })
    }
}
