//! What a reply depends on, besides the model and the messages.

use crate::cache::Priorities;
use crate::constraint::Constraint;
use crate::engine::Sampling;
use crate::error::{Error, Result, Setting, excerpt, suggestion};
use crate::text::{self, Rendering};
use crate::tool::{Tool, ToolChoice};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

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
    /// What is added to some tokens' logits before sampling, from -100 to 100.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub logit_bias: BTreeMap<u32, f32>,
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
    /// Once its reasoning has this many tokens, and has finished a character, the model is made to answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_budget: Option<usize>,
    /// What the answer must fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<Constraint>,
    /// What the model may call. A call's arguments always fit its tool's schema.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Tool>,
    /// Whether it must, or mustn't.
    #[serde(skip_serializing_if = "ToolChoice::is_auto")]
    pub tool_choice: ToolChoice,
    /// Allows only one call in a reply.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub single_call: bool,
    /// The answer begins with this text, and the model goes on from it, with no reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_start: Option<String>,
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
    /// From the least.
    pub(super) const ALL: [Self; 6] = [Self::Minimal, Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];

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
    /// Refuses settings that are out of range or can't be enforced, as any request with them would.
    pub fn validate(&self) -> Result<()> {
        self.sampling.validate()?;
        ensure!(
            self.logit_bias.values().all(|bias| (-100.0..=100.0).contains(bias)),
            Error::invalid(Setting::LogitBias, "has a bias that is out of range").with_hint("give -100 to 100")
        );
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
        self.constraint.as_ref().map_or(Ok(()), text::check_constraint)?;
        text::check_tools(&self.tools)?;
        self.check_tool_choice()?;
        self.check_conflicts()
    }

    /// Settings without tools may be a preset's, whose requests bring their own.
    fn check_tool_choice(&self) -> Result<()> {
        let (ToolChoice::Named(name), [_, ..]) = (&self.tool_choice, &self.tools[..]) else { return Ok(()) };
        let names = || self.tools.iter().map(|tool| tool.name.as_str()).chain(["auto", "none", "required"]);
        ensure!(
            self.tools.iter().any(|tool| tool.name == *name),
            Error::invalid(Setting::ToolChoice, format!("names `{}`, which is no tool", excerpt(name, 40)))
                .with_hint(suggestion(name, names()).unwrap_or("give auto, none, required or a tool's name".into()))
        );
        Ok(())
    }

    /// Refuses two settings of which one would have to be ignored.
    fn check_conflicts(&self) -> Result<()> {
        let conflict = |one: Setting, other: Setting, why: &str| {
            Error::invalid(one, phrase!["can't go with ", other, ", since ", why]).with_hint("leave one out")
        };
        if let Some(constraint) = self.constraint.as_ref().filter(|_| !self.stop.is_empty()) {
            return Err(conflict(Setting::Stop, constraint.setting(), "an answer that it cut wouldn't fit"));
        }
        let Some(start) = &self.reply_start else { return Ok(()) };
        ensure!(!start.is_empty(), Error::invalid(Setting::ReplyStart, "is empty").with_hint("leave it out"));
        ensure!(self.think != Some(true), conflict(Setting::ReplyStart, Setting::Think, "reasoning would come first"));
        ensure!(
            !self.tool_choice.forces_a_call(),
            conflict(Setting::ReplyStart, Setting::ToolChoice, "a reply that must be a call has no text")
        );
        Ok(())
    }

    /// Whether it asks for a call, and has nothing to call.
    pub(super) fn lacks_tools(&self) -> bool {
        self.tool_choice.forces_a_call() && self.tools.is_empty()
    }

    /// Whether anything but sampling and stop strings shapes the reply.
    pub(crate) fn is_guided(&self) -> bool {
        self.constraint.is_some() || !self.tools.is_empty() || self.reply_start.is_some()
    }

    /// The same settings for a reply that nothing else shapes.
    pub(crate) fn unguided(self) -> Self {
        Self { constraint: None, tools: Vec::new(), tool_choice: ToolChoice::Auto, reply_start: None, ..self }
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

    /// Of that part, only what differs from `usual`.
    pub(super) fn changes_from(&self, usual: &Self) -> Map<String, Value> {
        let [own, usual] = [self, usual].map(Self::to_saved);
        let fields = own.as_object().into_iter().flatten();
        fields
            .filter(|&(name, value)| *value != usual[name])
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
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
        let think = self.think.or(self.reply_start.as_ref().map(|_| false));
        Ok(Rendering::new(date, think, self.effort.map(Effort::name)))
    }
}

fn today() -> jiff::civil::Date {
    jiff::ZonedDateTime::now().date()
}

/// Small enough to survive any JSON parser.
pub(super) fn fresh_seed() -> u64 {
    fastrand::u32(..).into()
}
