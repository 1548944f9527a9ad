//! Replies in the shapes of OpenAI's completions, whole or as chunks.

use super::tool;
use crate::wire::exchange::logprobs::{self, Columns, Offset, Position, Scored};
use crate::wire::exchange::{Event, Model, Part, Writer, new_id, now};
use crate::{FinishReason, Reply, Update};
use serde::Serialize;
use serde_json::{Value, json};
use std::sync::Arc;

const END_OF_STREAM: &str = "[DONE]";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Chat,
    Text,
}

/// What the response must look like.
#[derive(Clone, Copy)]
pub struct Shape {
    pub api: Api,
    /// How many choices there are in all, those of one prompt together.
    pub choices: usize,
    pub choices_per_prompt: usize,
    pub streamed: bool,
    pub with_usage: bool,
}

/// Gathers the choices of one request.
pub struct Response {
    shape: Shape,
    model: Arc<dyn Model>,
    envelope: Value,
    /// Each prompt's text, if that is to come before its replies'.
    echoes: Vec<String>,
    choices: Vec<Choice>,
}

#[derive(Default)]
struct Choice {
    is_opened: bool,
    /// How many calls have begun.
    calls: usize,
    /// Tokens whose log-probabilities are yet to be written.
    unwritten: Vec<Scored>,
    offset: Offset,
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
#[serde(untagged)]
enum Logprobs {
    Chat { content: Vec<Position>, refusal: () },
    Text(Columns),
}

#[derive(Serialize)]
struct Chunk<'a> {
    #[serde(flatten)]
    envelope: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
    choices: &'a [Written],
}

impl Writer for Response {
    fn add(&mut self, index: usize, part: Part) -> Vec<Event> {
        if !self.shape.streamed {
            self.gather(index, part);
            return Vec::new();
        }
        let delta = self.delta(index, &part);
        let mut choices = Vec::new();
        if let Some(opening) = self.opening(index, &part) {
            choices.push(self.choice(index, opening));
        }
        self.gather(index, part);
        if let Some(delta) = delta {
            choices.push(self.choice(index, delta));
        }
        choices.into_iter().map(|choice| self.chunk(&[choice], Value::Null)).collect()
    }

    fn end(&mut self) -> Vec<Event> {
        let usage = self.shape.with_usage.then(|| self.chunk(&[], self.usage()));
        usage.into_iter().chain([Event::unnamed(END_OF_STREAM)]).collect()
    }

    fn fail(&mut self, error: Value) -> Vec<Event> {
        vec![Event::unnamed(error), Event::unnamed(END_OF_STREAM)]
    }

    /// A choice is spelt out only when it is asked for, since log-probabilities take ten times as much room as text.
    fn whole(mut self: Box<Self>) -> Box<dyn Iterator<Item = String> + Send> {
        self.envelope["usage"] = self.usage();
        let envelope = self.envelope.to_string();
        let opening = format!(r#"{},"choices":["#, envelope.strip_suffix('}').expect("the envelope is an object"));
        let choices = (0..self.choices.len()).map(move |index| {
            let message = self.message(index);
            format!("{}{}", if index == 0 { "" } else { "," }, to_json(&self.choice(index, message)))
        });
        Box::new(std::iter::once(opening).chain(choices).chain(["]}".into()]))
    }
}

impl Response {
    pub fn new(shape: Shape, model: Arc<dyn Model>, echoes: Vec<String>) -> Self {
        let (prefix, object) = match shape.api {
            Api::Chat if shape.streamed => ("chatcmpl", "chat.completion.chunk"),
            Api::Chat => ("chatcmpl", "chat.completion"),
            Api::Text => ("cmpl", "text_completion"),
        };
        let envelope = json!({
            "id": format!("{prefix}-{}", new_id()),
            "object": object,
            "created": now(),
            "model": model.card().name,
            "system_fingerprint": model.fingerprint()[..16],
        });
        let choices = (0..shape.choices).map(|_| Choice::default()).collect();
        Self { shape, model, envelope, echoes, choices }
    }

    fn gather(&mut self, index: usize, part: Part) {
        let choice = &mut self.choices[index];
        match part {
            Part::Update(update) => choice.unwritten.extend(Scored::of(&update)),
            Part::Reply(mut reply) => {
                // The updates have brought these.
                reply.top_logprobs = None;
                reply.prompt_token_ids = None;
                choice.reply = Some(reply);
            }
        }
    }

    fn echo(&self, index: usize) -> &str {
        self.echoes.get(index / self.shape.choices_per_prompt).map_or("", String::as_str)
    }

    /// What comes before a choice's first token.
    fn opening(&mut self, index: usize, part: &Part) -> Option<Value> {
        let is_early = matches!(part, Part::Update(Update::Prompt { .. } | Update::PromptToken { .. }));
        if is_early || std::mem::replace(&mut self.choices[index].is_opened, true) {
            return None;
        }
        let has_one = self.shape.api == Api::Chat || !self.echoes.is_empty();
        has_one.then(|| json!({ "role": "assistant", "content": self.echo(index) }))
    }

    fn delta(&mut self, index: usize, part: &Part) -> Option<Value> {
        let calls = &mut self.choices[index].calls;
        Some(match part {
            Part::Update(Update::Reasoning(text)) => json!({ "reasoning_content": text }),
            Part::Update(Update::Text(text)) => json!({ "content": text }),
            Part::Update(Update::CallStart { id, name }) => {
                *calls += 1;
                let function = json!({ "name": name, "arguments": "" });
                json!({ "tool_calls": [{ "index": *calls - 1, "id": id, "type": "function", "function": function }] })
            }
            Part::Update(Update::Arguments(json)) => {
                json!({ "tool_calls": [{ "index": *calls - 1, "function": { "arguments": json } }] })
            }
            Part::Update(_) => return None,
            Part::Reply(_) => json!({}),
        })
    }

    fn message(&self, index: usize) -> Value {
        let reply = self.choices[index].reply.as_deref().expect("a whole response has all its replies");
        let mut message = json!({ "role": "assistant", "content": format!("{}{}", self.echo(index), reply.text) });
        if let Some(reasoning) = &reply.reasoning {
            message["reasoning_content"] = reasoning.as_str().into();
        }
        if !reply.tool_calls.is_empty() {
            message["tool_calls"] = reply.tool_calls.iter().map(tool::call_to_json).collect();
            if reply.text.is_empty() {
                message["content"] = Value::Null;
            }
        }
        message["refusal"] = Value::Null;
        message
    }

    fn chunk(&self, choices: &[Written], usage: Value) -> Event {
        let usage = self.shape.with_usage.then_some(usage);
        Event::unnamed(to_json(&Chunk { envelope: &self.envelope, usage, choices }))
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
            choice["finish_reason"] = match reply.finish_reason {
                FinishReason::Stop => "stop",
                FinishReason::ToolCalls => "tool_calls",
                FinishReason::Length | FinishReason::Interrupted => "length",
            }
            .into();
            choice["seed"] = reply.seed.into();
            choice["logits_hash"] = reply.logits_hash.as_str().into();
            if let Some(each) = &reply.choice_logprobs {
                choice["choice_logprobs"] =
                    each.iter().map(|(text, logprob)| (text, logprobs::as_value(logprob))).collect();
            }
        }
        Written { index, logprobs: self.take_logprobs(index), rest: choice }
    }

    fn take_logprobs(&mut self, index: usize) -> Option<Logprobs> {
        let echo = self.echoes.get(index / self.shape.choices_per_prompt).map_or("", String::as_str);
        let Choice { unwritten, offset, .. } = &mut self.choices[index];
        let tokens = std::mem::take(unwritten);
        (!tokens.is_empty()).then(|| match self.shape.api {
            Api::Chat => Logprobs::Chat { content: logprobs::positions(&tokens, &*self.model), refusal: () },
            Api::Text => Logprobs::Text(Columns::of(&tokens, &*self.model, echo, offset)),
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
