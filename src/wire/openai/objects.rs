//! The small objects of OpenAI's API: models and errors.

use crate::Setting;
use crate::wire::exchange::{Card, Fault};
use serde_json::{Value, json};

pub fn model(card: &Card) -> Value {
    json!({
        "id": card.name,
        "object": "model",
        "created": card.since.as_second(),
        "owned_by": "retake",
        "context_length": card.context,
    })
}

pub fn models(cards: &[Card]) -> Value {
    json!({ "object": "list", "data": cards.iter().map(model).collect::<Value>() })
}

pub fn error(fault: Fault, message: &str, field: Option<&str>) -> Value {
    let (kind, code) = match fault {
        Fault::Request | Fault::Forbidden | Fault::Missing | Fault::TooLarge => ("invalid_request_error", None),
        Fault::ContextFull => ("invalid_request_error", Some("context_length_exceeded")),
        Fault::Key => ("invalid_request_error", Some("invalid_api_key")),
        Fault::Crowded => ("invalid_request_error", Some("rate_limit_exceeded")),
        Fault::Server => ("server_error", None),
    };
    json!({ "error": { "message": message, "type": kind, "param": field, "code": code } })
}

/// The field of a request that sets this, as a message has it.
pub fn field_for(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::Temperature => "`temperature`",
        Setting::TopP => "`top_p`",
        Setting::MinP => "`min_p`",
        Setting::RepeatPenalty => "`repeat_penalty`",
        Setting::FrequencyPenalty => "`frequency_penalty`",
        Setting::PresencePenalty => "`presence_penalty`",
        Setting::LogitBias => "`logit_bias`",
        Setting::MaxTokens => "`max_tokens`",
        Setting::Effort => "`reasoning_effort`",
        Setting::Think => "`enable_thinking`",
        Setting::Stop => "`stop`",
        Setting::Priorities => "`retention`",
        Setting::Schema => "`response_format`",
        Setting::Regex => "`guided_regex`",
        Setting::Grammar => "`grammar`",
        Setting::Choices => "`guided_choice`",
        Setting::Tools => "`tools`",
        Setting::ToolChoice => "`tool_choice`",
        Setting::ReplyStart => "the assistant's last message",
        Setting::TextPrompt => "/v1/completions",
        _ => return None,
    })
}
