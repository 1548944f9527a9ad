//! Text to tokens and tokens to bytes, with control markers in users' text kept as text.
//!
//! Such text is escaped before it goes through the template: an invisible break follows each character that could
//! begin a marker. The tokenizer finds markers first, and the breaks are then taken out of what lies between them.

use crate::error::Result;
use crate::step::Token;
use std::collections::{HashMap, HashSet};
use tokenizers::{AddedToken, Model, NormalizedString, OffsetReferential, OffsetType, PreTokenizer};

/// Unicode sets these aside for a program's internal use. One in the text itself is written after another.
const ESCAPE: char = '\u{fdd0}';
const BREAK: char = '\u{fdd1}';
/// How SentencePiece writes a space.
const SPACE_MARK: char = '▁';
/// How many more tokens than another a tokenizer may have, and still share its vocabulary.
const MOST_EXTRA_TOKENS: usize = 1024;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    markers: HashSet<Token>,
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
    /// Special tokens decode to nothing, unless one of the `visible` markers begins with them.
    pub fn new(inner: tokenizers::Tokenizer, template: &str, visible: &[&str]) -> Self {
        let mut markers = HashSet::new();
        let mut openers = Vec::new();
        let mut lookalikes = Vec::new();
        let mut added = HashMap::new();
        for (id, token) in inner.get_added_tokens_decoder() {
            if is_marker(&token, template) {
                markers.insert(id);
                openers.extend(token.content.chars().next());
            } else if is_bracketed(&token.content) {
                lookalikes.push(token.content.clone());
            }
            let is_hidden = token.special && !visible.iter().any(|marker| marker.starts_with(&token.content));
            added.insert(id, if is_hidden { String::new() } else { token.content });
        }
        openers.sort_unstable();
        openers.dedup();

        let decoder = serde_json::to_string(&inner.get_decoder()).unwrap_or_default();
        let byte_level = decoder.contains("\"ByteLevel\"");
        let mut tokenizer = Self { inner, markers, openers, lookalikes, added, byte_level, adds_space: false };
        let probe = tokenizer.encode("a").unwrap_or_default();
        tokenizer.adds_space = probe.first().is_some_and(|&token| tokenizer.bytes(token).starts_with(b" "));
        tokenizer
    }

    pub fn id(&self, token: &str) -> Option<Token> {
        self.inner.token_to_id(token)
    }

    /// The token of the marker that is spelt so.
    pub fn marker(&self, spelling: &str) -> Option<Token> {
        self.id(spelling).filter(|token| self.markers.contains(token))
    }

    pub fn marker_spelling(&self, token: Token) -> Option<String> {
        self.markers.contains(&token).then(|| self.inner.id_to_token(token))?
    }

    /// The marker that `text` begins with, after any white space.
    pub fn leading_marker(&self, text: &str) -> Option<Token> {
        let first = *self.encode(text.trim_start()).ok()?.first()?;
        self.markers.contains(&first).then_some(first)
    }

    /// Whether both give the same ids to the same text. Models of one family differ in a few added or unused tokens.
    pub fn has_vocabulary_of(&self, other: &Self) -> bool {
        let [own_len, other_len] = [self, other].map(|tokenizer| tokenizer.inner.get_vocab_size(true));
        let agree = |token: Token| {
            let [own, others] = [self, other].map(|tokenizer| tokenizer.bytes(token));
            own == others || own.is_empty() || others.is_empty()
        };
        own_len.abs_diff(other_len) <= MOST_EXTRA_TOKENS && (0..own_len.min(other_len) as Token).all(agree)
    }

    /// Makes `text` safe to put into a template.
    pub fn escape(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for (at, c) in text.char_indices() {
            if is_escape_mark(c) {
                escaped.push(ESCAPE);
            }
            escaped.push(c);
            if self.openers.contains(&c) && !self.lookalikes.iter().any(|token| text[at..].starts_with(token)) {
                escaped.push(BREAK);
            }
        }
        escaped
    }

    /// Tokenizes a user's text in which markers count.
    pub fn encode_raw(&self, text: &str) -> Result<Vec<Token>> {
        let mut escaped = String::with_capacity(text.len());
        for c in text.chars() {
            escaped.extend(is_escape_mark(c).then_some(ESCAPE));
            escaped.push(c);
        }
        self.encode(&escaped)
    }

    /// Tokenizes text in which markers count, and any users' text is escaped.
    pub fn encode(&self, text: &str) -> Result<Vec<Token>> {
        self.try_encode(text)
            .map_err(|cause| error!(Model, "the tokenizer failed ({cause})").with_hint("get the model again"))
    }

    /// Tokens whose bytes are just those of this plain text, as in the middle of a message. There are none if the
    /// tokenizer changes the text, or lacks one of its characters.
    pub fn encode_exactly(&self, text: &str) -> Option<Vec<Token>> {
        // Any space that the tokenizer adds goes before this, which joins nothing after it.
        const LEAD: &str = "\u{2}";
        ["", LEAD].into_iter().find_map(|lead| {
            let mut tokens = self.encode(&self.escape(&format!("{lead}{text}"))).ok()?;
            let mut rest = text.as_bytes();
            let mut first = tokens.len();
            while !rest.is_empty() {
                first = first.checked_sub(1)?;
                rest = rest.strip_suffix(&self.bytes(tokens[first])[..])?;
            }
            Some(tokens.split_off(first))
        })
    }

    fn try_encode(&self, text: &str) -> tokenizers::Result<Vec<Token>> {
        let mut parts = self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text);
        parts.normalize(|part| {
            unescape(part);
            Ok(())
        })?;
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut parts)?;
        }
        parts.tokenize(|word| self.inner.get_model().tokenize(word.get()))?;
        let words = parts.get_splits(OffsetReferential::Normalized, OffsetType::None);
        Ok(words.into_iter().flat_map(|(.., tokens)| tokens.iter().flatten()).map(|token| token.id).collect())
    }

    /// A token's bytes, which needn't be whole characters.
    pub fn bytes(&self, token: Token) -> Vec<u8> {
        if let Some(text) = self.added.get(&token) {
            let text = if self.byte_level { text.clone() } else { text.replace(SPACE_MARK, " ") };
            return text.into_bytes();
        }
        let piece = self.inner.id_to_token(token).unwrap_or_default();
        if self.byte_level {
            return piece.chars().filter_map(byte_behind).collect();
        }
        match fallback_byte(&piece) {
            Some(byte) => vec![byte],
            None => piece.replace(SPACE_MARK, " ").into_bytes(),
        }
    }
}

/// Whether `c` is one of those that escaping adds.
pub fn is_escape_mark(c: char) -> bool {
    c == ESCAPE || c == BREAK
}

/// A marker is a special token, one that starts with `<|`, or a bracketed one that the template mentions.
fn is_marker(token: &AddedToken, template: &str) -> bool {
    let text = &token.content;
    token.special || text.starts_with("<|") || (is_bracketed(text) && template.contains(text))
}

fn is_bracketed(text: &str) -> bool {
    text.starts_with(['<', '['])
}

fn unescape(part: &mut NormalizedString) {
    if !part.get().contains([ESCAPE, BREAK]) {
        return;
    }
    // Each kept character, with minus the number of those dropped after it.
    let mut kept: Vec<(char, isize)> = Vec::new();
    let mut dropped_first = 0;
    let mut after_escape = false;
    for c in part.get().chars() {
        let is_text = after_escape || !is_escape_mark(c);
        after_escape = !after_escape && c == ESCAPE;
        if is_text {
            kept.push((c, 0));
        } else if let Some((_, change)) = kept.last_mut() {
            *change -= 1;
        } else {
            dropped_first += 1;
        }
    }
    part.transform(kept, dropped_first);
}

/// SentencePiece writes a lone byte as, for example, `<0x0A>`.
fn fallback_byte(piece: &str) -> Option<u8> {
    let digits = piece.strip_prefix("<0x")?.strip_suffix('>')?;
    u8::from_str_radix(digits, 16).ok()
}

/// Byte-level vocabularies write printable bytes as themselves, and number the others from U+0100 in order.
fn byte_behind(c: char) -> Option<u8> {
    if let Ok(byte) = u8::try_from(c) {
        return Some(byte);
    }
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..=0xff);
    (0..=u8::MAX).filter(|byte| !is_printable(byte)).nth(c as usize - 0x100)
}
