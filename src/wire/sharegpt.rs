//! ShareGPT's conversations, which many data sets use: `[{"from": "human", "value": ...}]`.

use super::openai;
use crate::{Message, Result};
use serde_json::{Value, json};

/// Any message may be in OpenAI's shape instead.
pub fn messages(list: &Value) -> Result<Vec<Message>> {
    match list.as_array() {
        Some(list) => openai::messages(&list.iter().map(in_openais_shape).collect()),
        None => openai::messages(list),
    }
}

fn in_openais_shape(message: &Value) -> Value {
    let Some(from) = message["from"].as_str() else { return message.clone() };
    let value = &message["value"];
    let role = match from {
        "human" => "user",
        "gpt" | "chatgpt" | "bing" | "bard" | "model" => "assistant",
        "observation" => "tool",
        "function_call" => {
            let calls = value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value.clone());
            return json!({ "role": "assistant", "tool_calls": if calls.is_array() { calls } else { json!([calls]) } });
        }
        other => other,
    };
    json!({ "role": role, "content": value })
}
