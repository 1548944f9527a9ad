//! What a reply depends on, besides the model and the messages.

use crate::cache::Priorities;
use crate::engine::Sampling;
use crate::error::{Result, Setting};
use crate::text::Rendering;
use serde::{Deserialize, Serialize};

const MOST_STOPS: usize = 64;
const LONGEST_STOP_BYTES: usize = 1024;
const MOST_LOGPROBS: usize = 1 << 20;

/// How replies are made. Start from [`Runtime::settings`](super::Runtime::settings).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// How each token is chosen.
    pub sampling: Sampling,
    /// Without one, each reply draws its own, and reports it.
    pub seed: Option<u64>,
    /// Without a limit, a reply may fill the context.
    pub max_tokens: Option<usize>,
    /// The answer ends before the first of these.
    pub stop: Vec<String>,
    /// Asks a thinking model's template to think or not to.
    pub think: Option<bool>,
    /// What a chat does when it outgrows the context.
    pub overflow: Overflow,
    /// The date that templates print, as `2025-01-15`. By default today's; a chat keeps the day that it began.
    pub date: Option<String>,
    /// How many of the most likely tokens to report at each position. This isn't saved with a chat.
    #[serde(skip)]
    pub logprobs: Option<usize>,
    /// How much the K/V is worth keeping. This changes no reply, and isn't saved with a chat.
    #[serde(skip)]
    pub priorities: Priorities,
}

/// What a chat does when it outgrows the context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Overflow {
    /// The oldest turns leave the model's view, many at a time. The saved chat keeps them.
    #[default]
    Drop,
    /// The message is refused.
    Error,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        self.sampling.validate()?;
        ensure!(
            self.max_tokens != Some(0),
            error!(Setting, "the token limit 0 is out of range").with_hint("give 1 or more").about(Setting::MaxTokens)
        );
        let plain = self.stop.iter().all(|stop| (1..=LONGEST_STOP_BYTES).contains(&stop.len()));
        ensure!(
            plain && self.stop.len() <= MOST_STOPS,
            error!(Setting, "give at most {MOST_STOPS} stop strings, each of 1 to {LONGEST_STOP_BYTES} bytes")
                .about(Setting::Stop)
        );
        ensure!(
            self.logprobs.is_none_or(|count| count <= MOST_LOGPROBS),
            error!(Setting, "that many log-probabilities are out of range")
                .with_hint(format!("give 0 to {MOST_LOGPROBS}"))
                .about(Setting::Logprobs)
        );
        self.rendering().map(drop)
    }

    /// Fixes the date at today's, unless there is one.
    pub(crate) fn dated(mut self) -> Self {
        self.date.get_or_insert_with(|| jiff::ZonedDateTime::now().date().to_string());
        self
    }

    pub(super) fn rendering(&self) -> Result<Rendering> {
        let parse = |date: &String| {
            date.parse().map_err(|_| {
                error!(Setting, "`{date}` isn't a date").with_hint("write it as 2025-01-15").about(Setting::Date)
            })
        };
        Ok(Rendering {
            date: self.date.as_ref().map_or_else(|| Ok(jiff::ZonedDateTime::now().date()), parse)?,
            think: self.think,
        })
    }
}

/// Small enough to survive any JSON parser.
pub(crate) fn fresh_seed() -> u64 {
    fastrand::u32(..).into()
}
