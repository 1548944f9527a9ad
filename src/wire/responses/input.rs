//! A conversation from the Responses API's items. One message of the model's is several of those.

use super::store::Store;
use crate::error::excerpt;
use crate::wire::exchange::Ending;
use crate::wire::fields::{invalid, not_text};
use crate::wire::openai::tool;
use crate::{Message, Result, Role, Setting, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

/// Of the items that a request refers to, and of the responses that are read to find them.
const MOST_REFERRED_BYTES: usize = 1 << 20;
const MOST_READ_BYTES: usize = 64 << 20;

pub struct Conversation {
    pub messages: Vec<Message>,
    pub ending: Ending,
    /// The lists of tools that items have brought.
    pub more_tools: Vec<Value>,
    /// Whether the last message is the model's, and may get more from the next item.
    is_open: bool,
    referred_bytes: usize,
    read_bytes: usize,
}

impl Conversation {
    /// `earlier` is the conversation that it goes on from.
    pub fn read(input: &Value, earlier: Vec<Message>, store: &Store) -> Result<Self> {
        let mut conversation = Self {
            messages: earlier,
            ending: Ending::Finished,
            more_tools: Vec::new(),
            is_open: false,
            referred_bytes: 0,
            read_bytes: 0,
        };
        let in_input = Setting::Field("input");
        match input {
            Value::Null => {}
            Value::String(text) => conversation.messages.push(Message::user(text)),
            Value::Array(items) => {
                for (item, number) in items.iter().zip(1..) {
                    let added = conversation.add(item, store);
                    added.map_err(|cause| cause.within(format!("in item {number}, ")).about(in_input))?;
                }
            }
            _ => return Err(invalid("input", "must be text or a list of items")),
        }
        Message::pair_results(&mut conversation.messages).map_err(|_| {
            invalid("input", "has the output of no call that waits for one")
                .with_hint("put it after its call, with that call's `call_id`")
        })?;
        Ok(conversation)
    }

    fn add(&mut self, item: &Value, store: &Store) -> Result<()> {
        self.ending = Ending::Finished;
        let unnamed = if item["role"].is_null() { "item_reference" } else { "message" };
        match item["type"].as_str().unwrap_or(unnamed) {
            "message" => self.add_message(item)?,
            "reasoning" => {
                let has_content = item["content"].as_array().is_some_and(|parts| !parts.is_empty());
                let reasoning = text(&item[if has_content { "content" } else { "summary" }])?;
                self.is_open &= self.is_calling();
                let reply = self.open_reply();
                if !reasoning.is_empty() {
                    add_line(reply.reasoning.get_or_insert_default(), &reasoning);
                }
            }
            "function_call" => self.add_call(item, item["arguments"].clone())?,
            "custom_tool_call" => self.add_call(item, json!({ Tool::INPUT: item["input"] }))?,
            "function_call_output" | "custom_tool_call_output" => {
                let tool_call_id = item["call_id"].as_str().map(Into::into);
                self.close_with(Message { tool_call_id, ..Message::new(Role::Tool, text(&item["output"])?) });
            }
            "additional_tools" => self.more_tools.push(item["tools"].clone()),
            "item_reference" => self.add_referred(item["id"].as_str().unwrap_or_default(), store)?,
            other => {
                return Err(error!(Request, "the type `{}` isn't supported", excerpt(other, 40))
                    .with_hint("send messages, reasoning, and calls of functions with their outputs"));
            }
        }
        Ok(())
    }

    fn add_message(&mut self, item: &Value) -> Result<()> {
        let role = Role::deserialize(&item["role"]).ok().filter(|&role| role != Role::Tool).ok_or_else(|| {
            error!(Request, "the role isn't supported").with_hint("use system, developer, user or assistant")
        })?;
        let content = text(&item["content"])?;
        if role != Role::Assistant {
            self.close_with(Message::new(role, content));
            return Ok(());
        }
        self.is_open &= self.is_calling() || self.messages.last().is_some_and(|last| last.content.is_empty());
        add_line(&mut self.open_reply().content, &content);
        // One that a response gave is finished, unless it says otherwise.
        let is_finished = item["status"].as_str().map_or(!item["id"].is_null(), |status| status == "completed");
        self.ending = if is_finished { Ending::Finished } else { Ending::Continued };
        Ok(())
    }

    fn add_call(&mut self, item: &Value, arguments: Value) -> Result<()> {
        let arguments = if tool::is_cut(&arguments) { Value::Null } else { arguments };
        let calls = &mut self.open_reply().tool_calls;
        let call = json!({ "id": item["call_id"], "name": tool::full_name(item), "arguments": arguments });
        calls.push(tool::call(&call, calls.len() + 1)?);
        Ok(())
    }

    fn add_referred(&mut self, id: &str, store: &Store) -> Result<()> {
        let (item, bytes) = store.item(id).ok_or_else(|| {
            error!(Request, "the item `{}` isn't stored, or no longer", excerpt(id, 60)).with_hint("send it whole")
        })?;
        self.referred_bytes += item.to_string().len();
        self.read_bytes += bytes;
        ensure!(
            self.referred_bytes <= MOST_REFERRED_BYTES && self.read_bytes <= MOST_READ_BYTES,
            error!(Request, "the items that are referred to are over 1 MiB, or their responses over 64 MiB")
                .with_hint("send the items whole")
        );
        self.add(&item, store)
    }

    /// Whatever comes between calls and their outputs belongs to the message that has the calls.
    fn is_calling(&self) -> bool {
        self.messages.last().is_some_and(|last| !last.tool_calls.is_empty())
    }

    fn open_reply(&mut self) -> &mut Message {
        if !std::mem::replace(&mut self.is_open, true) {
            self.messages.push(Message::new(Role::Assistant, ""));
        }
        self.messages.last_mut().expect("a reply is open")
    }

    fn close_with(&mut self, message: Message) {
        self.is_open = false;
        self.messages.push(message);
    }
}

fn add_line(text: &mut String, line: &str) {
    if !text.is_empty() {
        text.push('\n');
    }
    *text += line;
}

fn text(content: &Value) -> Result<String> {
    let of_part = |part: &Value| {
        let text = match part["type"].as_str() {
            Some("input_text" | "output_text" | "text" | "reasoning_text" | "summary_text") => part["text"].as_str(),
            Some("refusal") => part["refusal"].as_str(),
            _ => None,
        };
        text.map(String::from).ok_or_else(|| not_text(&part["type"]))
    };
    match content {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => Ok(parts.iter().map(of_part).collect::<Result<Vec<_>>>()?.join("\n")),
        _ => Err(error!(Request, "content must be a string or a list of parts")),
    }
}
