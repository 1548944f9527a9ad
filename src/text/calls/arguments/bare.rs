//! Arguments like JSON, but with bare keys and with strings as plain text: `{city:<|"|>Oslo<|"|>,days:3}`.

use super::transcriber::{Transcriber, in_jsons_words, quoted, take_string};

pub const QUOTE: &str = r#"<|"|>"#;
/// What ends a bare key or value. A key that has one of these is written as a string.
pub const PUNCTUATION: [char; 6] = ['{', '}', '[', ']', ',', ':'];

pub struct Bare {
    /// How [`QUOTE`] looks in the stream.
    quote: String,
    open_brackets: usize,
    is_in_string: bool,
}

impl Bare {
    pub fn new(quote: String) -> Self {
        Self { quote, open_brackets: 0, is_in_string: false }
    }

    /// Takes a word, which may be empty, and the punctuation after it.
    fn take_word(&mut self, held: &mut String, json: &mut String) -> bool {
        let Some(end) = held.find(PUNCTUATION) else { return false };
        let word = &held[..end];
        let mark = &held[end..=end];
        match mark {
            ":" if !word.is_empty() => *json += &quoted(word),
            _ => *json += in_jsons_words(word),
        }
        *json += mark;
        match mark {
            "{" | "[" => self.open_brackets += 1,
            "}" | "]" => self.open_brackets = self.open_brackets.saturating_sub(1),
            _ => json.push(' '),
        }
        held.drain(..=end);
        true
    }
}

impl Transcriber for Bare {
    fn take(&mut self, held: &mut String, json: &mut String) -> bool {
        loop {
            if self.is_in_string {
                self.is_in_string = !take_string(held, &self.quote, json);
                if self.is_in_string {
                    return false;
                }
            } else if held.starts_with(&self.quote) {
                held.drain(..self.quote.len());
                json.push('"');
                self.is_in_string = true;
            } else if !self.take_word(held, json) {
                return false;
            } else if self.open_brackets == 0 {
                return true;
            }
        }
    }
}
