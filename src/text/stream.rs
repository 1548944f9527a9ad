//! A reply's text as it arrives. No piece splits a character or holds the beginning of a stop string, and the pieces
//! join to the whole reply. Reasoning and calls are set apart from the answer.

use super::calls::{CallPiece, CallReader};
use super::needles::{self, first_of};
use super::thinking::{Start, Thinking, header};
use std::mem::{self, discriminant};

pub struct Stream {
    utf8: encoding_rs::Decoder,
    stops: Vec<String>,
    phase: Phase,
    /// Whether the reply is in parts that each have a header.
    has_channels: bool,
    /// Whether a space is to be dropped, should the first text begin with one.
    drop_space: bool,
    /// For a constrained answer, of which nothing may be dropped: all that stands between it and any reasoning.
    exact_gap: Option<String>,
    /// The bytes that the first token must have to open reasoning, if it is held to that.
    opening_token: Option<Vec<u8>>,
    calls: Option<CallReader>,
    /// The start of the answer, which the prompt has, until that is given out.
    given: String,
    /// Text that can't be given out yet.
    held: String,
    /// The stop string that has ended it.
    pub stopped_by: Option<String>,
    /// All the text that has been given out.
    pub whole: Piece,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub reasoning: String,
    pub answer: String,
    pub calls: Vec<CallPiece>,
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
    /// No text follows these.
    Calls,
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
            Start::Answer | Start::FinalChannel => Phase::Answer,
            Start::MayReason(markers) => Phase::Opening(markers),
            Start::Reasoning(markers) => Phase::Reasoning(markers),
            Start::Channels => Phase::Header,
        };
        Self {
            utf8: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
            stops,
            phase,
            has_channels: matches!(start, Start::Channels | Start::FinalChannel),
            drop_space: false,
            exact_gap: None,
            opening_token: None,
            calls: None,
            given: String::new(),
            held: String::new(),
            stopped_by: None,
            whole: Piece::default(),
        }
    }

    /// For an answer that a grammar holds to a constraint, and puts just this between it and any reasoning.
    /// The answer may spell the marker of reasoning, so if that begins with a token, only that token opens any.
    pub fn keep_answer_exact(&mut self, gap: String, opening_token: Option<Vec<u8>>) {
        self.exact_gap = Some(gap);
        self.opening_token = opening_token;
    }

    pub fn read_calls(&mut self, reader: CallReader) {
        self.calls = Some(reader);
    }

    /// Gives this out before the first of the model's own text.
    pub fn begin_answer_with(&mut self, text: &str) {
        self.given = text.into();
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

    /// Goes on from a stop string, which is then part of the answer.
    pub fn pass_stop(&mut self) -> Option<Piece> {
        let stop = self.stopped_by.take()?;
        self.given = self.held.drain(..stop.len()).collect();
        self.phase = Phase::Answer;
        Some(self.release(More::MayCome))
    }

    /// The marker that would end its reasoning, while it is in some.
    pub fn closing_marker(&self) -> Option<&'static str> {
        if let Phase::Reasoning(markers) = self.phase { Some(markers.close) } else { None }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Piece {
        if let (Some(opening), Phase::Opening(_)) = (self.opening_token.take(), self.phase)
            && opening != bytes
        {
            self.phase = Phase::Answer;
        }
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
        let mut piece = Piece { answer: mem::take(&mut self.given), ..Piece::default() };
        self.whole.answer += &piece.answer;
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
                Phase::Calls => {
                    let reader = self.calls.as_mut().expect("only a reader finds calls");
                    piece.calls.extend(reader.push(&mem::take(&mut self.held)));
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
        } else if self.calls.as_ref().is_some_and(|calls| calls.is_named_in(header_in(&self.held))) {
            self.phase = Phase::Calls;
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
        if let Some(gap) = &self.exact_gap {
            if !gap.starts_with(&self.held) {
                self.held.drain(..common_start(gap, &self.held));
                self.phase = Phase::Answer;
            }
            return;
        }
        let text = self.held.trim_start();
        if !text.is_empty() {
            self.held = text.into();
            self.phase = Phase::Answer;
        }
    }

    fn take_answer(&mut self, more: More) -> String {
        let has_parts = self.has_channels && self.exact_gap.is_none();
        let part_ends: &[&str] = if has_parts { &[Thinking::CHANNELS.close] } else { &[] };
        let surely_text = self.end_before_any_call(more);
        let ends = [
            (self.start_of_calls(), Phase::Calls),
            (first_of(&self.held, part_ends), Phase::Header),
            (first_of(&self.held, &self.stops).filter(|&at| at < surely_text), Phase::Stopped),
        ];
        let found = ends.into_iter().filter_map(|(end, phase)| Some((end?, phase)));
        let Some((end, phase)) = found.min_by_key(|&(end, _)| end) else {
            let safe = safe_end(&self.held, &self.stops, more).min(safe_end(&self.held, part_ends, more));
            return self.held.drain(..safe.min(surely_text)).collect();
        };
        self.phase = phase;
        let answer = self.held.drain(..end).collect();
        match phase {
            Phase::Header => self.held.replace_range(..Thinking::CHANNELS.close.len(), ""),
            Phase::Stopped => self.stopped_by = self.stops.iter().find(|&stop| self.held.starts_with(stop)).cloned(),
            _ => {}
        }
        answer
    }

    /// The white space before them is theirs.
    fn start_of_calls(&self) -> Option<usize> {
        let calls = self.calls.as_ref()?;
        let is_at_start = self.beginnings().iter().any(|beginning| self.held_start().starts_with(beginning));
        let opener = if is_at_start { 0 } else { first_of(&self.held, &calls.openers)? };
        Some(self.held[..opener].trim_end().len())
    }

    /// How much of the held text is sure not to belong to calls.
    fn end_before_any_call(&self, more: More) -> usize {
        let Some(calls) = &self.calls else { return self.held.len() };
        if calls.are_required {
            return 0;
        }
        if more == More::None {
            return self.held.len();
        }
        let may_be_at_start = self.beginnings().iter().any(|beginning| beginning.starts_with(self.held_start()));
        let end = if may_be_at_start { 0 } else { needles::safe_end(&self.held, &calls.openers) };
        self.held[..end].trim_end().len()
    }

    /// White space may come before calls, but not beside a constraint, where it begins the answer.
    fn held_start(&self) -> &str {
        if self.exact_gap.is_some() { &self.held } else { self.held.trim_start() }
    }

    fn beginnings(&self) -> &[String] {
        self.calls.as_ref().filter(|_| self.whole.answer.is_empty()).map_or(&[], |calls| &calls.beginnings)
    }
}

/// How much of `text` is sure to come before any needle, when it holds no whole one.
fn safe_end(text: &str, needles: &[impl AsRef<str>], more: More) -> usize {
    if more == More::None { text.len() } else { needles::safe_end(text, needles) }
}

/// As much of a part's header as has come.
fn header_in(text: &str) -> &str {
    text.split_once(header::END).map_or(text, |(own, _)| own)
}

/// How many bytes of white space two texts begin with alike.
fn common_start(gap: &str, text: &str) -> usize {
    gap.chars().zip(text.chars()).take_while(|(one, other)| one == other).map(|(c, _)| c.len_utf8()).sum()
}
