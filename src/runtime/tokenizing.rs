//! A model's tokenizer, for callers who work on tokens.

use super::instance::Runtime;
use super::settings::Settings;
use crate::error::Result;
use crate::message::Message;

impl Runtime {
    /// The tokens of plain text. Control markers in it stay text.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        let tokenizer = &self.language().tokenizer;
        tokenizer.encode(&tokenizer.escape(text))
    }

    /// The tokens of text in which control markers count.
    pub fn tokenize_raw(&self, text: &str) -> Result<Vec<u32>> {
        self.language().tokenizer.encode_raw(text)
    }

    /// The tokens that ask for a reply to `messages`, by the model's chat template.
    pub fn tokenize_chat(&self, messages: &[Message], settings: &Settings) -> Result<Vec<u32>> {
        Ok(self.render(messages, settings)?.tokens.ids)
    }

    /// The text of tokens, without control markers.
    pub fn detokenize(&self, tokens: &[u32]) -> String {
        self.text_of(tokens.iter().flat_map(|&token| self.token_bytes(token)).collect())
    }

    /// The text of tokens, with control markers spelt out. It refuses a token that the model doesn't have.
    pub fn detokenize_raw(&self, tokens: &[u32]) -> Result<String> {
        self.check_tokens(tokens)?;
        Ok(self.text_of(tokens.iter().flat_map(|&token| self.raw_token_bytes(token)).collect()))
    }

    /// One token's bytes, which needn't be whole characters. A control marker has none.
    pub fn token_bytes(&self, token: u32) -> Vec<u8> {
        self.language().tokenizer.bytes(token)
    }

    /// The same, but a control marker has its spelling.
    pub fn raw_token_bytes(&self, token: u32) -> Vec<u8> {
        self.language().tokenizer.marker_spelling(token).map_or_else(|| self.token_bytes(token), String::into_bytes)
    }

    /// The token that this model expects before plain text, if it has one.
    pub fn first_token(&self) -> Option<u32> {
        self.language().first_token
    }

    fn text_of(&self, bytes: Vec<u8>) -> String {
        let text = String::from_utf8_lossy(&bytes);
        text.strip_prefix(' ').filter(|_| self.language().tokenizer.adds_space).unwrap_or(&text).into()
    }
}
