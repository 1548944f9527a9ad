//! A reply's text as it arrives. No piece splits a character or holds the beginning of a stop string, and the pieces
//! join to the whole reply. Reasoning is set apart from the answer.

use super::thinking::{Start, Thinking, header};
use std::mem::discriminant;

pub struct Stream {
    utf8: encoding_rs::Decoder,
    stops: Vec<String>,
    phase: Phase,
    /// Whether the reply is in parts that each have a header.
    has_channels: bool,
    /// Whether a space is to be dropped, should the first text begin with one.
    drop_space: bool,
    /// Text that can't be given out yet.
    held: String,
    /// All that has been given out.
    pub whole: Piece,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub reasoning: String,
    pub answer: String,
}

#[derive(Clone, Copy)]
enum Phase {
    /// The reply may yet open with reasoning.
    Opening(Thinking),
    Header,
    Reasoning(Thinking),
    /// White space between the reasoning and the answer is dropped.
    Between,
    Answer,
    Stopped,
}

/// Whether the input may go on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum More {
    MayCome,
    None,
}

impl Stream {
    pub fn new(stops: Vec<String>, start: Start) -> Self {
        let phase = match start {
            Start::Answer => Phase::Answer,
            Start::MayReason(markers) => Phase::Opening(markers),
            Start::Reasoning(markers) => Phase::Reasoning(markers),
            Start::Channels => Phase::Header,
        };
        let has_channels = start == Start::Channels;
        let utf8 = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Self { utf8, stops, phase, has_channels, drop_space: false, held: String::new(), whole: Piece::default() }
    }

    /// For a tokenizer that puts a space before a message's text. Call it before giving any bytes.
    pub fn drop_leading_space(&mut self) {
        self.drop_space = true;
    }

    /// Takes bytes that an earlier stream gave out, in case they ended inside a character.
    pub fn resume_after(&mut self, bytes: &[u8]) {
        self.decode(bytes, More::MayCome);
        self.held.clear();
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Piece {
        self.decode(bytes, More::MayCome);
        self.release(More::MayCome)
    }

    /// Gives out what was held. Part of a character becomes U+FFFD.
    pub fn finish(&mut self) -> Piece {
        self.decode(&[], More::None);
        self.release(More::None)
    }

    /// Gives out what was held, but leaves part of a character to a stream that resumes after this one.
    pub fn suspend(&mut self) -> Piece {
        self.release(More::None)
    }

    fn decode(&mut self, bytes: &[u8], more: More) {
        let room = self.utf8.max_utf8_buffer_length(bytes.len()).expect("a token is short");
        self.held.reserve(room);
        let (result, ..) = self.utf8.decode_to_string(bytes, &mut self.held, more == More::None);
        debug_assert_eq!(result, encoding_rs::CoderResult::InputEmpty);

        if self.drop_space && !self.held.is_empty() {
            self.drop_space = false;
            if self.held.starts_with(' ') {
                self.held.remove(0);
            }
        }
    }

    /// Takes from the held text all that later text can't change.
    fn release(&mut self, more: More) -> Piece {
        let mut piece = Piece::default();
        // A phase may end within the held text, and leave the rest to another.
        loop {
            let before = discriminant(&self.phase);
            match self.phase {
                Phase::Opening(markers) => self.look_for_opening(markers, more),
                Phase::Header => self.read_header(),
                Phase::Reasoning(markers) => {
                    let reasoning = self.take_reasoning(markers, more);
                    self.whole.reasoning += &reasoning;
                    piece.reasoning += &reasoning;
                }
                Phase::Between => self.look_for_answer(),
                Phase::Answer => {
                    let answer = self.take_answer(more);
                    self.whole.answer += &answer;
                    piece.answer += &answer;
                }
                Phase::Stopped => {}
            }
            if discriminant(&self.phase) == before {
                return piece;
            }
        }
    }

    /// Text that begins as no header does is answer. A header that never ends gives nothing.
    fn read_header(&mut self) {
        let text = self.held.trim_start();
        if !header::BEGINNINGS.iter().any(|beginning| text.starts_with(beginning) || beginning.starts_with(text)) {
            self.phase = Phase::Answer;
        } else if let Some((own, after)) = text.split_once(header::END) {
            self.phase =
                if own.contains(header::REASONING) { Phase::Reasoning(Thinking::CHANNELS) } else { Phase::Answer };
            self.held = after.into();
        }
    }

    fn look_for_opening(&mut self, markers: Thinking, more: More) {
        let text = self.held.trim_start();
        let may_yet_open = more == More::MayCome && markers.open.starts_with(text);
        if let Some(after) = text.strip_prefix(markers.open) {
            self.held = after.into();
            self.phase = Phase::Reasoning(markers);
        } else if !may_yet_open {
            self.phase = Phase::Answer;
        }
    }

    /// White space at its end stays held, since the reasoning may end there.
    fn take_reasoning(&mut self, markers: Thinking, more: More) -> String {
        let text = if self.whole.reasoning.is_empty() { self.held.trim_start() } else { &self.held };
        let close = text.find(markers.close);
        let end = close.unwrap_or_else(|| safe_end(text, &[markers.close], more));
        let reasoning = text[..end].trim_end().to_owned();
        if let Some(close) = close {
            self.held = text[close + markers.close.len()..].into();
            self.phase = if self.has_channels { Phase::Header } else { Phase::Between };
        } else {
            self.held = text[reasoning.len()..].into();
        }
        reasoning
    }

    fn look_for_answer(&mut self) {
        let text = self.held.trim_start();
        if !text.is_empty() {
            self.held = text.into();
            self.phase = Phase::Answer;
        }
    }

    fn take_answer(&mut self, more: More) -> String {
        // A search takes time for the whole of its needle, however short the text.
        let fitting = self.stops.iter().filter(|stop| stop.len() <= self.held.len());
        let first_stop = fitting.filter_map(|stop| self.held.find(stop)).min();
        let part_ends: &[&str] = if self.has_channels { &[Thinking::CHANNELS.close] } else { &[] };
        if let Some(marker) = part_ends.first()
            && let Some(end) = self.held.find(marker).filter(|&end| first_stop.is_none_or(|stop| end <= stop))
        {
            self.phase = Phase::Header;
            let answer = self.held[..end].into();
            self.held.drain(..end + marker.len());
            return answer;
        }
        if first_stop.is_some() {
            self.phase = Phase::Stopped;
        }
        let end = first_stop
            .unwrap_or_else(|| safe_end(&self.held, &self.stops, more).min(safe_end(&self.held, part_ends, more)));
        self.held.drain(..end).collect()
    }
}

/// How much of `text` is sure to come before any needle, when it holds no whole one.
fn safe_end(text: &str, needles: &[impl AsRef<str>], more: More) -> usize {
    if more == More::None {
        return text.len();
    }
    let may_start = |&at: &usize| needles.iter().any(|needle| needle.as_ref().starts_with(&text[at..]));
    text.char_indices().map(|(at, _)| at).find(may_start).unwrap_or(text.len())
}
