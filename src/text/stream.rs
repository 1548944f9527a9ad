//! A reply's text as it arrives. No piece splits a character or holds the beginning of a stop string, and the pieces
//! join to the whole reply. Reasoning is set apart from the answer.

use super::thinking::Thinking;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub reasoning: String,
    pub answer: String,
}

#[derive(Clone, Copy)]
enum Phase {
    /// The reply may yet open with reasoning.
    Opening(Thinking),
    Reasoning(Thinking),
    /// White space between the reasoning and the answer is dropped.
    Between,
    Answer,
    Stopped,
}

pub struct Stream {
    utf8: encoding_rs::Decoder,
    stops: Vec<String>,
    phase: Phase,
    drop_space: bool,
    /// Text that can't be given out yet.
    held: String,
    pub whole: Piece,
}

impl Stream {
    /// `thinking` also says whether the prompt has opened the reasoning already.
    pub fn new(stops: Vec<String>, thinking: Option<(Thinking, bool)>, drop_space: bool) -> Self {
        let phase =
            thinking.map_or(
                Phase::Answer,
                |(markers, open)| if open { Phase::Reasoning(markers) } else { Phase::Opening(markers) },
            );
        let utf8 = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Self { utf8, stops, phase, drop_space, held: String::new(), whole: Piece::default() }
    }

    /// Takes bytes that an earlier stream gave out, in case they ended inside a character.
    pub fn resume_after(&mut self, bytes: &[u8]) {
        self.decode(bytes, false);
        self.held.clear();
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Piece {
        self.decode(bytes, false);
        self.release(false)
    }

    /// Gives out what was held. An unfinished character becomes U+FFFD, unless another stream may finish it.
    pub fn finish(&mut self, may_continue: bool) -> Piece {
        self.decode(&[], !may_continue);
        self.release(true)
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.held.reserve(3 * bytes.len() + 16);
        let _ = self.utf8.decode_to_string(bytes, &mut self.held, last);
        if !self.held.is_empty() && std::mem::take(&mut self.drop_space) && self.held.starts_with(' ') {
            self.held.remove(0);
        }
    }

    fn release(&mut self, ending: bool) -> Piece {
        let (mut piece, mut rest) = (Piece::default(), self.held.as_str());
        loop {
            match self.phase {
                Phase::Opening(markers) => match rest.trim_start().strip_prefix(markers.open) {
                    Some(after) => (rest, self.phase) = (after, Phase::Reasoning(markers)),
                    None if markers.open.starts_with(rest.trim_start()) && !ending => break,
                    None => self.phase = Phase::Answer,
                },
                Phase::Reasoning(markers) => {
                    rest = if self.whole.reasoning.is_empty() { rest.trim_start() } else { rest };
                    let (end, found) = safe_end(rest, &[markers.close], ending);
                    piece.reasoning = rest[..end].trim_end().into();
                    if !found {
                        rest = &rest[piece.reasoning.len()..];
                        break;
                    }
                    (rest, self.phase) = (&rest[end + markers.close.len()..], Phase::Between);
                }
                Phase::Between if rest.trim_start().is_empty() => break,
                Phase::Between => (rest, self.phase) = (rest.trim_start(), Phase::Answer),
                Phase::Answer => {
                    let (end, found) = safe_end(rest, &self.stops, ending);
                    (piece.answer, rest) = (rest[..end].into(), &rest[end..]);
                    self.phase = if found { Phase::Stopped } else { Phase::Answer };
                    break;
                }
                Phase::Stopped => break,
            }
        }
        self.held = rest.into();
        self.whole.reasoning += &piece.reasoning;
        self.whole.answer += &piece.answer;
        piece
    }
}

/// Where the first needle starts, or else where one might yet start, and which of the two it is.
fn safe_end(text: &str, needles: &[impl AsRef<str>], ending: bool) -> (usize, bool) {
    if let Some(start) = needles.iter().filter_map(|needle| text.find(needle.as_ref())).min() {
        return (start, true);
    }
    let may_start = |&at: &usize| !ending && needles.iter().any(|needle| needle.as_ref().starts_with(&text[at..]));
    (text.char_indices().map(|(at, _)| at).find(may_start).unwrap_or(text.len()), false)
}
