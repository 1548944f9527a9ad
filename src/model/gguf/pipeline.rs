//! What a tokenizer does around its vocabulary: normalizing, splitting and decoding. GGUF only names these.

use crate::error::Result;
use crate::model::config::Config;
use serde_json::{Value, json};

/// Runs of anything but letters, digits and space.
const SYMBOLS: &str = r"[^\s\p{L}\p{N}]+[\r\n]*";

const CONTRACTIONS: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";

pub struct Pipeline {
    normalizer: Value,
    pre_tokenizer: Value,
    decoder: Value,
    /// Whether a character that the vocabulary lacks becomes tokens for its bytes.
    pub byte_fallback: bool,
    /// Whether a word that is in the vocabulary is taken whole, whatever the merges say.
    pub whole_words: bool,
    pub markers_swallow_space: bool,
    /// Whether text begins with the start token, where the file doesn't say.
    pub usually_has_bos: bool,
}

impl Pipeline {
    pub fn byte_level(settings: &Config) -> Result<Self> {
        let name: Option<String> = settings.get("tokenizer.ggml.pre")?;
        let composed = json!({ "type": "NFC" });
        Ok(match name.as_deref().unwrap_or("gpt-2") {
            "gpt-2" => Self::with_splitters(json!([gpt2_splitter()])),
            "smollm" | "refact" => {
                Self::with_splitters(json!([{ "type": "Digits", "individual_digits": true }, gpt2_splitter()]))
            }
            "llama-bpe" | "llama3" | "llama-v3" | "smaug-bpe" => {
                let splitting = Self::with_patterns(&words(r"\p{L}", r"\p{N}{1,3}"), SYMBOLS);
                Self { whole_words: true, usually_has_bos: true, ..splitting }
            }
            "dbrx" => Self::with_patterns(&words(r"\p{L}", r"\p{N}{1,3}"), SYMBOLS),
            "qwen2" | "deepseek-r1-qwen" => {
                Self { normalizer: composed, ..Self::with_patterns(&words(r"\p{L}", r"\p{N}"), SYMBOLS) }
            }
            "qwen35" => {
                let words = words(r"[\p{L}\p{M}]", r"\p{N}");
                Self { normalizer: composed, ..Self::with_patterns(&words, r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*") }
            }
            "tekken" | "pixtral" => Self { usually_has_bos: true, ..Self::with_cased_words("", r"\p{N}") },
            "gpt-4o" => Self::with_cased_words(&format!("{CONTRACTIONS}?"), r"\p{N}{1,3}"),
            _ => return Err(settings.unsupported("tokenizer.ggml.pre")),
        })
    }

    pub fn sentence_piece(settings: &Config) -> Result<Self> {
        let scheme: String = match settings.get("tokenizer.ggml.add_space_prefix")? {
            Some(false) => "never".into(),
            _ => settings.get("tokenizer.ggml.metaspace.prepend_scheme")?.unwrap_or_else(|| "first".into()),
        };
        let spaces = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
        Ok(Self {
            normalizer: Value::Null,
            decoder: json!({ "type": "Sequence", "decoders": [spaces, { "type": "ByteFallback" }] }),
            pre_tokenizer: spaces,
            byte_fallback: true,
            whole_words: false,
            markers_swallow_space: false,
            usually_has_bos: true,
        })
    }

    /// Phi-3's markers swallow the white space after them, and all text that follows one begins with a space.
    pub fn phi3(settings: &Config) -> Result<Self> {
        let normalizers = json!([
            { "type": "Prepend", "prepend": "▁" },
            { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
        ]);
        Ok(Self {
            normalizer: json!({ "type": "Sequence", "normalizers": normalizers }),
            pre_tokenizer: Value::Null,
            markers_swallow_space: true,
            ..Self::sentence_piece(settings)?
        })
    }

    /// A tokenizer.json with an empty model.
    pub fn to_json(&self) -> String {
        let whole = json!({
            "version": "1.0",
            "added_tokens": [],
            "normalizer": self.normalizer,
            "pre_tokenizer": self.pre_tokenizer,
            "decoder": self.decoder,
            "model": { "type": "BPE", "vocab": {}, "merges": [] },
        });
        whole.to_string()
    }

    /// A byte-level pipeline that splits text into words, symbols and white space.
    fn with_patterns(words: &str, symbols: &str) -> Self {
        let pattern = format!(r"{words}| ?{symbols}|\s*[\r\n]+|\s+(?!\S)|\s+");
        Self::with_splitters(json!([
            { "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false },
            { "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false },
        ]))
    }

    /// The same, with words that end where a capital follows a small letter.
    fn with_cased_words(ending: &str, digits: &str) -> Self {
        let lead = r"[^\r\n\p{L}\p{N}]?";
        let upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
        let lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
        let words = format!("{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}|{digits}");
        Self { whole_words: true, ..Self::with_patterns(&words, r"[^\s\p{L}\p{N}]+[\r\n/]*") }
    }

    fn with_splitters(splitters: Value) -> Self {
        Self {
            normalizer: Value::Null,
            pre_tokenizer: json!({ "type": "Sequence", "pretokenizers": splitters }),
            decoder: gpt2_splitter(),
            byte_fallback: false,
            whole_words: false,
            markers_swallow_space: false,
            usually_has_bos: false,
        }
    }
}

/// Splits by GPT-2's pattern and spells bytes as characters. As a decoder, it undoes the spelling.
fn gpt2_splitter() -> Value {
    json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true })
}

/// English contractions, runs of letters, and digits.
fn words(letters: &str, digits: &str) -> String {
    format!(r"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?{letters}+|{digits}")
}
