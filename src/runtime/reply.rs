//! A reply, and what can be seen of it while it is made.

use super::settings::Settings;
use crate::engine::FinishReason;
use crate::message::{Message, Role};
use crate::tool::ToolCall;
use serde::{Serialize, Serializer};
use std::time::Instant;

/// A finished reply. It serializes as the record that `--json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename = "reply")]
#[non_exhaustive]
pub struct Reply {
    /// The answer, without reasoning, calls or any stop string.
    pub text: String,
    /// What a thinking model wrote first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// The calls that it made. One that a limit cut short isn't among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Where the answer is one of [several](crate::Constraint::Choices), each with its log-probability as the whole
    /// answer. A reply that ended in its reasoning, or in calls, has none.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_object")]
    pub choice_logprobs: Option<Vec<(String, f32)>>,
    /// Every sampled token, any end token included.
    pub token_ids: Vec<u32>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The stop string that ended it, if one did. It isn't part of the JSON record.
    #[serde(skip)]
    pub stop_string: Option<String>,
    /// With the same model, context size, messages and settings, the date included, this gives the same reply again.
    pub seed: u64,
    /// BLAKE3 of the raw F32 logits behind every id in `token_ids`, in hex.
    pub logits_hash: String,
    /// The length of the prompt.
    pub prompt_tokens: usize,
    /// How much of the prompt wasn't computed.
    pub cached_tokens: usize,
    /// How much of `cached_tokens` came from disk.
    pub disk_tokens: usize,
    /// How many of the tokens a draft had guessed.
    pub drafted_tokens: usize,
    /// How many of a chat's oldest turns were out of the model's view.
    pub dropped_turns: usize,
    /// Whether the K/V came from a shifted erase, so that the reply may differ from a cold run's.
    pub approximate: bool,
    /// The time from the request to its first token.
    pub first_token_ms: f64,
    /// The time from the request to its end.
    pub total_ms: f64,
    /// The prompt, if log-probabilities were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_token_ids: Option<Vec<u32>>,
    /// For each token, the most likely ones with their log-probabilities, before any sampling setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_logprobs: Option<Vec<Vec<(u32, f32)>>>,
    /// Each token's own log-probability, if any were asked for. It isn't part of the JSON record.
    #[serde(skip)]
    pub token_logprobs: Option<Vec<f32>>,
}

impl Reply {
    pub(super) fn begun(prompt: &[u32], seed: u64, settings: &Settings) -> Self {
        let logprobs = settings.logprobs.is_some();
        Self {
            text: String::new(),
            reasoning: None,
            tool_calls: Vec::new(),
            choice_logprobs: None,
            token_ids: Vec::new(),
            finish_reason: FinishReason::Interrupted,
            stop_string: None,
            seed,
            logits_hash: String::new(),
            prompt_tokens: prompt.len(),
            cached_tokens: 0,
            disk_tokens: 0,
            drafted_tokens: 0,
            dropped_turns: 0,
            approximate: false,
            first_token_ms: 0.0,
            total_ms: 0.0,
            prompt_token_ids: logprobs.then(|| prompt.into()),
            top_logprobs: logprobs.then(Vec::new),
            token_logprobs: logprobs.then(Vec::new),
        }
    }

    pub(super) fn end_clock(&mut self, started: Instant) {
        self.total_ms = milliseconds(started);
    }

    /// The reply as the next message of its conversation.
    pub fn message(&self) -> Message {
        let answer = Message::new(Role::Assistant, &self.text);
        Message { reasoning: self.reasoning.clone(), tool_calls: self.tool_calls.clone(), ..answer }
    }

    /// Tokens a second after the first.
    pub fn decode_tps(&self) -> f64 {
        self.token_ids.len().saturating_sub(1) as f64 * 1000.0 / (self.total_ms - self.first_token_ms).max(1e-3)
    }
}

pub(super) fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_micros() as f64 / 1000.0
}

fn as_object<S: Serializer>(pairs: &Option<Vec<(String, f32)>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().flatten().map(|(name, value)| (name, value)))
}

/// What a [`Handle`](crate::Handle) gives while its reply is made.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Update {
    /// Some more of the prompt has been read.
    #[non_exhaustive]
    Prompt {
        /// Tokens that have their K/V.
        done: usize,
        /// Tokens in all.
        total: usize,
    },
    /// One more token of the prompt, if [`Request::score_prompt`](crate::Request::score_prompt) is set.
    #[non_exhaustive]
    PromptToken {
        /// The token.
        id: u32,
        /// Its log-probability. The first token has none.
        logprob: Option<f32>,
        /// As many of the most likely tokens as [`Settings::logprobs`] says, best first.
        top_logprobs: Vec<(u32, f32)>,
    },
    /// The reply has one more token. Any text that it completes comes next.
    #[non_exhaustive]
    Token {
        /// The token.
        id: u32,
        /// Its log-probability, if [`Settings::logprobs`] is set.
        logprob: Option<f32>,
        /// That many of the most likely tokens, best first.
        top_logprobs: Vec<(u32, f32)>,
    },
    /// More of the reasoning.
    Reasoning(String),
    /// More of the answer. The pieces are whole characters, and join to [`Reply::text`].
    Text(String),
    /// A call begins. No text follows the first.
    #[non_exhaustive]
    CallStart {
        /// The call's id.
        id: String,
        /// The tool's name.
        name: String,
    },
    /// More of its arguments. The pieces join to [`ToolCall::arguments`].
    Arguments(String),
    /// That call is whole.
    Call(ToolCall),
}

impl Update {
    pub(super) fn as_event(&self) -> Event<'_> {
        match self {
            &Self::Prompt { done, total } => Event::Prompt { done, total },
            Self::PromptToken { .. } | Self::Token { .. } | Self::CallStart { .. } | Self::Arguments(_) => {
                Event::Waiting
            }
            Self::Call(call) => Event::Call(call),
            Self::Reasoning(text) => Event::Reasoning(text),
            Self::Text(text) => Event::Text(text),
        }
    }
}

/// What a callback is shown while a reply is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Some more of the prompt has been read.
    #[non_exhaustive]
    Prompt {
        /// Tokens that have their K/V.
        done: usize,
        /// Tokens in all.
        total: usize,
    },
    /// More of the reasoning.
    Reasoning(&'a str),
    /// More of the answer. The pieces are whole characters, and join to [`Reply::text`].
    Text(&'a str),
    /// There is nothing to show for the moment. This is a chance to stop.
    Waiting,
    /// In a [replay](crate::Chat::replay), the reply to this turn begins.
    Turn(usize),
    /// The model has made a call.
    Call(&'a ToolCall),
    /// Among [several takes](crate::Chat::make_takes), the next event is of the new one with this index.
    Take(usize),
}
