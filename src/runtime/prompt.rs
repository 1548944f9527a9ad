//! What a request begins from: messages, plain text or tokens.

use crate::engine::Tokens;
use crate::message::Message;
use crate::text::Start;

/// What the model is given to read.
#[derive(Clone, Debug)]
pub struct Prompt(pub(super) Given);

#[derive(Clone, Debug)]
pub(super) enum Given {
    Messages(Vec<Message>),
    Text(String),
    Raw(String),
    Encoded(Encoded),
}

/// A prompt as the engine sees it.
#[derive(Clone, Debug)]
pub(super) struct Encoded {
    pub tokens: Tokens,
    /// Whether the reply begins a message, rather than going on with the text.
    pub opens_message: bool,
    /// Whether the reply begins with reasoning, or may.
    pub start: Start,
    /// The start of the reply, if the tokens end with that.
    pub reply_start: Option<String>,
    pub shows_tools: bool,
}

impl Prompt {
    /// A conversation, which goes through the model's chat template.
    pub fn messages(messages: impl Into<Vec<Message>>) -> Self {
        Self(Given::Messages(messages.into()))
    }

    /// A conversation of one question.
    pub fn question(text: impl Into<String>) -> Self {
        Self::messages([Message::user(text)])
    }

    /// Plain text to go on with, after the model's first token if it has one. Control markers in it stay text.
    pub fn text(text: impl Into<String>) -> Self {
        Self(Given::Text(text.into()))
    }

    /// The same for a prompt that has been through a template of the caller's own. Control markers in it are tokens,
    /// and the first token isn't added twice.
    pub fn raw(text: impl Into<String>) -> Self {
        Self(Given::Raw(text.into()))
    }

    /// Exactly these tokens.
    pub fn tokens(ids: impl Into<Vec<u32>>) -> Self {
        Encoded::plain(Tokens::new(ids.into())).into()
    }

    /// Its tokens, if it was made from them or has been [encoded](crate::Runtime::encode).
    pub fn token_ids(&self) -> Option<&[u32]> {
        match &self.0 {
            Given::Encoded(encoded) => Some(&encoded.tokens.ids),
            Given::Messages(_) | Given::Text(_) | Given::Raw(_) => None,
        }
    }
}

impl Encoded {
    pub fn plain(tokens: Tokens) -> Self {
        Self { tokens, opens_message: false, start: Start::Answer, reply_start: None, shows_tools: false }
    }

    pub fn len(&self) -> usize {
        self.tokens.ids.len()
    }
}

impl From<Encoded> for Prompt {
    fn from(encoded: Encoded) -> Self {
        Self(Given::Encoded(encoded))
    }
}

/// As much of a reply's start as the prompt has. A last space is left to the model, since tokens begin with theirs.
pub(super) fn without_last_space(reply_start: &str) -> &str {
    reply_start.strip_suffix(' ').unwrap_or(reply_start)
}
