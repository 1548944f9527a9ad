//! A GGUF header's keys and values, as the file spells them.

use crate::model::config::Config;
use candle_core::quantized::gguf_file::Value as Gguf;
use serde_json::{Value, json};
use std::collections::HashMap;

pub struct Header {
    /// Everything but the tokenizer's long lists.
    pub settings: Config,
    pub lists: HashMap<String, Vec<Gguf>>,
}

impl Header {
    pub fn new(metadata: HashMap<String, Gguf>) -> Self {
        let mut header = Self { settings: Config::default(), lists: HashMap::new() };
        for (key, value) in metadata {
            match value {
                Gguf::Array(items) if key.starts_with("tokenizer.") => drop(header.lists.insert(key, items)),
                other => drop(header.settings.0.insert(key, to_json(&other))),
            }
        }
        header
    }
}

fn to_json(value: &Gguf) -> Value {
    match value {
        Gguf::U8(x) => json!(x),
        Gguf::I8(x) => json!(x),
        Gguf::U16(x) => json!(x),
        Gguf::I16(x) => json!(x),
        Gguf::U32(x) => json!(x),
        Gguf::I32(x) => json!(x),
        Gguf::U64(x) => json!(x),
        Gguf::I64(x) => json!(x),
        Gguf::F32(x) => json!(x),
        Gguf::F64(x) => json!(x),
        Gguf::Bool(x) => json!(x),
        Gguf::String(x) => json!(x),
        // No setting has more entries than there may be layers.
        Gguf::Array(items) => items.iter().take(4096).map(to_json).collect(),
    }
}
