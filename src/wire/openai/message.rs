//! Messages in OpenAI's shape, which is also how [`Message`] and [`Role`] serialize.

use super::tool;
use crate::wire::fields::not_text;
use crate::{Error, ErrorKind, Message, Result, Role, Setting, ToolCall};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const NOT_TEXT: [&str; 2] = ["function_call", "audio"];
/// A request's text parts get a newline between them. [`Message`]'s own conversions were released without one.
const AS_RELEASED: &str = "";

pub fn messages(list: &Value) -> Result<Vec<Message>> {
    let setting = Setting::Field("messages");
    let Some(list) = list.as_array() else {
        return Err(Error::invalid(setting, "must be a list of messages").with_kind(ErrorKind::Request));
    };
    let numbered = |(message, number): (&Value, usize)| {
        read_named(message).map_err(|cause| cause.within(format_args!("in message {number}, ")).about(setting))
    };
    let mut messages = list.iter().zip(1..).map(numbered).collect::<Result<Vec<_>>>()?;
    Message::pair_results(&mut messages).map_err(|cause| cause.about(setting))?;
    Ok(messages)
}

fn read_named(message: &Value) -> Result<Message> {
    let name = message["name"].as_str().filter(|name| !name.is_empty()).map(Into::into);
    Ok(Message { name, ..read(message, "\n")? })
}

fn read(message: &Value, between_parts: &str) -> Result<Message> {
    let role = Role::deserialize(&message["role"]).map_err(|_| {
        error!(Request, "the role {} isn't supported", message["role"])
            .with_hint("use system, developer, user, assistant or tool")
    })?;
    for key in NOT_TEXT {
        let is_unused = message[key].is_null() || message[key] == Value::Array(Vec::new());
        ensure!(is_unused, error!(Request, "`{key}` isn't supported").with_hint("send text only"));
    }
    let content = match &message["content"] {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_of).collect::<Result<Vec<_>>>()?.join(between_parts),
        Value::Null if matches!(role, Role::Assistant | Role::Tool) => String::new(),
        _ => return Err(error!(Request, "a message's `content` must be a string or a list of text parts")),
    };
    let reasoning = message["reasoning_content"].as_str().or(message["reasoning"].as_str()).map(Into::into);
    let tool_calls = calls_in(message)?;
    ensure!(tool_calls.is_empty() || role == Role::Assistant, error!(Request, "only the assistant makes calls"));
    let tool_call_id =
        message["tool_call_id"].as_str().filter(|id| role == Role::Tool && !id.is_empty()).map(Into::into);
    Ok(Message { reasoning, tool_calls, tool_call_id, ..Message::new(role, content) })
}

fn calls_in(message: &Value) -> Result<Vec<ToolCall>> {
    match &message["tool_calls"] {
        Value::Null => Ok(Vec::new()),
        Value::Array(calls) => calls.iter().zip(1..).map(|(call, number)| tool::call(call, number)).collect(),
        _ => Err(error!(Request, "`tool_calls` must be a list")),
    }
}

fn text_of(part: &Value) -> Result<&str> {
    let kind = &part["type"];
    let text = part["text"].as_str().filter(|_| kind == "text");
    text.ok_or_else(|| not_text(kind))
}

impl TryFrom<Value> for Message {
    type Error = Error;

    fn try_from(message: Value) -> Result<Self> {
        read(&message, AS_RELEASED)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(&Value::deserialize(deserializer)?, AS_RELEASED).map_err(serde::de::Error::custom)
    }
}

#[derive(Serialize)]
#[serde(remote = "Message", rename = "Message")]
struct MessageShape {
    role: Role,
    content: String,
    #[serde(rename = "reasoning_content", skip_serializing_if = "Option::is_none")]
    reasoning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "tool::write_calls")]
    tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        MessageShape::serialize(self, serializer)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Role", rename = "Role", rename_all = "lowercase")]
enum RoleName {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RoleName::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        RoleName::deserialize(deserializer)
    }
}
