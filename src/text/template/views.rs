//! Messages and tools in the shapes that transformers gives to templates.

use super::json;
use crate::error::Result;
use crate::message::{Message, Role};
use crate::tool::{Tool, ToolCall};
use minijinja::Value;
use minijinja::value::Serde;

pub fn messages(messages: &[Message]) -> Result<Value> {
    let mut views = Vec::new();
    let mut latest_calls: &[ToolCall] = &[];
    for message in messages {
        views.push(one_message(message, latest_calls)?);
        if message.role != Role::Tool {
            latest_calls = &message.tool_calls;
        }
    }
    Ok(views.into())
}

/// What OpenAI calls a tool's function.
pub fn function(tool: &Tool) -> Value {
    Value::from_pairs([
        ("name", tool.name.as_str().into()),
        ("description", tool.description.as_str().into()),
        ("parameters", Value::from(Serde(&tool.parameters))),
    ])
}

pub fn tool(tool: &Tool) -> Value {
    Value::from_pairs([("type", "function".into()), ("function", function(tool))])
}

/// Templates ask which keys a message has, so it has none that it doesn't need.
fn one_message(message: &Message, latest_calls: &[ToolCall]) -> Result<Value> {
    let role = match message.role {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "tool",
    };
    let mut pairs: Vec<(&str, Value)> = vec![("role", role.into()), ("content", message.content.as_str().into())];
    if let Some(reasoning) = &message.reasoning {
        pairs.push(("reasoning_content", reasoning.into()));
        // gpt-oss reads the reasoning before a call under this name, and refuses it beside text.
        if !message.tool_calls.is_empty() && message.content.is_empty() {
            pairs.push(("thinking", reasoning.into()));
        }
    }
    if !message.tool_calls.is_empty() {
        pairs.push(("tool_calls", message.tool_calls.iter().map(call).collect::<Result<Vec<_>>>()?.into()));
    }
    if let Some(id) = &message.tool_call_id {
        pairs.push(("tool_call_id", id.into()));
    }
    let answered = latest_calls.iter().find(|call| message.answers(call));
    if let Some(name) = answered.map(|call| &call.name).or(message.name.as_ref()) {
        pairs.push(("name", name.into()));
    }
    Ok(Value::from_pairs(pairs))
}

fn call(call: &ToolCall) -> Result<Value> {
    let arguments = json::read_arguments(call, &str::to_owned)?;
    let function = Value::from_pairs([("name", call.name.as_str().into()), ("arguments", arguments)]);
    Ok(Value::from_pairs([("id", call.id.as_str().into()), ("type", "function".into()), ("function", function)]))
}
