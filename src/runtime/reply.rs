//! A reply, and what can be seen of it while it is made.

use crate::engine::FinishReason;
use crate::message::{Message, Role};
use serde::Serialize;

/// A finished reply. It serializes as the record that `--json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename = "reply")]
#[non_exhaustive]
pub struct Reply {
    /// The answer, without reasoning or any stop string.
    pub text: String,
    /// What a thinking model wrote first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<String>,
    /// Every sampled token, the end token included.
    pub token_ids: Vec<u32>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// With the same messages and settings, this gives the same reply again.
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
}

impl Reply {
    pub(super) fn begun(prompt: &[u32], seed: u64, approximate: bool, logprobs: bool) -> Self {
        Self {
            text: String::new(),
            reasoning: None,
            token_ids: Vec::new(),
            finish_reason: FinishReason::Interrupted,
            seed,
            logits_hash: String::new(),
            prompt_tokens: prompt.len(),
            cached_tokens: 0,
            disk_tokens: 0,
            drafted_tokens: 0,
            dropped_turns: 0,
            approximate,
            first_token_ms: 0.0,
            total_ms: 0.0,
            prompt_token_ids: logprobs.then(|| prompt.into()),
            top_logprobs: logprobs.then(Vec::new),
        }
    }

    /// The reply as the next message of its conversation.
    pub fn message(&self) -> Message {
        Message { reasoning: self.reasoning.clone(), ..Message::new(Role::Assistant, &self.text) }
    }

    /// Tokens a second after the first.
    pub(crate) fn decode_tps(&self) -> f64 {
        self.token_ids.len().saturating_sub(1) as f64 * 1000.0 / (self.total_ms - self.first_token_ms).max(1e-3)
    }
}

/// What happens while a reply is made.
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
    /// Nothing has happened for a moment. This is a chance to stop.
    Waiting,
}
