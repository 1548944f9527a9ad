//! A reply as Anthropic's message, whole or as events.

use super::thinking::Visibility;
use crate::wire::exchange::{Block, BlockKind, Blocks, Change, Event, Model, Part, Writer, new_id};
use crate::{FinishReason, Reply, Update};
use serde_json::{Value, json};
use std::sync::Arc;

pub struct Response {
    model: Arc<dyn Model>,
    id: String,
    thinking: Visibility,
    has_started: bool,
    blocks: Blocks,
    reply: Option<Box<Reply>>,
}

impl Writer for Response {
    /// The message starts with the first news, which is how much of the prompt was cached.
    fn add(&mut self, _: usize, part: Part) -> Vec<Event> {
        let mut events = Vec::new();
        if !std::mem::replace(&mut self.has_started, true) {
            let counts = match part {
                Part::Update(Update::Prompt { done, total }) => usage(total, done, 0),
                _ => usage(0, 0, 0),
            };
            events.push(Event::typed("message_start", json!({ "message": self.message(Vec::new(), counts) })));
        }
        let changes = match part {
            Part::Update(update) => self.blocks.add(update),
            Part::Reply(reply) => {
                self.reply = Some(reply);
                self.blocks.finish()
            }
        };
        events.extend(changes.into_iter().flat_map(|change| self.events_of(change)));
        events
    }

    fn idle(&mut self) -> Option<Event> {
        Some(Event::typed("ping", Value::Null))
    }

    fn end(&mut self) -> Vec<Event> {
        let reply = self.reply();
        let delta = json!({
            "delta": { "stop_reason": self.stop_reason(), "stop_sequence": reply.stop_string },
            "usage": usage_of(reply),
            "seed": reply.seed,
            "logits_hash": reply.logits_hash,
        });
        vec![Event::typed("message_delta", delta), Event::typed("message_stop", Value::Null)]
    }

    fn fail(&mut self, error: Value) -> Vec<Event> {
        vec![Event::typed("error", error)]
    }

    fn whole(self: Box<Self>) -> Box<dyn Iterator<Item = String> + Send> {
        let reply = self.reply();
        let content =
            self.blocks.all.iter().filter(|block| !block.is_cut).map(|block| self.content(block, &block.text));
        let mut message = self.message(content.collect(), usage_of(reply));
        message["stop_reason"] = self.stop_reason().into();
        message["stop_sequence"] = reply.stop_string.as_deref().into();
        message["seed"] = reply.seed.into();
        message["logits_hash"] = reply.logits_hash.as_str().into();
        Box::new(std::iter::once(message.to_string()))
    }
}

impl Response {
    pub fn new(model: Arc<dyn Model>, thinking: Visibility) -> Self {
        let id = format!("msg_{}", new_id());
        Self { model, id, thinking, has_started: false, blocks: Blocks::default(), reply: None }
    }

    fn reply(&self) -> &Reply {
        self.reply.as_deref().expect("the reply has ended")
    }

    fn message(&self, content: Vec<Value>, usage: Value) -> Value {
        json!({
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": self.model.card().name,
            "content": content,
            "stop_reason": null,
            "stop_sequence": null,
            "usage": usage,
        })
    }

    fn events_of(&self, change: Change) -> Vec<Event> {
        let grown =
            |index: usize, delta: Value| Event::typed("content_block_delta", json!({ "index": index, "delta": delta }));
        match change {
            Change::Opened(index) => {
                let block = self.content(&self.blocks.all[index], "");
                vec![Event::typed("content_block_start", json!({ "index": index, "content_block": block }))]
            }
            Change::Grew(index, text) => {
                let delta = match self.blocks.all[index].kind {
                    BlockKind::Reasoning if self.thinking == Visibility::Omitted => return Vec::new(),
                    BlockKind::Reasoning => json!({ "type": "thinking_delta", "thinking": text }),
                    BlockKind::Text => json!({ "type": "text_delta", "text": text }),
                    BlockKind::Call { .. } => json!({ "type": "input_json_delta", "partial_json": text }),
                };
                vec![grown(index, delta)]
            }
            Change::Closed(index) => {
                let block = &self.blocks.all[index];
                let signed = (block.kind == BlockKind::Reasoning).then(|| {
                    grown(
                        index,
                        json!({ "type": "signature_delta", "signature": self.thinking.signature(&block.text) }),
                    )
                });
                signed.into_iter().chain([Event::typed("content_block_stop", json!({ "index": index }))]).collect()
            }
        }
    }

    fn stop_reason(&self) -> &'static str {
        let reply = self.reply();
        match reply.finish_reason {
            FinishReason::Stop if reply.stop_string.is_some() => "stop_sequence",
            FinishReason::Stop => "end_turn",
            FinishReason::ToolCalls => "tool_use",
            _ if reply.prompt_tokens + reply.token_ids.len() == self.model.card().context => {
                "model_context_window_exceeded"
            }
            FinishReason::Length | FinishReason::Interrupted => "max_tokens",
        }
    }

    /// A block with this much of its text.
    fn content(&self, block: &Block, text: &str) -> Value {
        match &block.kind {
            BlockKind::Reasoning => {
                let signature = if text.is_empty() { String::new() } else { self.thinking.signature(text) };
                json!({ "type": "thinking", "thinking": self.thinking.text(text), "signature": signature })
            }
            BlockKind::Text => json!({ "type": "text", "text": text }),
            BlockKind::Call { id, name } => {
                let input = serde_json::from_str(text).unwrap_or(json!({}));
                json!({ "type": "tool_use", "id": id, "name": name, "input": input })
            }
        }
    }
}

fn usage_of(reply: &Reply) -> Value {
    usage(reply.prompt_tokens, reply.cached_tokens, reply.token_ids.len())
}

/// The three counts of input add up to the prompt.
fn usage(prompt: usize, cached: usize, generated: usize) -> Value {
    json!({
        "input_tokens": prompt - cached,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": cached,
        "output_tokens": generated,
    })
}
