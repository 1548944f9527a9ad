//! The small objects of Ollama's API: models, the version and errors.

use crate::Setting;
use crate::wire::exchange::Card;
use serde_json::{Value, json};

/// Clients choose features by Ollama's version, so this is that of one whose chats have all that ours have.
const VERSION: &str = "0.15.0";
/// No model is unloaded for being idle.
const NEVER: &str = "2262-01-01T00:00:00Z";

pub fn version() -> Value {
    json!({ "version": VERSION, "retake": env!("CARGO_PKG_VERSION") })
}

pub fn tags(cards: &[Card]) -> Value {
    json!({ "models": cards.iter().map(listed).collect::<Value>() })
}

pub struct Running {
    pub card: Card,
    pub is_on_gpu: bool,
}

pub fn running(models: &[Running]) -> Value {
    let one = |Running { card, is_on_gpu }: &Running| {
        let mut model = listed(card);
        model["expires_at"] = NEVER.into();
        model["size_vram"] = if *is_on_gpu { card.weight_bytes } else { 0 }.into();
        model["context_length"] = card.context.into();
        model
    };
    json!({ "models": models.iter().map(one).collect::<Value>() })
}

/// Every model can call tools.
pub fn show(card: &Card, thinks: bool) -> Value {
    let capabilities: Value = ["completion", "tools"].into_iter().chain(thinks.then_some("thinking")).collect();
    json!({
        "modelfile": "",
        "parameters": format!("num_ctx {}", card.context),
        "template": "",
        "details": details(card),
        "model_info": {
            "general.architecture": card.family,
            "general.basename": card.name,
            "general.parameter_count": card.parameters,
            format!("{}.context_length", card.family): card.context,
        },
        "capabilities": capabilities,
        "modified_at": card.since.to_string(),
    })
}

pub fn error(message: &str) -> Value {
    json!({ "error": message })
}

/// Where it differs from OpenAI's.
pub fn field_for(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::MaxTokens => "`num_predict`",
        Setting::Schema => "`format`",
        Setting::Effort | Setting::Think => "`think`",
        Setting::TextPrompt => "`raw`",
        _ => return None,
    })
}

/// The digest only tells models apart, since hashing the weights of all would take minutes.
fn listed(card: &Card) -> Value {
    let digest = blake3::hash(format!("{} {} {}", card.name, card.since, card.weight_bytes).as_bytes());
    json!({
        "name": card.name,
        "model": card.name,
        "modified_at": card.since.to_string(),
        "size": card.weight_bytes,
        "digest": digest.to_hex().as_str(),
        "details": details(card),
    })
}

fn details(card: &Card) -> Value {
    let millions = card.parameters as f64 / 1e6;
    json!({
        "parent_model": "",
        "format": if card.is_gguf { "gguf" } else { "safetensors" },
        "family": card.family,
        "families": [card.family],
        "parameter_size": if millions < 1000.0 { format!("{millions:.1}M") } else { format!("{:.1}B", millions / 1000.0) },
        "quantization_level": card.format,
    })
}
