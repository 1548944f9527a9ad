//! A conversation in Anthropic's blocks.

use super::thinking;
use crate::wire::fields::{invalid, not_text};
use crate::wire::openai::tool;
use crate::{Message, Result, Role, Setting, ToolCall};
use serde_json::{Value, json};
use std::collections::HashSet;

#[derive(Default)]
pub struct Conversation {
    pub messages: Vec<Message>,
    /// The deferred tools that a result has asked to load.
    pub loaded_tools: HashSet<String>,
}

impl Conversation {
    pub fn read(body: &Value) -> Result<Self> {
        let mut conversation = Self::default();
        let system = conversation.text(&body["system"]).map_err(|cause| cause.blaming(Setting::Field("system")))?;
        conversation.messages.extend((!system.is_empty()).then(|| Message::new(Role::System, system)));
        let list = body["messages"].as_array().ok_or_else(|| invalid("messages", "must be a list of messages"))?;
        let in_messages = Setting::Field("messages");
        for (message, number) in list.iter().zip(1..) {
            conversation
                .add(message)
                .map_err(|cause| cause.within(format!("in message {number}, ")).about(in_messages))?;
        }
        Message::pair_results(&mut conversation.messages).map_err(|_| {
            invalid("messages", "has a `tool_result` for no `tool_use` that waits for one")
                .with_hint("put it in the message after its call, with that call's id")
        })?;
        Ok(conversation)
    }

    /// A user's message gives one for each of its results, and then one for any text.
    fn add(&mut self, given: &Value) -> Result<()> {
        let role = match given["role"].as_str() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("system") => Role::System,
            _ => return Err(error!(Request, "the role isn't supported").with_hint("use user, assistant or system")),
        };
        ensure!(!given["content"].is_null(), error!(Request, "there is no `content`"));
        let Some(blocks) = given["content"].as_array() else {
            let text = self.text(&given["content"])?;
            self.push(Message::new(role, text));
            return Ok(());
        };
        let mut message = Message::new(role, "");
        let mut texts = Vec::new();
        let mut has_results = false;
        for block in blocks {
            match (block["type"].as_str(), role) {
                (Some("thinking"), Role::Assistant) => {
                    *message.reasoning.get_or_insert_default() += &thinking::in_block(block)?;
                }
                // Only Anthropic can read it.
                (Some("redacted_thinking"), Role::Assistant) => {}
                (Some("tool_use"), Role::Assistant) => {
                    message.tool_calls.push(call(block, message.tool_calls.len() + 1)?)
                }
                (Some("tool_result"), Role::User) => {
                    self.add_result(block)?;
                    has_results = true;
                }
                _ => texts.push(self.text_of(block)?),
            }
        }
        message.content = texts.join("\n");
        if !has_results || !texts.is_empty() {
            self.push(message);
        }
        Ok(())
    }

    /// Here a system message follows the question that it is for. Our models would answer it instead, so it goes first.
    fn push(&mut self, message: Message) {
        let is_for_last =
            message.role == Role::System && self.messages.last().is_some_and(|last| last.role == Role::User);
        self.messages.insert(self.messages.len() - usize::from(is_for_last), message);
    }

    fn add_result(&mut self, block: &Value) -> Result<()> {
        let id = block["tool_use_id"].as_str().ok_or_else(|| error!(Request, "a result has no `tool_use_id`"))?;
        let text = self.text(&block["content"])?;
        let lead = if block["is_error"] == true { "Error: " } else { "" };
        self.messages.push(Message::tool_result(id, format!("{lead}{text}")));
        Ok(())
    }

    fn text(&mut self, content: &Value) -> Result<String> {
        match content {
            Value::Null => Ok(String::new()),
            Value::String(text) => Ok(text.clone()),
            Value::Array(blocks) => {
                Ok(blocks.iter().map(|block| self.text_of(block)).collect::<Result<Vec<_>>>()?.join("\n"))
            }
            _ => Err(error!(Request, "content must be a string or a list of blocks")),
        }
    }

    fn text_of(&mut self, block: &Value) -> Result<String> {
        let source = &block["source"];
        let text = match block["type"].as_str() {
            Some("text") => block["text"].as_str().map(Into::into),
            Some("document") if source["type"] == "text" && block["citations"]["enabled"] != true => {
                let parts = [&block["title"], &block["context"], &source["data"]];
                Some(parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"))
            }
            Some("tool_reference") => block["tool_name"].as_str().map(|name| {
                self.loaded_tools.insert(name.into());
                name.into()
            }),
            _ => None,
        };
        text.ok_or_else(|| not_text(&block["type"]))
    }
}

fn call(block: &Value, number: usize) -> Result<ToolCall> {
    tool::call(&json!({ "id": block["id"], "name": block["name"], "arguments": block["input"] }), number)
}
