//! What the engine is asked to do, and what it reports.

use super::lease::Lease;
use super::sampler::Sampling;
use super::tokens::Tokens;
use crate::cache::{Match, Terms};
use crate::error::Result;
use crate::guide::Guide;
use crate::step::Token;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub struct Job {
    pub tokens: Tokens,
    pub terms: Terms,
    pub goal: Goal,
    /// Positions that later prompts are likely to part from, where a recurrent model's state is worth keeping.
    pub edges: Vec<usize>,
    /// Runs only while nothing else wants to, and ends when something does.
    pub background: bool,
    pub wishes: Arc<Wishes>,
    pub sink: Box<dyn Sink>,
}

/// What a job's caller wants of it now. The engine looks before each step.
#[derive(Default)]
pub struct Wishes {
    pub cancel: AtomicBool,
    /// The engine doesn't look at a paused job again until it is [woken](super::Engine::wake).
    pub pause: AtomicBool,
}

pub enum Goal {
    /// Only compute the K/V.
    Prefill,
    /// Give the sink each token from position `next` on, which is at least 1, with the logits that came before it.
    Score {
        next: usize,
    },
    Generate(Generate),
}

pub struct Generate {
    pub sampling: Sampling,
    pub seed: u64,
    /// The index in the reply of the first new token, which isn't 0 when a reply is continued.
    pub first_index: usize,
    /// At least 1.
    pub max_tokens: usize,
    pub end_tokens: Arc<[Token]>,
    /// Tokens that are never chosen.
    pub suppressed: Arc<[Token]>,
    /// What is added to some tokens' logits. They are all in the vocabulary.
    pub biases: Vec<(Token, f32)>,
    pub guide: Option<Box<dyn Guide>>,
    /// If drafts are on: tokens to propose from besides the sequence's own.
    pub draft_sources: Option<Vec<Token>>,
}

/// Called on the driver's thread, so it must not block.
pub trait Sink: Send {
    /// How much of the prompt has its K/V.
    fn progress(&mut self, _done: usize, _total: usize) {}
    /// A token of the prompt, from a job that scores it before this one runs. The first has no logits.
    fn prompt_token(&mut self, _token: Token, _logits: Option<&[f32]>) {}
    fn token(&mut self, token: Token, logits: &[f32]) -> Flow;
    /// The jobs that it gives run next, before any that wait.
    fn finish(self: Box<Self>, outcome: Result<Outcome>) -> Vec<Job>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Stop,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// An end token, a stop string, or the end of what a constraint allows.
    Stop,
    /// The token limit, or the end of the context.
    Length,
    /// The caller stopped it.
    Interrupted,
    /// The model has called tools, and waits for their results.
    ToolCalls,
}

pub struct Outcome {
    pub reason: FinishReason,
    pub reused: Match,
    /// Generated tokens that a draft had proposed.
    pub drafted: usize,
    pub lease: Option<Lease>,
}
