//! What a tokenizer does around its vocabulary: normalizing, splitting and decoding. GGUF only names these.

use crate::error::Result;
use crate::model::config::Config;
use serde_json::{Value, json};

/// A tokenizer.json with an empty model.
fn pipeline(normalizer: Value, pre_tokenizer: Value, decoder: Value) -> Value {
    json!({
        "version": "1.0", "added_tokens": [], "normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "decoder": decoder,
        "model": { "type": "BPE", "vocab": {}, "merges": [] },
    })
}

/// Also says whether a word that is in the vocabulary is taken whole.
pub fn byte_level(settings: &Config) -> Result<(Value, bool)> {
    let bytes = |use_regex| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex });
    let split = |words: &str, symbols: &str| {
        let pattern = format!(r"{words}| ?{symbols}|\s*[\r\n]+|\s+(?!\S)|\s+");
        json!([{ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false }, bytes(false)])
    };
    let words = |letters: &str, digits: &str| {
        format!(r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{letters}+|{digits}")
    };
    let symbols = r"[^\s\p{L}\p{N}]+[\r\n]*";
    let name: Option<String> = settings.get("tokenizer.ggml.pre")?;
    let (steps, composed, whole_words) = match name.as_deref().unwrap_or("gpt-2") {
        "gpt-2" => (json!([bytes(true)]), false, false),
        "smollm" => (json!([{ "type": "Digits", "individual_digits": true }, bytes(true)]), false, false),
        "llama-bpe" | "llama3" | "llama-v3" | "smaug-bpe" => {
            (split(&words(r"\p{L}", r"\p{N}{1,3}"), symbols), false, true)
        }
        "qwen2" | "deepseek-r1-qwen" => (split(&words(r"\p{L}", r"\p{N}"), symbols), true, false),
        "qwen35" => (split(&words(r"[\p{L}\p{M}]", r"\p{N}"), r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*"), true, false),
        "tekken" => {
            let (lead, upper, lower) =
                (r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
            (
                split(&format!(r"{lead}{upper}*{lower}+|{lead}{upper}+{lower}*|\p{{N}}"), r"[^\s\p{L}\p{N}]+[\r\n/]*"),
                false,
                true,
            )
        }
        _ => return Err(settings.unsupported("tokenizer.ggml.pre")),
    };
    let normalizer = if composed { json!({ "type": "NFC" }) } else { Value::Null };
    Ok((pipeline(normalizer, json!({ "type": "Sequence", "pretokenizers": steps }), bytes(true)), whole_words))
}

pub fn sentence_piece(settings: &Config) -> Result<Value> {
    let scheme: String = match settings.get("tokenizer.ggml.add_space_prefix")? {
        Some(false) => "never".into(),
        _ => settings.get("tokenizer.ggml.metaspace.prepend_scheme")?.unwrap_or_else(|| "first".into()),
    };
    let spaces = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
    Ok(pipeline(
        Value::Null,
        spaces.clone(),
        json!({ "type": "Sequence", "decoders": [spaces, { "type": "ByteFallback" }] }),
    ))
}
