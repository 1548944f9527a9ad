//! Which turns the model sees. It depends on the messages and the settings alone, never on what is cached.
//!
//! Going through the turns in order, whenever one wouldn't leave room for a reply, the oldest leave until half of the
//! room is free. So the view's first turn changes seldom, and the turns between reuse their K/V.

use crate::error::{ErrorKind, Result};
use crate::message::{Message, Role};
use crate::runtime::instance::Runtime;
use crate::runtime::prompt::Encoded;
use crate::runtime::settings::{Overflow, Settings};
use crate::session::Transcript;
use std::cell::RefCell;
use std::collections::HashMap;

/// At most this part of the context is kept free for a reply.
const REPLY_DIVISOR: usize = 4;
/// About what a call and its result take besides their text.
const CALL_TOKENS: usize = 24;

/// What the model sees of a transcript whose last turn has no reply yet.
pub struct View {
    pub prompt: Encoded,
    pub dropped_turns: usize,
}

/// How a chat fills the context.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fill {
    /// The tokens that the next question will follow.
    pub tokens: usize,
    /// How many of those the chat holds the K/V of.
    pub held_tokens: usize,
    /// How many of the oldest turns the next question would have out of view.
    pub dropped_turns: usize,
    /// An estimate of the system prompt with the template's own opening.
    pub system_tokens: usize,
    /// An estimate of each turn, in view or not.
    pub turns: Vec<TurnSize>,
}

/// Roughly how many tokens a turn takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TurnSize {
    /// The question and any calls and results, with the template's markers for the whole turn.
    pub question: usize,
    /// The reply.
    pub reply: usize,
}

/// Roughly how many tokens each part of a transcript takes.
pub struct TokenCounts {
    pub system: usize,
    pub turns: Vec<TurnSize>,
}

/// Each text's count of tokens, by its hash.
#[derive(Default)]
pub struct Counts(RefCell<HashMap<blake3::Hash, usize>>);

impl Counts {
    pub fn view(&self, runtime: &Runtime, transcript: &Transcript, settings: &Settings) -> Result<View> {
        self.view_before(0, runtime, transcript, settings)
    }

    /// The same for a reply that has `reply_len` tokens already. More turns leave only if those wouldn't fit.
    pub fn view_before(
        &self,
        reply_len: usize,
        runtime: &Runtime,
        transcript: &Transcript,
        settings: &Settings,
    ) -> Result<View> {
        if settings.overflow == Overflow::Error {
            return Ok(View { prompt: runtime.render(&transcript.messages(), settings)?, dropped_turns: 0 });
        }
        let sizes = self.sizes(runtime, transcript, settings)?;
        let reply_room = settings.max_tokens.unwrap_or(usize::MAX).min(runtime.context() / REPLY_DIVISOR).max(1);
        let room = (runtime.context() - reply_room).saturating_sub(sizes.system);
        let mut dropped_turns = turns_to_drop(&sizes.turns, room);
        // The sizes were estimates.
        loop {
            let is_last = dropped_turns + 1 >= transcript.turns.len();
            match runtime.render(&transcript.messages_from(dropped_turns), settings) {
                Ok(prompt) if is_last || prompt.len() + reply_len < runtime.context() => {
                    return Ok(View { prompt, dropped_turns });
                }
                Err(cause) if is_last || cause.kind() != ErrorKind::ContextFull => return Err(cause),
                _ => dropped_turns += (transcript.turns.len() - dropped_turns) / 2,
            }
        }
    }

    pub fn sizes(&self, runtime: &Runtime, transcript: &Transcript, settings: &Settings) -> Result<TokenCounts> {
        // Each text of these two probes is one token, so what they have besides is the template's.
        let mut probe = Message::prompt(transcript.system.map(|_| "a"), "a");
        let one_turn = runtime.render(&probe, settings)?.len();
        probe.extend([Message::new(Role::Assistant, "a"), Message::user("a")]);
        let markers = runtime.render(&probe, settings)?.len().saturating_sub(one_turn + 2);

        let system = self.count(runtime, transcript.system)? + one_turn.saturating_sub(markers + 1);
        let mut turns = Vec::new();
        for turn in &transcript.turns {
            let mut question = self.count(runtime, turn.question)? + markers;
            for message in turn.tool_use {
                question += self.count(runtime, Some(&message.content))? + markers / 2;
                for call in &message.tool_calls {
                    question += self.count(runtime, Some(&call.arguments))? + CALL_TOKENS;
                }
            }
            turns.push(TurnSize { question, reply: self.count(runtime, turn.reply)? });
        }
        Ok(TokenCounts { system, turns })
    }

    fn count(&self, runtime: &Runtime, text: Option<&str>) -> Result<usize> {
        let text = text.unwrap_or_default();
        let hash = blake3::hash(text.as_bytes());
        if let Some(&count) = self.0.borrow().get(&hash) {
            return Ok(count);
        }
        // Text that can never fit needn't be counted exactly.
        let may_fit = runtime.check_size(&[text]).is_ok();
        let count = if may_fit { runtime.tokenize(text)?.len() } else { runtime.context() };
        self.0.borrow_mut().insert(hash, count);
        Ok(count)
    }
}

fn turns_to_drop(turns: &[TurnSize], room: usize) -> usize {
    let mut dropped = 0;
    let mut used = 0;
    for (index, turn) in turns.iter().enumerate() {
        used += turn.question;
        if used > room {
            while dropped < index && used > room / 2 {
                used -= turns[dropped].question + turns[dropped].reply;
                dropped += 1;
            }
        }
        used += turn.reply;
    }
    dropped
}
