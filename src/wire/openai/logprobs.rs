//! Log-probabilities in OpenAI's two shapes. They are written as F32, with no more digits than they have.

use serde::{Serialize, Serializer};

/// A token of a reply.
pub struct Scored {
    pub id: u32,
    pub logprob: f32,
    /// The most likely tokens at its position, best first.
    pub top: Vec<(u32, f32)>,
}

pub type TokenBytes = dyn Fn(u32) -> Vec<u8> + Send;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Logprobs {
    Chat { content: Vec<Position>, refusal: () },
    Text { tokens: Vec<String>, token_logprobs: Vec<f32>, top_logprobs: Vec<ByText>, text_offset: Vec<usize> },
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
    logprob: f32,
    bytes: Vec<u8>,
}

/// An object with an entry for each token's text.
pub struct ByText(Vec<(String, f32)>);

impl Logprobs {
    pub fn for_chat(tokens: &[Scored], token_bytes: &TokenBytes) -> Self {
        let candidate = |id, logprob| {
            let bytes = token_bytes(id);
            Candidate { token: String::from_utf8_lossy(&bytes).into(), logprob, bytes }
        };
        let position = |token: &Scored| Position {
            sampled: candidate(token.id, token.logprob),
            top_logprobs: token.top.iter().map(|&(id, logprob)| candidate(id, logprob)).collect(),
        };
        Self::Chat { content: tokens.iter().map(position).collect(), refusal: () }
    }

    /// `written_chars` is the length of the tokens before these, and is moved past them.
    pub fn for_text(tokens: &[Scored], token_bytes: &TokenBytes, written_chars: &mut usize) -> Self {
        let text = |id| String::from_utf8_lossy(&token_bytes(id)).into_owned();
        let texts: Vec<String> = tokens.iter().map(|token| text(token.id)).collect();
        let mut text_offset = Vec::new();
        for text in &texts {
            text_offset.push(*written_chars);
            *written_chars += text.chars().count();
        }
        let top = |token: &Scored| ByText(token.top.iter().map(|&(id, logprob)| (text(id), logprob)).collect());
        Self::Text {
            tokens: texts,
            token_logprobs: tokens.iter().map(|token| token.logprob).collect(),
            top_logprobs: tokens.iter().map(top).collect(),
            text_offset,
        }
    }
}

/// Of tokens with the same text, the most likely one stands.
impl Serialize for ByText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_first = |&index: &usize| self.0[..index].iter().all(|(earlier, _)| *earlier != self.0[index].0);
        serializer.collect_map((0..self.0.len()).filter(is_first).map(|index| (&self.0[index].0, self.0[index].1)))
    }
}
