//! Tokenizing and detokenizing, in the shapes of llama.cpp's server and of vLLM at once.

use super::exchange::Model;
use super::fields::{field, first_given, invalid};
use crate::Result;
use serde_json::{Value, json};

/// A tokenizer takes two hundred times the room of its text.
const LIMIT_BYTES: usize = 1 << 20;

pub fn check_size(text_bytes: usize) -> Result<()> {
    ensure!(
        text_bytes <= LIMIT_BYTES,
        error!(Request, "the text is over the limit of 1 MiB for tokenizing").with_hint("send it in parts")
    );
    Ok(())
}

/// llama.cpp's text is `content`, and gets no first token unless that is asked for. vLLM's is `prompt`, and does.
pub fn tokenize_text(body: &Value, model: &dyn Model) -> Result<Vec<u32>> {
    let name = first_given(body, &["content", "prompt"]).unwrap_or("content");
    let text: String = field(body, name)?.ok_or_else(|| invalid(name, "is missing").with_hint("give the text"))?;
    check_size(text.len())?;
    let has_markers = field(body, "parse_special")?.unwrap_or(true);
    let mut ids = if has_markers { model.tokenize_raw(&text)? } else { model.tokenize(&text)? };
    let wants_first = field(body, "add_special")?.or(field(body, "add_special_tokens")?).unwrap_or(name == "prompt");
    if let Some(first) = model.first_token().filter(|first| wants_first && ids.first() != Some(first)) {
        ids.insert(0, first);
    }
    Ok(ids)
}

pub fn tokenized(body: &Value, ids: &[u32], model: &dyn Model) -> Result<String> {
    let piece = |id: u32| match String::from_utf8(model.raw_token_bytes(id)) {
        Ok(text) => Value::from(text),
        Err(part) => part.into_bytes().into(),
    };
    // A value for each token would take many times the room of this text.
    let list = |write: &dyn Fn(u32) -> Value| ids.iter().map(|&id| write(id).to_string()).collect::<Vec<_>>().join(",");
    let tokens = match field(body, "with_pieces")? {
        Some(true) => list(&|id| json!({ "id": id, "piece": piece(id) })),
        _ => list(&Value::from),
    };
    let texts = match field(body, "return_token_strs")? {
        Some(true) => {
            format!(r#","token_strs":[{}]"#, list(&|id| String::from_utf8_lossy(&model.raw_token_bytes(id)).into()))
        }
        _ => String::new(),
    };
    Ok(format!(r#"{{"count":{},"max_model_len":{},"tokens":[{tokens}]{texts}}}"#, ids.len(), model.card().context))
}

pub fn detokenize(body: &Value, model: &dyn Model) -> Result<String> {
    let ids: Vec<u32> =
        field(body, "tokens")?.ok_or_else(|| invalid("tokens", "is missing").with_hint("give the ids"))?;
    let text = model.detokenize_raw(&ids)?;
    Ok(json!({ "content": text, "prompt": text }).to_string())
}
