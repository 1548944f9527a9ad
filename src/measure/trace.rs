//! A trace of requests, run through the real prefix tree and eviction policy with no model.

use crate::lines::Lines;
use crate::runtime::probe::{Replay, Rule, TraceRequest};
use crate::{Message, Result};
use std::collections::HashMap;
use std::io::Read;
use std::num::NonZeroU64;

/// Requests, each as the ids of its prompt's blocks.
pub struct Trace {
    requests: Vec<TraceRequest>,
}

/// How a cache chooses what to evict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Eviction {
    /// As a runtime does.
    Learned,
    /// The least recently used.
    Lru,
}

#[derive(serde::Deserialize)]
struct Line {
    hash_ids: Vec<i128>,
    input_length: Option<u64>,
}

impl Trace {
    /// Reads JSON Lines with `hash_ids`, and optionally `input_length`, by which a partial last block is told. Errors
    /// call the content `name`.
    pub fn read(name: &str, content: impl Read, block_tokens: NonZeroU64) -> Result<Self> {
        let mut numbers = HashMap::new();
        let mut number_of = |id: i128| {
            let next = numbers.len() as u32;
            *numbers.entry(id).or_insert(next)
        };
        let mut requests = Vec::new();
        for (text, line) in Lines::new(content, Message::LIMIT_BYTES).zip(1..) {
            let bad = |cause: &dyn std::fmt::Display| {
                error!(Request, "line {line} of {name} isn't a request with `hash_ids` ({cause})").with_hint("fix it")
            };
            let text = text.map_err(|cause| bad(&cause))?;
            if text.trim().is_empty() {
                continue;
            }
            let Line { hash_ids, input_length } = serde_json::from_str(&text).map_err(|cause| bad(&cause))?;
            requests.push(TraceRequest {
                blocks: hash_ids.into_iter().map(&mut number_of).collect(),
                ends_in_partial_block: input_length.is_some_and(|len| len % block_tokens != 0),
            });
        }
        let trace = Self { requests };
        ensure!(
            trace.blocks() > 0,
            error!(Request, "{name} has no blocks").with_hint("give a trace with `hash_ids` on each line")
        );
        Ok(trace)
    }

    /// How many blocks its requests ask for together.
    pub fn blocks(&self) -> usize {
        self.requests.iter().map(|request| request.blocks.len()).sum()
    }

    /// The share of those that a cache of this size would have had.
    pub fn hit_rate(&self, capacity_blocks: u64, policy: Eviction) -> Result<f64> {
        let rule = match policy {
            Eviction::Learned => Rule::Learned,
            Eviction::Lru => Rule::Lru,
        };
        Replay::new(capacity_blocks, rule).hit_rate(&self.requests)
    }
}
