//! Replies in the shapes of OpenAI's responses, whole or as chunks.

use super::completion::{Api, Shape};
use super::objects::Card;
use crate::{FinishReason, Reply, Update};
use serde_json::{Value, json};

/// The last event of a stream.
pub const END_OF_STREAM: &str = "[DONE]";

/// Gathers the choices of one request.
pub struct Response {
    shape: Shape,
    envelope: Value,
    choices: Vec<Choice>,
    token_bytes: Box<dyn Fn(u32) -> Vec<u8> + Send>,
}

/// News of one choice.
pub enum Part {
    Update(Update),
    Reply(Box<Reply>),
}

#[derive(Default)]
struct Choice {
    is_opened: bool,
    /// Tokens whose log-probabilities are yet to be written.
    unwritten: Vec<Scored>,
    written_chars: usize,
    reply: Option<Box<Reply>>,
}

struct Scored {
    id: u32,
    logprob: f32,
    top: Vec<(u32, f32)>,
}

impl Response {
    pub fn new(shape: Shape, card: &Card, token_bytes: impl Fn(u32) -> Vec<u8> + Send + 'static) -> Self {
        let (prefix, object) = match shape.api {
            Api::Chat if shape.streamed => ("chatcmpl", "chat.completion.chunk"),
            Api::Chat => ("chatcmpl", "chat.completion"),
            Api::Text => ("cmpl", "text_completion"),
        };
        let envelope = json!({
            "id": format!("{prefix}-{:032x}", fastrand::u128(..)),
            "object": object,
            "created": jiff::Timestamp::now().as_second(),
            "model": card.name,
            "system_fingerprint": card.fingerprint[..16],
        });
        let choices = (0..shape.choices).map(|_| Choice::default()).collect();
        Self { shape, envelope, choices, token_bytes: Box::new(token_bytes) }
    }

    /// Keeps a part for the whole response.
    pub fn gather(&mut self, index: usize, part: Part) {
        let choice = &mut self.choices[index];
        match part {
            Part::Update(Update::Token { id, logprob: Some(logprob), top_logprobs: top }) => {
                choice.unwritten.push(Scored { id, logprob, top });
            }
            Part::Update(_) => {}
            Part::Reply(reply) => choice.reply = Some(reply),
        }
    }

    pub fn whole(mut self) -> Value {
        let mut choices = Vec::new();
        for index in 0..self.choices.len() {
            let reply = self.choices[index].reply.as_deref();
            let mut message = json!({ "role": "assistant", "content": reply.map_or("", |reply| &reply.text) });
            if let Some(reasoning) = reply.and_then(|reply| reply.reasoning.as_deref()) {
                message["reasoning_content"] = reasoning.into();
            }
            message["refusal"] = Value::Null;
            choices.push(self.choice(index, message));
        }
        self.envelope["usage"] = self.usage();
        self.envelope["choices"] = choices.into();
        self.envelope
    }

    /// The chunks that a part makes in a stream.
    pub fn chunks(&mut self, index: usize, part: Part) -> Vec<Value> {
        let delta = match &part {
            Part::Update(Update::Token { .. }) => None,
            Part::Update(Update::Reasoning(text)) => Some(json!({ "reasoning_content": text })),
            Part::Update(Update::Text(text)) => Some(json!({ "content": text })),
            Part::Update(_) => return Vec::new(),
            Part::Reply(_) => Some(json!({})),
        };
        let mut choices = Vec::new();
        if self.shape.api == Api::Chat && !self.choices[index].is_opened {
            self.choices[index].is_opened = true;
            choices.push(self.choice(index, json!({ "role": "assistant", "content": "" })));
        }
        self.gather(index, part);
        if let Some(delta) = delta {
            choices.push(self.choice(index, delta));
        }
        choices.into_iter().map(|choice| self.chunk(json!([choice]), Value::Null)).collect()
    }

    /// What a stream ends with, if the client asked for it.
    pub fn usage_chunk(&self) -> Option<Value> {
        self.shape.with_usage.then(|| self.chunk(json!([]), self.usage()))
    }

    fn chunk(&self, choices: Value, usage: Value) -> Value {
        let mut chunk = self.envelope.clone();
        if self.shape.with_usage {
            chunk["usage"] = usage;
        }
        chunk["choices"] = choices;
        chunk
    }

    /// A finished choice also gives its seed and its logits' hash, so that it can be checked against any other route.
    fn choice(&mut self, index: usize, message: Value) -> Value {
        let mut choice = json!({ "index": index, "logprobs": self.take_logprobs(index), "finish_reason": null });
        match self.shape.api {
            Api::Chat if self.shape.streamed => choice["delta"] = message,
            Api::Chat => choice["message"] = message,
            Api::Text => choice["text"] = message["content"].as_str().unwrap_or_default().into(),
        }
        if let Some(reply) = &self.choices[index].reply {
            choice["finish_reason"] = if reply.finish_reason == FinishReason::Stop { "stop" } else { "length" }.into();
            choice["seed"] = reply.seed.into();
            choice["logits_hash"] = reply.logits_hash.as_str().into();
        }
        choice
    }

    fn take_logprobs(&mut self, index: usize) -> Value {
        let tokens = std::mem::take(&mut self.choices[index].unwritten);
        match self.shape.api {
            _ if tokens.is_empty() => Value::Null,
            Api::Chat => self.chat_logprobs(&tokens),
            Api::Text => self.text_logprobs(index, &tokens),
        }
    }

    fn chat_logprobs(&self, tokens: &[Scored]) -> Value {
        let entry =
            |id, logprob: f32| json!({ "token": self.text(id), "logprob": logprob, "bytes": (self.token_bytes)(id) });
        let with_top = |token: &Scored| {
            let mut own = entry(token.id, token.logprob);
            own["top_logprobs"] = token.top.iter().map(|&(id, logprob)| entry(id, logprob)).collect();
            own
        };
        json!({ "content": tokens.iter().map(with_top).collect::<Value>(), "refusal": null })
    }

    fn text_logprobs(&mut self, index: usize, tokens: &[Scored]) -> Value {
        let texts: Vec<String> = tokens.iter().map(|token| self.text(token.id)).collect();
        let mut offsets = Vec::new();
        for text in &texts {
            let written_chars = &mut self.choices[index].written_chars;
            offsets.push(*written_chars);
            *written_chars += text.chars().count();
        }
        let top = |token: &Scored| token.top.iter().map(|&(id, logprob)| (self.text(id), logprob)).collect::<Value>();
        json!({
            "tokens": texts,
            "token_logprobs": tokens.iter().map(|token| token.logprob).collect::<Value>(),
            "top_logprobs": tokens.iter().map(top).collect::<Value>(),
            "text_offset": offsets,
        })
    }

    fn text(&self, token: u32) -> String {
        String::from_utf8_lossy(&(self.token_bytes)(token)).into_owned()
    }

    /// A prompt counts once, however many choices it has.
    fn usage(&self) -> Value {
        let firsts = || self.choices.iter().step_by(self.shape.choices_per_prompt).flat_map(|choice| &choice.reply);
        let prompt: usize = firsts().map(|reply| reply.prompt_tokens).sum();
        let cached: usize = firsts().map(|reply| reply.cached_tokens).sum();
        let completion: usize =
            self.choices.iter().flat_map(|choice| &choice.reply).map(|reply| reply.token_ids.len()).sum();
        json!({
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": { "cached_tokens": cached },
        })
    }
}
