//! Log-probabilities in OpenAI's two shapes, which other dialects have too. They are written as F32, with no more
//! digits than they have.

use super::model::Model;
use crate::wire::fields::{field, invalid};
use crate::{Result, Update};
use serde::{Serialize, Serializer};
use serde_json::Value;

const MOST_TOP: usize = 20;
/// The most that a response may come to hold as they are,
pub const MOST_HELD: usize = 1 << 22;
/// and as values of JSON.
pub const MOST_HELD_AS_JSON: usize = 1 << 18;

/// A token of a prompt or a reply.
pub struct Scored {
    pub id: u32,
    /// A prompt's first token has none.
    pub logprob: Option<f32>,
    /// The most likely tokens at its position, best first.
    pub top: Vec<(u32, f32)>,
    pub is_given: bool,
}

#[derive(Serialize)]
pub struct Position {
    #[serde(flatten)]
    sampled: Candidate,
    top_logprobs: Vec<Candidate>,
}

#[derive(Serialize)]
struct Candidate {
    token: String,
    logprob: Option<f32>,
    bytes: Vec<u8>,
}

/// The shape that plain completions have.
#[derive(Default, Serialize)]
pub struct Columns {
    tokens: Vec<String>,
    token_logprobs: Vec<Option<f32>>,
    top_logprobs: Vec<Option<ByText>>,
    text_offset: Vec<usize>,
}

/// An object with an entry for each token's text.
struct ByText(Vec<(String, f32)>);

/// How many runners-up are wanted, where `is_wanted` says whether any log-probabilities are.
pub fn top_count(body: &Value, is_wanted: bool) -> Result<Option<usize>> {
    let top = field(body, "top_logprobs")?.unwrap_or(0);
    ensure!(is_wanted || top == 0, invalid("top_logprobs", "needs `logprobs` to be true"));
    check_count(top, "top_logprobs")?;
    Ok(is_wanted.then_some(top))
}

pub fn check_count(count: usize, name: &'static str) -> Result<()> {
    ensure!(count <= MOST_TOP, invalid(name, format!("may be at most {MOST_TOP}")));
    Ok(())
}

impl Scored {
    pub fn of(update: &Update) -> Option<Self> {
        let (&id, logprob, top, is_given) = match update {
            Update::Token { id, logprob: logprob @ Some(_), top_logprobs } => (id, logprob, top_logprobs, false),
            Update::PromptToken { id, logprob, top_logprobs } => (id, logprob, top_logprobs, true),
            _ => return None,
        };
        Some(Self { id, logprob: *logprob, top: top.clone(), is_given })
    }
}

pub fn positions(tokens: &[Scored], model: &dyn Model) -> Vec<Position> {
    let candidate = |id, logprob| {
        let bytes = model.token_bytes(id);
        Candidate { token: String::from_utf8_lossy(&bytes).into(), logprob, bytes }
    };
    let position = |token: &Scored| Position {
        sampled: candidate(token.id, token.logprob),
        top_logprobs: token.top.iter().map(|&(id, logprob)| candidate(id, Some(logprob))).collect(),
    };
    tokens.iter().map(position).collect()
}

/// By way of text, since a value would otherwise hold each number as F64, with more digits.
pub fn as_value(numbers: &impl Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(numbers).expect("it is plain data")).expect("it has just been written")
}

impl Columns {
    /// `offset` is where these tokens begin, and is moved past them. `echo` is the prompt's text.
    pub fn of(tokens: &[Scored], model: &dyn Model, echo: &str, offset: &mut Offset) -> Self {
        let mut columns = Self::default();
        for token in tokens {
            let bytes_of = |id| if token.is_given { model.raw_token_bytes(id) } else { model.token_bytes(id) };
            let own = bytes_of(token.id);
            columns.text_offset.push(offset.pass(if token.is_given { offset.part_in(echo, &own) } else { &own }));
            columns.tokens.push(spelt(own));
            columns.token_logprobs.push(token.logprob);
            let top = token.top.iter().map(|&(id, logprob)| (spelt(bytes_of(id)), logprob));
            columns.top_logprobs.push(token.logprob.map(|_| ByText(top.collect())));
        }
        columns
    }
}

/// A place in a choice's text.
#[derive(Clone, Copy, Default)]
pub struct Offset {
    bytes: usize,
    /// Those that have begun.
    chars: usize,
}

impl Offset {
    /// As much of a prompt's token as its text has here. The model may have added a first token, or a space.
    fn part_in<'a>(self, echo: &str, token: &'a [u8]) -> &'a [u8] {
        let rest = echo.as_bytes().get(self.bytes..).unwrap_or_default();
        let found = [token, token.strip_prefix(b" ").unwrap_or(token)].into_iter().find(|part| rest.starts_with(part));
        found.unwrap_or(if self.bytes == 0 { &[] } else { token })
    }

    /// Moves past these bytes, and gives the character that they begin in.
    fn pass(&mut self, bytes: &[u8]) -> usize {
        let begins_char = |byte: &&u8| **byte & 0xc0 != 0x80;
        let start = self.chars.saturating_sub(usize::from(bytes.first().is_some_and(|first| !begins_char(&first))));
        self.bytes += bytes.len();
        self.chars += bytes.iter().filter(begins_char).count();
        start
    }
}

/// OpenAI spells part of a character as `bytes:\xe2`, so that such tokens can be told apart.
fn spelt(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|part| format!("bytes:{}", part.as_bytes().escape_ascii()))
}

/// Of tokens with the same text, the most likely one stands.
impl Serialize for ByText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_first = |&index: &usize| self.0[..index].iter().all(|(earlier, _)| *earlier != self.0[index].0);
        serializer.collect_map((0..self.0.len()).filter(is_first).map(|index| (&self.0[index].0, self.0[index].1)))
    }
}
