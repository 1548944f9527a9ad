//! The small objects of OpenAI's API: models and errors.

use crate::Setting;
use serde_json::{Value, json};

/// What responses say of the model.
pub struct Card {
    pub name: String,
    pub fingerprint: String,
    pub context: usize,
    /// When it was loaded, in seconds since the Unix epoch.
    pub since: i64,
}

/// The classes of error that clients tell apart.
#[derive(Clone, Copy)]
pub enum Fault {
    Request,
    ContextFull,
    Key,
    Crowded,
    Server,
}

impl Card {
    pub fn to_json(&self) -> Value {
        json!({
            "id": self.name,
            "object": "model",
            "created": self.since,
            "owned_by": "retake",
            "context_length": self.context,
        })
    }

    pub fn to_list(&self) -> Value {
        json!({ "object": "list", "data": [self.to_json()] })
    }
}

pub fn error(fault: Fault, message: &str, setting: Option<Setting>) -> Value {
    let (kind, code) = match fault {
        Fault::Request => ("invalid_request_error", None),
        Fault::ContextFull => ("invalid_request_error", Some("context_length_exceeded")),
        Fault::Key => ("invalid_request_error", Some("invalid_api_key")),
        Fault::Crowded => ("invalid_request_error", Some("rate_limit_exceeded")),
        Fault::Server => ("server_error", None),
    };
    json!({ "error": { "message": message, "type": kind, "param": setting.and_then(field_name), "code": code } })
}

/// The field of a request that sets this.
fn field_name(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::Field(name) => name,
        Setting::Temperature => "temperature",
        Setting::TopP => "top_p",
        Setting::MinP => "min_p",
        Setting::RepeatPenalty => "repeat_penalty",
        Setting::MaxTokens => "max_tokens",
        Setting::Effort => "reasoning_effort",
        Setting::Stop => "stop",
        Setting::Priorities => "retention",
        _ => return None,
    })
}
