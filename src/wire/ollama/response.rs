//! A reply in Ollama's shapes, whole or a line at a time.

use super::context;
use crate::wire::exchange::logprobs::{self, Scored};
use crate::wire::exchange::{Ask, Event, Model, Part, Writer};
use crate::{FinishReason, Message, Reply, ToolCall, Update};
use serde_json::{Value, json};
use std::sync::Arc;

pub enum Api {
    Chat,
    /// With its conversation, unless it is raw.
    Generate(Option<Vec<Message>>),
}

pub struct Response {
    api: Api,
    model: Arc<dyn Model>,
    is_streamed: bool,
    /// How many calls have been written.
    calls: usize,
    /// Tokens whose log-probabilities are yet to be written.
    unwritten: Vec<Scored>,
    /// There is none in the end only if nothing was asked.
    reply: Option<Box<Reply>>,
}

/// What one line says.
#[derive(Default)]
struct News<'a> {
    text: &'a str,
    reasoning: Option<&'a str>,
    calls: &'a [ToolCall],
}

impl Writer for Response {
    /// A call is written once it is whole.
    fn add(&mut self, _: usize, part: Part) -> Vec<Event> {
        let update = match part {
            Part::Update(update) => update,
            Part::Reply(reply) => {
                self.reply = Some(reply);
                return Vec::new();
            }
        };
        self.unwritten.extend(Scored::of(&update));
        let news = match &update {
            _ if !self.is_streamed => return Vec::new(),
            Update::Text(text) => News { text, ..News::default() },
            Update::Reasoning(text) => News { reasoning: Some(text), ..News::default() },
            Update::Call(call) => News { calls: std::slice::from_ref(call), ..News::default() },
            _ => return Vec::new(),
        };
        vec![Event::unnamed(self.line(news))]
    }

    fn idle(&mut self) -> Option<Event> {
        Some(Event::unnamed(self.line(News::default())))
    }

    fn end(&mut self) -> Vec<Event> {
        vec![Event::unnamed(self.last_line())]
    }

    fn fail(&mut self, error: Value) -> Vec<Event> {
        vec![Event::unnamed(error)]
    }

    fn whole(mut self: Box<Self>) -> Box<dyn Iterator<Item = String> + Send> {
        Box::new(std::iter::once(self.last_line().to_string()))
    }
}

impl Response {
    pub fn new(api: Api, ask: &Ask, model: Arc<dyn Model>) -> Self {
        Self { api, model, is_streamed: ask.streamed, calls: 0, unwritten: Vec::new(), reply: None }
    }

    fn line(&mut self, news: News) -> Value {
        let mut line = json!({ "model": self.model.card().name, "created_at": jiff::Timestamp::now().to_string() });
        let holder = match self.api {
            Api::Chat => {
                line["message"] = json!({ "role": "assistant", "content": news.text });
                &mut line["message"]
            }
            Api::Generate(_) => {
                line["response"] = news.text.into();
                &mut line
            }
        };
        if let Some(reasoning) = news.reasoning {
            holder["thinking"] = reasoning.into();
        }
        if !news.calls.is_empty() {
            holder["tool_calls"] = news.calls.iter().zip(self.calls..).map(call).collect();
            self.calls += news.calls.len();
        }
        let tokens = std::mem::take(&mut self.unwritten);
        if !tokens.is_empty() {
            line["logprobs"] = logprobs::as_value(&logprobs::positions(&tokens, &*self.model));
        }
        line["done"] = false.into();
        line
    }

    fn last_line(&mut self) -> Value {
        let reply = self.reply.take();
        let unsaid = reply.as_deref().filter(|_| !self.is_streamed).map(|reply| News {
            text: &reply.text,
            reasoning: reply.reasoning.as_deref(),
            calls: &reply.tool_calls,
        });
        let mut line = self.line(unsaid.unwrap_or_default());
        line["done"] = true.into();
        let Some(reply) = reply else {
            line["done_reason"] = "load".into();
            return line;
        };
        let is_whole = matches!(reply.finish_reason, FinishReason::Stop | FinishReason::ToolCalls);
        line["done_reason"] = if is_whole { "stop" } else { "length" }.into();
        if let Api::Generate(Some(messages)) = &mut self.api {
            messages.push(reply.message());
            line["context"] = context::write(messages).into();
        }
        let nanoseconds = |milliseconds: f64| Value::from((milliseconds * 1e6) as u64);
        line["total_duration"] = nanoseconds(reply.total_ms);
        line["load_duration"] = 0.into();
        line["prompt_eval_count"] = reply.prompt_tokens.into();
        line["prompt_eval_duration"] = nanoseconds(reply.first_token_ms);
        line["eval_count"] = reply.token_ids.len().into();
        line["eval_duration"] = nanoseconds(reply.total_ms - reply.first_token_ms);
        line["cached_tokens"] = reply.cached_tokens.into();
        line["seed"] = reply.seed.into();
        line["logits_hash"] = reply.logits_hash.as_str().into();
        line
    }
}

fn call((call, index): (&ToolCall, usize)) -> Value {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or(json!({}));
    json!({ "id": call.id, "function": { "index": index, "name": call.name, "arguments": arguments } })
}
