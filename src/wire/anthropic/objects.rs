//! The small objects of Anthropic's API: models, counts and errors.

use crate::Setting;
use crate::wire::exchange::{Card, Fault};
use serde_json::{Value, json};

pub fn model(card: &Card) -> Value {
    json!({
        "type": "model",
        "id": card.name,
        "display_name": card.name,
        "created_at": card.since.to_string(),
        "lifecycle": "active",
        "max_input_tokens": card.context,
    })
}

pub fn models(cards: &[Card]) -> Value {
    let [first, last] = [cards.first(), cards.last()].map(|card| card.map(|card| &card.name));
    json!({ "data": cards.iter().map(model).collect::<Value>(), "has_more": false, "first_id": first, "last_id": last })
}

pub fn count(tokens: usize) -> Value {
    json!({ "input_tokens": tokens })
}

pub fn error(fault: Fault, message: &str) -> Value {
    let kind = match fault {
        Fault::Request | Fault::ContextFull => "invalid_request_error",
        Fault::Key => "authentication_error",
        Fault::Forbidden => "permission_error",
        Fault::Missing => "not_found_error",
        Fault::TooLarge => "request_too_large",
        Fault::Crowded => "rate_limit_error",
        Fault::Server => "api_error",
    };
    // There is no code for this, so clients look for these words.
    let lead = if fault == Fault::ContextFull { "prompt is too long: " } else { "" };
    json!({ "type": "error", "error": { "type": kind, "message": format!("{lead}{message}") } })
}

/// Where it differs from OpenAI's.
pub fn field_for(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::Stop => "`stop_sequences`",
        Setting::Schema => "`output_config.format`",
        Setting::Effort => "`output_config.effort`",
        Setting::Think => "`thinking`",
        _ => return None,
    })
}
