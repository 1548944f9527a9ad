//! A GGUF header's keys and values, as the file spells them.

use crate::model::config::Config;
use candle_core::quantized::gguf_file::Value as Gguf;
use serde_json::{Value, json};
use std::collections::HashMap;

/// No setting has more entries than there may be layers.
const MOST_ENTRIES: usize = 4096;

pub struct Header {
    /// Everything but the tokenizer's long lists.
    pub settings: Config,
    lists: HashMap<String, Vec<Gguf>>,
}

impl Header {
    pub fn new(metadata: HashMap<String, Gguf>) -> Self {
        let mut header = Self { settings: Config::default(), lists: HashMap::new() };
        for (key, value) in metadata {
            match value {
                Gguf::Array(items) if key.starts_with("tokenizer.") => {
                    header.lists.insert(key, items);
                }
                other => header.settings.set(&key, to_json(&other)),
            }
        }
        header
    }

    /// One of the tokenizer's lists, which is empty if the file lacks it.
    pub(super) fn tokenizer_list(&self, name: &str) -> &[Gguf] {
        self.lists.get(&format!("tokenizer.ggml.{name}")).map_or(&[], Vec::as_slice)
    }

    /// The settings whose keys begin with `prefix`, without it.
    pub(super) fn settings_under(&self, prefix: &str) -> Config {
        let mut found = Config::default();
        for (key, value) in &self.settings.0 {
            if let Some(rest) = key.strip_prefix(prefix) {
                found.set(rest, value.clone());
            }
        }
        found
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
        Gguf::Array(items) => items.iter().take(MOST_ENTRIES).map(to_json).collect(),
    }
}
