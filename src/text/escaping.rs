//! Makes tools and calls safe to put into a template. All their strings are users' text.

use super::template;
use super::tokenizer::Tokenizer;
use crate::error::Result;
use crate::tool::{Tool, ToolCall};
use serde_json::Value;

impl Tokenizer {
    /// Its name has been checked, and can hold no marker.
    pub fn escape_tool(&self, tool: &Tool) -> Tool {
        Tool::new(&tool.name, self.escape(&tool.description), self.escape_json(&tool.parameters))
    }

    /// Its arguments are then spaced as templates space them.
    pub fn escape_call(&self, call: &ToolCall) -> Result<ToolCall> {
        let arguments = template::rewrite_arguments(call, &|text| self.escape(text))?;
        Ok(ToolCall::new(self.escape(&call.id), self.escape(&call.name), arguments))
    }

    fn escape_json(&self, json: &Value) -> Value {
        match json {
            Value::String(text) => self.escape(text).into(),
            Value::Array(items) => items.iter().map(|item| self.escape_json(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, item)| (self.escape(key), self.escape_json(item))).collect()
            }
            other => other.clone(),
        }
    }
}
