//! A reply as a response, whole or as events.

use super::items::{Item, Step};
use super::store::{Store, Stored};
use super::tools::Origins;
use crate::wire::exchange::logprobs::{self, Scored};
use crate::wire::exchange::{Block, BlockKind, Blocks, Change, Ending, Event, Model, Part, Writer, new_id, now};
use crate::{FinishReason, Message, Reply, Role, ToolCall, Update};
use serde_json::{Value, json};
use std::sync::Arc;

pub struct Response {
    model: Arc<dyn Model>,
    /// The response, whose output has the items that have closed.
    envelope: Value,
    /// Its other fields, as a JSON object.
    repeated: String,
    origins: Origins,
    keeping: Option<Keeping>,
    blocks: Blocks,
    /// Tokens that have yet to give any text.
    unwritten: Vec<Scored>,
    /// Those of the open block's text.
    logprobs: Vec<Value>,
    tokens: usize,
    reasoning_tokens: usize,
    /// How many events there have been.
    events: usize,
}

/// For a response that is to be stored.
pub struct Keeping {
    pub store: Arc<Store>,
    /// The response that it goes on from, and the messages after that one's.
    pub earlier: Option<Arc<Stored>>,
    pub messages: Vec<Message>,
    pub ending: Ending,
}

impl Writer for Response {
    fn begin(&mut self) -> Vec<Event> {
        vec![self.state("response.created"), self.state("response.in_progress")]
    }

    fn add(&mut self, _: usize, part: Part) -> Vec<Event> {
        match part {
            Part::Update(update) => {
                self.count(&update);
                let changes = self.blocks.add(update);
                changes.into_iter().flat_map(|change| self.events_of(change, "completed")).collect()
            }
            Part::Reply(reply) => {
                let is_whole = matches!(reply.finish_reason, FinishReason::Stop | FinishReason::ToolCalls);
                let status = if is_whole { "completed" } else { "incomplete" };
                let changes = self.blocks.finish();
                let events = changes.into_iter().flat_map(|change| self.events_of(change, status)).collect();
                self.finish(&reply, status);
                events
            }
        }
    }

    /// Once there is output, this event would take a client back to a snapshot without the open item.
    fn idle(&mut self) -> Option<Event> {
        self.blocks.all.is_empty().then(|| self.state("response.in_progress"))
    }

    fn end(&mut self) -> Vec<Event> {
        let is_whole = self.envelope["status"] == "completed";
        vec![self.state(if is_whole { "response.completed" } else { "response.incomplete" })]
    }

    fn fail(&mut self, error: Value) -> Vec<Event> {
        let error = &error["error"];
        let code = error["code"].as_str().unwrap_or(if error["type"] == "server_error" {
            "server_error"
        } else {
            "invalid_prompt"
        });
        self.envelope["status"] = "failed".into();
        self.envelope["error"] = json!({ "code": code, "message": error["message"] });
        vec![self.state("response.failed")]
    }

    fn whole(self: Box<Self>) -> Box<dyn Iterator<Item = String> + Send> {
        Box::new(std::iter::once(self.to_json()))
    }
}

impl Response {
    pub fn new(repeated: String, origins: Origins, keeping: Option<Keeping>, model: Arc<dyn Model>) -> Self {
        let envelope = json!({
            "id": format!("resp_{}", new_id()),
            "object": "response",
            "created_at": now(),
            "status": "in_progress",
            "model": model.card().name,
            "output": [],
            "error": null,
            "incomplete_details": null,
            "usage": null,
        });
        Self {
            model,
            envelope,
            repeated,
            origins,
            keeping,
            blocks: Blocks::default(),
            unwritten: Vec::new(),
            logprobs: Vec::new(),
            tokens: 0,
            reasoning_tokens: 0,
            events: 0,
        }
    }

    fn id(&self) -> &str {
        self.envelope["id"].as_str().expect("a response has an id")
    }

    fn count(&mut self, update: &Update) {
        self.unwritten.extend(Scored::of(update));
        match update {
            Update::Token { .. } => self.tokens += 1,
            Update::Reasoning(_) => self.reasoning_tokens = self.tokens,
            _ => {}
        }
    }

    fn item(&self, index: usize) -> Item<'_> {
        let response = self.id().trim_start_matches("resp_");
        Item { block: &self.blocks.all[index], index, response, origins: &self.origins, logprobs: &self.logprobs }
    }

    /// `status` is that of an item which this closes.
    fn events_of(&mut self, change: Change, status: &str) -> Vec<Event> {
        let (index, steps) = match change {
            Change::Opened(index) => (index, self.item(index).opening()),
            Change::Grew(index, delta) => {
                let new = self.take_logprobs(index);
                let step = self.item(index).growth(&delta, &new);
                self.logprobs.extend(new);
                (index, Vec::from_iter(step))
            }
            Change::Closed(index) => {
                let status = if self.blocks.all[index].is_cut { "incomplete" } else { status };
                let (steps, finished) = (self.item(index).closing(status), self.item(index).finished(status));
                self.envelope["output"].as_array_mut().expect("the output is a list").push(finished);
                self.logprobs.clear();
                (index, steps)
            }
        };
        steps.into_iter().map(|step| self.event_in(index, step)).collect()
    }

    /// Only text has any.
    fn take_logprobs(&mut self, index: usize) -> Vec<Value> {
        let mut tokens = std::mem::take(&mut self.unwritten);
        tokens.retain(|_| self.blocks.all[index].kind == BlockKind::Text);
        logprobs::positions(&tokens, &*self.model).iter().map(logprobs::as_value).collect()
    }

    fn event_in(&mut self, index: usize, (name, mut fields): Step) -> Event {
        fields["output_index"] = index.into();
        if fields.get("item").is_none() {
            fields["item_id"] = self.item(index).id().into();
        }
        self.event(name, fields)
    }

    fn to_json(&self) -> String {
        let own = self.envelope.to_string();
        format!("{},{}", &own[..own.len() - 1], &self.repeated[1..])
    }

    fn state(&mut self, name: &'static str) -> Event {
        let mut event = self.event(name, json!({}));
        event.data.insert_str(event.data.len() - 1, &format!(r#","response":{}"#, self.to_json()));
        event
    }

    fn event(&mut self, name: &'static str, mut fields: Value) -> Event {
        fields["sequence_number"] = self.events.into();
        self.events += 1;
        Event::typed(name, fields)
    }

    fn finish(&mut self, reply: &Reply, status: &str) {
        let envelope = &mut self.envelope;
        envelope["status"] = status.into();
        match status {
            "completed" => envelope["completed_at"] = now().into(),
            _ => envelope["incomplete_details"] = json!({ "reason": "max_output_tokens" }),
        }
        envelope["usage"] = json!({
            "input_tokens": reply.prompt_tokens,
            "input_tokens_details": { "cached_tokens": reply.cached_tokens, "cache_write_tokens": 0 },
            "output_tokens": reply.token_ids.len(),
            "output_tokens_details": { "reasoning_tokens": self.reasoning_tokens },
            "total_tokens": reply.prompt_tokens + reply.token_ids.len(),
        });
        envelope["seed"] = reply.seed.into();
        envelope["logits_hash"] = reply.logits_hash.as_str().into();
        if let Some(Keeping { store, earlier, messages, ending }) = self.keeping.take() {
            let mut messages = [earlier.as_ref().map_or(&[][..], |stored| &stored.messages), &messages].concat();
            let mut message = reply.message();
            if let Some(Block { kind: BlockKind::Call { id, name }, is_cut: true, .. }) = self.blocks.all.last() {
                message.tool_calls.push(ToolCall::new(id, name, "{}"));
            }
            let is_its_start = |last: &mut Message| last.role == Role::Assistant && last.tool_calls.is_empty();
            if let Some(start) = messages.pop_if(|last| ending == Ending::Continued && is_its_start(last)) {
                message.content.insert_str(0, &start.content);
            }
            messages.push(message);
            store.add(self.id().into(), Stored { json: self.to_json(), messages });
        }
    }
}
