//! Where a long prompt parts from the latest ones. A client that changes an early word on each request loses its
//! cache, and nothing else would tell its user where to look.

use crate::wire::exchange::Input;
use crate::{Request, Tool};
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

const KEPT_PROMPTS: usize = 16;
/// A parting is told of if both prompts go on for this many tokens after it. Templates rewrite a prompt's very end.
const LEAST_LOST_TOKENS: usize = 128;

#[derive(Default)]
pub struct Partings(Mutex<VecDeque<Seen>>);

struct Seen {
    salt: blake3::Hash,
    tokens: Vec<u32>,
    sketch: Sketch,
}

/// Tells which part of a conversation differs from another's, and holds none of either.
pub struct Sketch {
    tools: blake3::Hash,
    messages: Vec<blake3::Hash>,
}

impl Sketch {
    pub fn of(input: &Input, tools: &[Tool]) -> Self {
        let messages =
            if let Input::Messages(messages) = input { messages.iter().map(hash).collect() } else { Vec::new() };
        Self { tools: hash(&tools), messages }
    }

    fn difference_from(&self, other: &Self) -> String {
        let message = self.messages.iter().zip(&other.messages).position(|(own, others)| own != others);
        match (message, self.tools != other.tools) {
            (Some(index), true) => format!(", with other tools and another message {}", index + 1),
            (Some(index), false) => format!(", in message {}", index + 1),
            (None, true) => ", with other tools".into(),
            (None, false) => String::new(),
        }
    }
}

impl Partings {
    /// Remembers an encoded request, and says where it parts from the one that it begins most like, if that matters.
    pub fn see(&self, request: &Request, sketch: Sketch) -> Option<String> {
        let tokens = request.prompt.token_ids().filter(|tokens| tokens.len() >= LEAST_LOST_TOKENS)?;
        let salt = blake3::hash(request.salt.as_bytes());
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = |earlier: &Seen| earlier.tokens.iter().zip(tokens).take_while(|(one, other)| one == other).count();
        let closest = seen.iter().filter(|earlier| earlier.salt == salt).max_by_key(|earlier| shared(earlier));
        let parting = closest.and_then(|earlier| {
            let (at, len) = (shared(earlier), earlier.tokens.len());
            let place = sketch.difference_from(&earlier.sketch);
            (len.min(tokens.len()) - at >= LEAST_LOST_TOKENS)
                .then(|| format!("stopped matching an earlier prompt of {len} tokens after {at}{place}"))
        });
        seen.retain(|earlier| earlier.salt != salt || !tokens.starts_with(&earlier.tokens));
        if seen.len() == KEPT_PROMPTS {
            seen.pop_front();
        }
        seen.push_back(Seen { salt, tokens: tokens.into(), sketch });
        parting
    }
}

fn hash(value: &impl serde::Serialize) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    serde_json::to_writer(&mut hasher, value).expect("messages and tools are plain data");
    hasher.finalize()
}
