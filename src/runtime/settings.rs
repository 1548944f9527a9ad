//! What a reply depends on, besides the model and the messages.

use crate::cache::Priorities;
use crate::engine::Sampling;
use crate::error::{Result, Setting};
use crate::text::Rendering;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// How hard to think, for a model whose template takes that. Any other refuses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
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

/// How hard a model thinks. Its template may know only some of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are the levels")]
pub enum Effort {
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Minimal => "minimal",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::XHigh => "xhigh",
            Self::Max => "max",
        }
    }
}

impl Settings {
    /// Refuses settings that are out of range, as any request with them would.
    pub fn validate(&self) -> Result<()> {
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
        self.rendering()?;
        Ok(())
    }

    /// Fixes the date at today's, unless there is one.
    #[must_use]
    pub fn dated(mut self) -> Self {
        self.date.get_or_insert_with(|| today().to_string());
        self
    }

    /// Draws a seed, unless there is one.
    #[must_use]
    pub fn seeded(mut self) -> Self {
        self.seed.get_or_insert_with(fresh_seed);
        self
    }

    /// The part that is saved with a chat.
    pub(super) fn to_saved(&self) -> Value {
        serde_json::to_value(self).expect("settings are plain data")
    }

    /// Of that part, only what isn't the default.
    pub(super) fn to_saved_changes(&self) -> Value {
        let usual = Self::default().to_saved();
        let mut saved = self.to_saved();
        if let Some(fields) = saved.as_object_mut() {
            fields.retain(|name, value| *value != usual[name]);
        }
        saved
    }

    /// These settings, but for those that `saved` has.
    pub(super) fn overlaid_with(self, saved: &Value) -> Self {
        let mut merged = self.to_saved();
        for (name, value) in saved.as_object().into_iter().flatten() {
            merged[name] = value.clone();
        }
        serde_json::from_value(merged).unwrap_or(self)
    }

    pub(super) fn rendering(&self) -> Result<Rendering> {
        let date = match &self.date {
            Some(date) => date.parse().map_err(|_| {
                error!(Setting, "`{date}` isn't a date").with_hint("write it as 2025-01-15").about(Setting::Date)
            })?,
            None => today(),
        };
        Ok(Rendering::new(date, self.think, self.effort.map(Effort::name)))
    }
}

fn today() -> jiff::civil::Date {
    jiff::ZonedDateTime::now().date()
}

/// Small enough to survive any JSON parser.
pub(super) fn fresh_seed() -> u64 {
    fastrand::u32(..).into()
}
