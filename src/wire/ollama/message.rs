//! Messages and tools in Ollama's shapes, which are nearly OpenAI's.

use crate::wire::fields::{invalid, not_text};
use crate::wire::openai::{self, tool};
use crate::{Message, Result, Role, Setting, Tool};
use serde_json::{Value, json};

pub fn messages(list: &Value) -> Result<Vec<Message>> {
    let given = list.as_array().ok_or_else(|| invalid("messages", "must be a list of messages"))?;
    let mut messages = openai::messages(&given.iter().map(in_openais_shape).collect::<Result<Value>>()?)?;
    pair_by_name(&mut messages, given);
    Ok(messages)
}

pub fn check_no_images(holder: &Value) -> Result<()> {
    let has_some = holder["images"].as_array().is_some_and(|images| !images.is_empty());
    ensure!(!has_some, not_text(&"image".into()).blaming(Setting::Field("images")));
    Ok(())
}

fn in_openais_shape(message: &Value) -> Result<Value> {
    check_no_images(message)?;
    Ok(json!({
        "role": message["role"].as_str().map(str::to_lowercase),
        "content": if message["content"].is_null() { json!("") } else { message["content"].clone() },
        "reasoning_content": message["thinking"].as_str().filter(|text| !text.is_empty()),
        "tool_calls": message["tool_calls"],
        // The official client drops a call's id, and may still be given one for its result.
        "tool_call_id": null,
    }))
}

/// Results have been paired with calls in order. This follows their ids or their tools' names, where those say more.
fn pair_by_name(messages: &mut [Message], given: &[Value]) {
    let mut waiting = Vec::new();
    for (message, given) in messages.iter_mut().zip(given) {
        if message.role != Role::Tool {
            waiting.clone_from(&message.tool_calls);
            continue;
        }
        let by_id = waiting.iter().position(|call| given["tool_call_id"] == call.id);
        let by_name = waiting.iter().position(|call| given["tool_name"] == call.name);
        message.tool_call_id = Some(waiting.remove(by_id.or(by_name).unwrap_or(0)).id);
    }
}

pub fn tools(list: &Value) -> Result<Vec<Tool>> {
    let mut tools = tool::tools(list).map_err(|cause| cause.blaming(Setting::Tools))?;
    for tool in &mut tools {
        mend(&mut tool.parameters);
    }
    Ok(tools)
}

/// Ollama's clients write a keyword that they don't use as `null`, and several types as `"integer, string"`.
fn mend(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|word, value| !value.is_null() || ["const", "default"].contains(&word.as_str()));
    if let Some(types) = keywords.get("type").and_then(Value::as_str).filter(|types| types.contains(',')) {
        let listed = types.split(',').map(str::trim).collect();
        keywords.insert("type".into(), listed);
    }
    for property in
        keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut())
    {
        mend(property);
    }
}
