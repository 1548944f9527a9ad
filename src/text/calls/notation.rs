//! A format in one model's tokens.
//!
//! A marker that the model has a token for counts only as that token, so a reply that quotes one makes no call. In a
//! reply's stream, such a token is its spelling after a NUL, which no grammar of ours allows in text.

use super::arguments::bare;
use super::format::{Format, Part, Syntax};
use crate::step::Token;
use crate::text::tokenizer::Tokenizer;

pub struct Notation {
    pub format: &'static Format,
    markers: Vec<Marker>,
}

struct Marker {
    token: Token,
    spelling: &'static str,
    in_stream: String,
}

impl Notation {
    /// `visible` are the markers that a stream has as text already.
    pub fn new(format: &'static Format, tokenizer: &Tokenizer, visible: &[&str]) -> Self {
        let mut spellings = format.openers.to_vec();
        add_texts(format.calls[0], &mut spellings);
        if format.syntax == Syntax::Bare {
            spellings.push(bare::QUOTE);
        }
        let marker = |spelling: &'static str| {
            let token = tokenizer.marker(spelling).filter(|_| !visible.contains(&spelling))?;
            Some(Marker { token, spelling, in_stream: format!("\0{spelling}") })
        };
        Self { format, markers: spellings.into_iter().filter_map(marker).collect() }
    }

    /// What a stream is given for this token, if it is a marker that calls are found by.
    pub fn text_of(&self, token: Token) -> Option<&str> {
        self.markers.iter().find(|marker| marker.token == token).map(|marker| marker.in_stream.as_str())
    }

    /// How a text of the format looks in a stream.
    pub fn in_stream(&self, text: &str) -> String {
        self.markers.iter().find(|marker| marker.spelling == text).map_or(text, |marker| &marker.in_stream).into()
    }
}

/// Any of them may be all that ends a name.
fn add_texts(parts: &[Part], texts: &mut Vec<&'static str>) {
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text),
            Part::Either(ways) => add_texts(&ways.concat(), texts),
            Part::Name | Part::Arguments | Part::Id => {}
        }
    }
}
