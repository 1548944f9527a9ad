//! All that a dialect knows of a model.

use crate::{Effort, Result, Settings};
use std::sync::Arc;

/// What a dialect is given beside a request.
pub struct Venue {
    pub model: Arc<dyn Model>,
    pub defaults: Settings,
    /// The most replies that the server has room for.
    pub most_replies: usize,
}

/// What is said of a model, loaded or not.
#[derive(Clone)]
pub struct Card {
    pub name: String,
    pub context: usize,
    /// When its files were last changed.
    pub since: jiff::Timestamp,
    pub family: &'static str,
    pub parameters: u64,
    /// That of its weights, such as `Q8_0`.
    pub format: String,
    pub is_gguf: bool,
    pub weight_bytes: u64,
}

/// One that is loaded, and stays so while this lives.
pub trait Model: Send + Sync {
    fn card(&self) -> &Card;
    fn fingerprint(&self) -> String;
    fn thinks(&self) -> bool;
    fn nearest_effort(&self, wanted: Effort) -> Option<Effort>;
    fn first_token(&self) -> Option<u32>;
    /// With markers as text.
    fn tokenize(&self, text: &str) -> Result<Vec<u32>>;
    /// With markers as tokens.
    fn tokenize_raw(&self, text: &str) -> Result<Vec<u32>>;
    fn detokenize_raw(&self, tokens: &[u32]) -> Result<String>;
    /// A marker has none.
    fn token_bytes(&self, token: u32) -> Vec<u8>;
    /// A marker has its spelling.
    fn raw_token_bytes(&self, token: u32) -> Vec<u8>;
}
