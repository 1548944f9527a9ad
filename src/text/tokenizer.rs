//! Text to tokens and tokens to bytes, with control markers in users' text kept as text.
//!
//! Such text is escaped before it goes through the template: an invisible break follows each character that could
//! begin a marker. The tokenizer finds markers first, and the breaks are then taken out of what lies between them.

use crate::error::{Error, Result};
use crate::step::Token;
use std::collections::HashMap;
use tokenizers::{Model, NormalizedString, PreTokenizer};

/// Unicode sets these aside for a program's internal use. One in the text itself is written after another.
const ESCAPE: char = '\u{fdd0}';
const BREAK: char = '\u{fdd1}';

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The first characters of markers.
    openers: Vec<char>,
    /// Added tokens that start like markers but are ordinary text, such as HTML tags.
    lookalikes: Vec<String>,
    /// The text of added tokens. Special ones have none, unless they mark reasoning.
    added: HashMap<Token, String>,
    byte_level: bool,
    /// Whether encoding puts a space before the text, which decoding then takes off.
    pub adds_space: bool,
}

impl Tokenizer {
    /// A marker is a special token, or a bracketed one that the template mentions.
    pub fn new(inner: tokenizers::Tokenizer, template: &str, visible: &[&str]) -> Self {
        let (mut openers, mut lookalikes, mut added) = (Vec::new(), Vec::new(), HashMap::new());
        for (id, token) in inner.get_added_tokens_decoder() {
            let text = token.content;
            if token.special || (text.starts_with(['<', '[']) && (text.starts_with("<|") || template.contains(&text))) {
                openers.extend(text.chars().next().filter(|opener| !openers.contains(opener)));
            } else if text.starts_with(['<', '[']) {
                lookalikes.push(text.clone());
            }
            added.insert(
                id,
                if token.special && !visible.iter().any(|marker| marker.starts_with(&text)) {
                    String::new()
                } else {
                    text
                },
            );
        }
        let byte_level =
            serde_json::to_string(&inner.get_decoder()).is_ok_and(|decoder| decoder.contains("\"ByteLevel\""));
        let mut tokenizer = Self { inner, openers, lookalikes, added, byte_level, adds_space: false };
        let probe = tokenizer.encode("a").unwrap_or_default();
        tokenizer.adds_space = probe.first().is_some_and(|&token| tokenizer.bytes(token).starts_with(b" "));
        tokenizer
    }

    pub fn id(&self, token: &str) -> Option<Token> {
        self.inner.token_to_id(token)
    }

    /// Makes `text` safe to put into a template.
    pub fn escape(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for (at, c) in text.char_indices() {
            if c == ESCAPE || c == BREAK {
                escaped.push(ESCAPE);
            }
            escaped.push(c);
            if self.openers.contains(&c) && !self.lookalikes.iter().any(|token| text[at..].starts_with(token)) {
                escaped.push(BREAK);
            }
        }
        escaped
    }

    /// Tokenizes text in which markers count, and any users' text is escaped.
    pub fn encode(&self, text: &str) -> Result<Vec<Token>> {
        let failed =
            |cause| -> Error { error!(Model, "the tokenizer failed ({cause})").with_hint("get the model again") };
        let mut parts = self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
        parts
            .normalize(|part| {
                unescape(part);
                Ok(())
            })
            .map_err(failed)?;
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut parts).map_err(failed)?;
        }
        parts.tokenize(|word| self.inner.get_model().tokenize(word.get())).map_err(failed)?;
        let words = parts.get_splits(tokenizers::OffsetReferential::Normalized, tokenizers::OffsetType::None);
        Ok(words.into_iter().flat_map(|(.., tokens)| tokens.iter().flatten()).map(|token| token.id).collect())
    }

    /// A token's bytes, which needn't be whole characters.
    pub fn bytes(&self, token: Token) -> Vec<u8> {
        if let Some(text) = self.added.get(&token) {
            return (if self.byte_level { text.clone() } else { text.replace('▁', " ") }).into_bytes();
        }
        let piece = self.inner.id_to_token(token).unwrap_or_default();
        if self.byte_level {
            return piece.chars().filter_map(byte_behind).collect();
        }
        let fallback = piece.strip_prefix("<0x").and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok());
        fallback.map_or_else(|| piece.replace('▁', " ").into_bytes(), |byte| vec![byte])
    }
}

fn unescape(part: &mut NormalizedString) {
    if !part.get().contains([ESCAPE, BREAK]) {
        return;
    }
    // Each kept character, with minus the number of those dropped after it.
    let (mut kept, mut dropped_first, mut literal) = (Vec::<(char, isize)>::new(), 0, false);
    for c in part.get().chars() {
        let is_text = literal || (c != ESCAPE && c != BREAK);
        literal = !literal && c == ESCAPE;
        match kept.last_mut() {
            _ if is_text => kept.push((c, 0)),
            Some((_, dropped)) => *dropped -= 1,
            None => dropped_first += 1,
        }
    }
    part.transform(kept, dropped_first);
}

/// Byte-level vocabularies write printable bytes as themselves, and number the others from U+0100 in order.
fn byte_behind(c: char) -> Option<u8> {
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
    u8::try_from(c).ok().or_else(|| (0..=255).filter(|byte| !is_printable(byte)).nth(c as usize - 0x100))
}
