//! The blocks of a reply as items of a response's output, and as the events that build those.

use super::tools::Origins;
use crate::Tool;
use crate::wire::exchange::{Block, BlockKind};
use serde_json::{Value, json};

/// An event's name, and its fields beside those that say where it belongs.
pub type Step = (&'static str, Value);

/// One block, as the client knows it.
pub struct Item<'a> {
    pub block: &'a Block,
    pub index: usize,
    /// The digits of the response's id.
    pub response: &'a str,
    pub origins: &'a Origins,
    /// Those of its text so far.
    pub logprobs: &'a [Value],
}

impl Item<'_> {
    pub fn id(&self) -> String {
        let prefix = match self.block.kind {
            BlockKind::Reasoning => "rs",
            BlockKind::Text => "msg",
            BlockKind::Call { .. } => "fc",
        };
        format!("{prefix}_{}_{}", self.response, self.index)
    }

    pub fn opening(&self) -> Vec<Step> {
        let added = ("response.output_item.added", json!({ "item": self.written("in_progress", None) }));
        let part =
            self.part("", &[]).map(|part| ("response.content_part.added", json!({ "content_index": 0, "part": part })));
        [added].into_iter().chain(part).collect()
    }

    /// A custom tool's input is known only once its JSON is whole.
    pub fn growth(&self, delta: &str, logprobs: &[Value]) -> Option<Step> {
        Some(match self.block.kind {
            BlockKind::Reasoning => ("response.reasoning_text.delta", json!({ "content_index": 0, "delta": delta })),
            BlockKind::Text => {
                ("response.output_text.delta", json!({ "content_index": 0, "delta": delta, "logprobs": logprobs }))
            }
            BlockKind::Call { .. } if self.is_custom() => return None,
            BlockKind::Call { .. } => ("response.function_call_arguments.delta", json!({ "delta": delta })),
        })
    }

    pub fn closing(&self, status: &str) -> Vec<Step> {
        let text = &self.block.text;
        let item = self.finished(status);
        let mut steps = match self.block.kind {
            BlockKind::Reasoning => vec![("response.reasoning_text.done", json!({ "content_index": 0, "text": text }))],
            BlockKind::Text => {
                vec![(
                    "response.output_text.done",
                    json!({ "content_index": 0, "text": text, "logprobs": self.logprobs }),
                )]
            }
            BlockKind::Call { .. } if self.is_custom() => vec![
                ("response.custom_tool_call_input.delta", json!({ "delta": item["input"] })),
                ("response.custom_tool_call_input.done", json!({ "input": item["input"] })),
            ],
            BlockKind::Call { .. } => {
                vec![("response.function_call_arguments.done", json!({ "name": item["name"], "arguments": text }))]
            }
        };
        let part = self.part(text, self.logprobs);
        steps.extend(part.map(|part| ("response.content_part.done", json!({ "content_index": 0, "part": part }))));
        steps.push(("response.output_item.done", json!({ "item": item })));
        steps
    }

    pub fn finished(&self, status: &str) -> Value {
        self.written(status, Some(&self.block.text))
    }

    /// With no `text`, it is as it begins.
    fn written(&self, status: &str, text: Option<&str>) -> Value {
        let content = Vec::from_iter(text.and_then(|text| self.part(text, self.logprobs)));
        let mut item = match &self.block.kind {
            BlockKind::Reasoning => json!({ "type": "reasoning", "summary": [], "content": content }),
            BlockKind::Text => json!({ "type": "message", "role": "assistant", "content": content }),
            BlockKind::Call { id, name } => self.call(id, name, text.unwrap_or_default()),
        };
        item["id"] = self.id().into();
        item["status"] = status.into();
        item
    }

    fn call(&self, id: &str, name: &str, arguments: &str) -> Value {
        let origin = self.origins.of(name);
        let mut item = if origin.is_custom {
            let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
            json!({ "type": "custom_tool_call", "input": parsed[Tool::INPUT].as_str().unwrap_or_default() })
        } else {
            json!({ "type": "function_call", "arguments": arguments })
        };
        item["call_id"] = id.into();
        item["name"] = origin.name.as_str().into();
        if let Some(namespace) = &origin.namespace {
            item["namespace"] = namespace.as_str().into();
        }
        item
    }

    fn part(&self, text: &str, logprobs: &[Value]) -> Option<Value> {
        match self.block.kind {
            BlockKind::Reasoning => Some(json!({ "type": "reasoning_text", "text": text })),
            BlockKind::Text => {
                Some(json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": logprobs }))
            }
            BlockKind::Call { .. } => None,
        }
    }

    fn is_custom(&self) -> bool {
        matches!(&self.block.kind, BlockKind::Call { name, .. } if self.origins.of(name).is_custom)
    }
}
