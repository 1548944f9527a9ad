//! Which turns the model sees. It depends on the messages and the settings alone, never on what is cached.
//!
//! Going through the turns in order, whenever one wouldn't leave room for a reply, the oldest leave until half of the
//! room is free. So the view's first turn changes seldom, and the turns between reuse their K/V.

use crate::error::{ErrorKind, Result};
use crate::message::{Message, Role};
use crate::runtime::{Overflow, Prompt, Runtime, Settings, Transcript, Turn};
use std::cell::RefCell;
use std::collections::HashMap;

/// Each text's count of tokens, by its hash.
#[derive(Default)]
pub struct Counts(RefCell<HashMap<blake3::Hash, usize>>);

/// Roughly how many tokens each part of a transcript takes.
pub struct TokenCounts {
    /// The system prompt and the template's own opening.
    pub system: usize,
    /// Each turn's question with the template's markers, and its reply.
    pub turns: Vec<(usize, usize)>,
}

impl Counts {
    pub fn sizes(&self, runtime: &Runtime, transcript: &Transcript, settings: &Settings) -> Result<TokenCounts> {
        let count = |text: Option<&str>| -> Result<usize> {
            let (text, mut known) = (text.unwrap_or_default(), self.0.borrow_mut());
            let hash = blake3::hash(text.as_bytes());
            if let Some(&count) = known.get(&hash) {
                return Ok(count);
            }
            // Text that can never fit needn't be counted exactly.
            let count =
                if runtime.check_bytes(text.len()).is_ok() { runtime.tokenize(text)?.len() } else { runtime.context() };
            Ok(*known.entry(hash).or_insert(count))
        };
        let mut probe = Message::prompt(transcript.system.map(|_| "a"), "a");
        let one = runtime.prompt(&probe, settings)?.len();
        probe.extend([Message::new(Role::Assistant, "a"), Message::user("a")]);
        let markers = runtime.prompt(&probe, settings)?.len().saturating_sub(one + 2);
        let turn = |turn: &Turn| Ok((count(turn.question)? + markers, count(turn.reply)?));
        Ok(TokenCounts {
            system: count(transcript.system)? + one.saturating_sub(markers + 1),
            turns: transcript.turns.iter().map(turn).collect::<Result<_>>()?,
        })
    }

    /// The prompt for a transcript whose last turn has only its question, and the index of the first turn in view.
    pub fn view(&self, runtime: &Runtime, transcript: &Transcript, settings: &Settings) -> Result<(Prompt, usize)> {
        if settings.overflow == Overflow::Error {
            return Ok((runtime.prompt(&transcript.messages(), settings)?, 0));
        }
        let sizes = self.sizes(runtime, transcript, settings)?;
        let limit = runtime.context() - settings.max_tokens.unwrap_or(usize::MAX).min(runtime.context() / 4).max(1);
        let room = limit.saturating_sub(sizes.system);
        let (mut first, mut used) = (0, 0);
        for (index, &(question, reply)) in sizes.turns.iter().enumerate() {
            used += question;
            if used > room {
                while first < index && used > room / 2 {
                    used -= sizes.turns[first].0 + sizes.turns[first].1;
                    first += 1;
                }
            }
            used += reply;
        }
        // The sizes were estimates.
        loop {
            let is_last = first + 1 >= transcript.turns.len();
            match runtime.prompt(&transcript.messages_from(first), settings) {
                Ok(prompt) if is_last || prompt.len() < runtime.context() => return Ok((prompt, first)),
                Err(cause) if is_last || cause.kind() != ErrorKind::ContextFull => return Err(cause),
                _ => first += (transcript.turns.len() - first) / 2,
            }
        }
    }
}
