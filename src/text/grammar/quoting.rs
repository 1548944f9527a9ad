//! Reads a string of a call's byte by byte, as a tool will get it: with its escapes undone, and up to what ends it.

use super::vocabulary::Vocabulary;
use crate::text::calls::{Syntax, bare, tagged};
use llguidance::toktrie::TokTrie;
use serde_json::Value;

/// What the string's ending is read as. No text has this byte.
pub const END: u8 = TokTrie::SPECIAL_TOKEN_MARKER;

pub struct Quoting {
    /// The escapes and the ending. None begins with another, and none begins again before its last byte.
    codes: Vec<Code>,
    /// By each byte, whether a code begins with it, and whether it may stand for itself.
    begins_code: [bool; 256],
    is_plain: [bool; 256],
    /// What a token may have after the ending.
    tails: Vec<Vec<u8>>,
}

struct Code {
    spelling: Vec<u8>,
    meaning: u8,
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// With the bytes that are held because they may begin a code.
    Within(&'a [u8]),
    /// With the bytes since the ending.
    After(&'a [u8]),
}

impl Quoting {
    /// `may_follow` says whether the call can go on with some bytes after the string.
    pub fn new(syntax: Syntax, vocabulary: &Vocabulary, mut may_follow: impl FnMut(&[u8]) -> bool) -> Self {
        let ending = match syntax {
            Syntax::Json => b"\"".to_vec(),
            Syntax::Tagged => tagged::AFTER_VALUE.into(),
            Syntax::Bare => vocabulary.marker_bytes(bare::QUOTE).into(),
        };
        let last = *ending.last().expect("an ending has bytes");
        let mut tails: Vec<&[u8]> = vocabulary.texts().flat_map(|text| after_each(last, text)).collect();
        tails.sort_unstable();
        tails.dedup();
        tails.retain(|tail| may_follow(tail));

        let is_escaped = |byte: u8| syntax == Syntax::Json && matches!(byte, ..b' ' | b'"' | b'\\');
        let mut codes = vec![Code { spelling: ending, meaning: END }];
        codes.extend((0..=u8::MAX).filter(|&byte| is_escaped(byte)).map(Code::in_json));
        Self {
            begins_code: std::array::from_fn(|byte| codes.iter().any(|code| code.spelling[0] == byte as u8)),
            // A reply's stream keeps NUL to itself.
            is_plain: std::array::from_fn(|byte| !is_escaped(byte as u8) && ![0, END].contains(&(byte as u8))),
            codes,
            tails: tails.into_iter().map(Vec::from).collect(),
        }
    }

    /// Adds to `meant` what `byte` settles. There is no next place if the byte can't stand here.
    pub fn read<'a>(&'a self, place: Place<'a>, byte: u8, meant: &mut Vec<u8>) -> Option<Place<'a>> {
        let held = match place {
            Place::After(read) => return self.tails.iter().find_map(|tail| longer(read, byte, tail)).map(Place::After),
            Place::Within([]) if !self.begins_code[usize::from(byte)] => {
                meant.push(byte);
                return self.are_plain(&[byte]).then_some(Place::Within(&[]));
            }
            Place::Within(held) => held,
        };
        match self.codes.iter().find_map(|code| Some((code, longer(held, byte, &code.spelling)?))) {
            Some((code, held)) if held != code.spelling => Some(Place::Within(held)),
            Some((code, _)) => {
                meant.push(code.meaning);
                Some(if code.meaning == END { Place::After(&[]) } else { Place::Within(&[]) })
            }
            None if self.are_plain(held) => {
                meant.extend(held);
                self.read(Place::Within(&[]), byte, meant)
            }
            None => None,
        }
    }

    /// What held bytes may yet turn out to mean.
    pub fn meanings<'a>(&'a self, held: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let codes = self.codes.iter().filter(move |code| code.spelling.starts_with(held));
        codes.map(|code| std::slice::from_ref(&code.meaning)).chain(self.are_plain(held).then_some(held))
    }

    fn are_plain(&self, bytes: &[u8]) -> bool {
        bytes.iter().all(|&byte| self.is_plain[usize::from(byte)])
    }
}

impl Code {
    fn in_json(meaning: u8) -> Self {
        let quoted = Value::from(char::from(meaning).to_string()).to_string();
        Self { spelling: quoted[1..quoted.len() - 1].into(), meaning }
    }
}

/// `start` and then `byte`, if `whole` begins so.
fn longer<'a>(start: &[u8], byte: u8, whole: &'a [u8]) -> Option<&'a [u8]> {
    (whole.starts_with(start) && whole.get(start.len()) == Some(&byte)).then(|| &whole[..=start.len()])
}

fn after_each(byte: u8, text: &[u8]) -> impl Iterator<Item = &[u8]> {
    (1..text.len()).filter(move |&at| text[at - 1] == byte).map(|at| &text[at..])
}
