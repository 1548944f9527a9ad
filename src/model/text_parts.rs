//! The parts of a checkpoint that aren't the decoder's.

use super::config::Config;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What a checkpoint says about text and generation.
pub struct TextParts {
    pub tokenizer: tokenizers::Tokenizer,
    pub template: Option<TemplateText>,
    /// Each token's text, by its role, such as `bos_token`.
    pub special_tokens: BTreeMap<String, String>,
    /// Whether text that is not a chat begins with `bos_token`.
    pub starts_with_bos: bool,
    pub end_tokens: Vec<u32>,
    /// Recommended sampling, under the names of generation_config.json.
    pub generation: Config,
}

pub struct TemplateText {
    pub source: String,
    /// The file that has it.
    pub path: PathBuf,
}
