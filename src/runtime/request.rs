//! The one way to ask a runtime for work. Chats, sequences, batches and the server all make these.

use super::claim::Claim;
use super::prompt::Prompt;
use super::settings::Settings;
use crate::cache::Storing;
use crate::step::Token;

/// Work for [`Runtime::submit`](crate::Runtime::submit). Start from [`Request::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// What the model reads.
    pub prompt: Prompt,
    /// How the reply is made.
    pub settings: Settings,
    /// What to do after the prompt. By default, reply.
    pub goal: Goal,
    /// Which of its K/V goes to disk. By default, all.
    pub storing: Storing,
    /// Requests share K/V only if their salts are equal.
    pub salt: String,
    /// Keeps its K/V from being evicted for as long as the handle lives. Other requests can't use that memory.
    pub hold: bool,
    /// Gives each token of the prompt as an [`Update::PromptToken`](crate::Update::PromptToken) first. All of the
    /// prompt is then computed, whatever is cached.
    pub score_prompt: bool,
    pub(super) inner: Inner,
}

/// What a request is for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Goal {
    /// Generate, until an end token, a stop string or a limit.
    Reply,
    /// Only compute the prompt's K/V, for later requests to reuse. The reply has no tokens.
    Prefill,
    /// Take these tokens as the reply, and give each one's log-probability in
    /// [`Reply::token_logprobs`](crate::Reply::token_logprobs).
    Score(Vec<u32>),
}

/// What only the runtime's own parts ask for.
#[derive(Clone, Debug, Default)]
pub(super) struct Inner {
    pub claim: Claim,
    /// Gives way to every other request.
    pub background: bool,
    /// Text that the reply may resemble, such as the one that it replaces.
    pub draft_sources: Vec<Token>,
    /// For a reply that comes in parts: how many of the prompt's last tokens are its earlier parts.
    pub continued: Option<usize>,
    /// Tokens that the reply begins with, as if it had sampled them. It is given whole, with their text.
    pub kept: Vec<Token>,
    pub past_end_tokens: bool,
    pub keep_logits: bool,
}

impl Inner {
    /// The place in the whole reply of the first token to be sampled.
    pub fn first_index(&self) -> usize {
        self.continued.unwrap_or(0) + self.kept.len()
    }
}

impl Request {
    /// A request for one reply.
    pub fn new(prompt: Prompt, settings: &Settings) -> Self {
        Self {
            prompt,
            settings: settings.clone(),
            goal: Goal::Reply,
            storing: Storing::Always,
            salt: String::new(),
            hold: false,
            score_prompt: false,
            inner: Inner::default(),
        }
    }
}
