//! Replies in the shapes of OpenAI's responses, whole or as chunks.

use super::completion::{Api, Shape};
use super::logprobs::{Logprobs, Scored, TokenBytes};
use super::objects::Card;
use crate::{FinishReason, Reply, Update};
use serde::Serialize;
use serde_json::{Value, json};

/// The last event of a stream.
pub const END_OF_STREAM: &str = "[DONE]";

/// Gathers the choices of one request.
pub struct Response {
    shape: Shape,
    envelope: Value,
    choices: Vec<Choice>,
    token_bytes: Box<TokenBytes>,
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

/// A choice as it is written.
#[derive(Serialize)]
struct Written {
    index: usize,
    logprobs: Option<Logprobs>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Serialize)]
struct Chunk<'a> {
    #[serde(flatten)]
    envelope: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
    choices: &'a [Written],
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
            Part::Reply(mut reply) => {
                // The updates have brought these.
                reply.top_logprobs = None;
                reply.prompt_token_ids = None;
                choice.reply = Some(reply);
            }
        }
    }

    pub fn is_finished(&self) -> bool {
        self.choices.iter().all(|choice| choice.reply.is_some())
    }

    /// The whole response, in pieces. A choice is spelt out only when it is asked for, since log-probabilities take
    /// ten times as much room as text.
    pub fn whole(mut self) -> impl Iterator<Item = String> {
        self.envelope["usage"] = self.usage();
        let envelope = self.envelope.to_string();
        let opening = format!(r#"{},"choices":["#, envelope.strip_suffix('}').expect("the envelope is an object"));
        let choices = (0..self.choices.len()).map(move |index| {
            let message = self.message(index);
            format!("{}{}", if index == 0 { "" } else { "," }, to_json(&self.choice(index, message)))
        });
        std::iter::once(opening).chain(choices).chain(["]}".into()])
    }

    fn message(&self, index: usize) -> Value {
        let reply = self.choices[index].reply.as_deref();
        let mut message = json!({ "role": "assistant", "content": reply.map_or("", |reply| &reply.text) });
        if let Some(reasoning) = reply.and_then(|reply| reply.reasoning.as_deref()) {
            message["reasoning_content"] = reasoning.into();
        }
        message["refusal"] = Value::Null;
        message
    }

    /// The chunks that a part makes in a stream.
    pub fn chunks(&mut self, index: usize, part: Part) -> Vec<String> {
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
        choices.into_iter().map(|choice| self.chunk(&[choice], Value::Null)).collect()
    }

    /// What a stream ends with, if the client asked for it.
    pub fn usage_chunk(&self) -> Option<String> {
        self.shape.with_usage.then(|| self.chunk(&[], self.usage()))
    }

    fn chunk(&self, choices: &[Written], usage: Value) -> String {
        to_json(&Chunk { envelope: &self.envelope, usage: self.shape.with_usage.then_some(usage), choices })
    }

    /// A finished choice also gives its seed and its logits' hash, so that it can be checked against any other route.
    fn choice(&mut self, index: usize, message: Value) -> Written {
        let mut choice = json!({ "finish_reason": null });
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
        Written { index, logprobs: self.take_logprobs(index), rest: choice }
    }

    fn take_logprobs(&mut self, index: usize) -> Option<Logprobs> {
        let Choice { unwritten, written_chars, .. } = &mut self.choices[index];
        let tokens = std::mem::take(unwritten);
        (!tokens.is_empty()).then(|| match self.shape.api {
            Api::Chat => Logprobs::for_chat(&tokens, &self.token_bytes),
            Api::Text => Logprobs::for_text(&tokens, &self.token_bytes, written_chars),
        })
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

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a response is plain data")
}
