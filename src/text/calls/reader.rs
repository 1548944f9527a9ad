//! Reads calls from a reply's text as it arrives. What it gives is the same however that text is split.
//!
//! The grammar has seen to the calls' form, so this only looks for what comes before each name and its arguments.

use super::arguments::{self, Transcriber};
use super::format::Part;
use super::notation::Notation;
use crate::tool::Tool;
use std::mem;
use std::sync::Arc;

pub struct CallReader {
    notation: Arc<Notation>,
    tools: Vec<Tool>,
    /// What begins the calls, as it looks in the stream.
    pub openers: Vec<String>,
    /// The same for what does so only at the start of the answer.
    pub beginnings: Vec<String>,
    /// Whether the reply can have no text, so that whatever comes is the beginning of a call.
    pub are_required: bool,
    name_cue: String,
    arguments_cue: String,
    held: String,
    place: Place,
    /// The present call's name, once that is whole.
    name: Option<String>,
    /// Arguments that came before their call's name.
    early_arguments: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallPiece {
    /// A call of this tool begins.
    Name(String),
    /// More of its arguments, as JSON.
    Arguments(String),
    End,
}

/// Where in a reply calls may begin.
#[derive(Clone, Copy)]
pub struct CallPlaces {
    /// With an opener that follows some answer.
    pub after_text: bool,
    /// With no opener, in a format that has such calls.
    pub bare: bool,
    /// At once, without fail.
    pub required: bool,
}

enum Place {
    Between,
    Name,
    Arguments(Box<dyn Transcriber>),
}

impl CallReader {
    pub fn new(notation: &Arc<Notation>, tools: &[Tool], places: CallPlaces) -> Self {
        let format = notation.format;
        let mut openers: Vec<String> = format.openers.iter().map(|opener| notation.in_stream(opener)).collect();
        let mut beginnings = if places.bare { format.bare_beginnings() } else { Vec::new() };
        if !places.after_text {
            beginnings.append(&mut openers);
        }
        Self {
            notation: notation.clone(),
            tools: tools.into(),
            openers,
            beginnings,
            are_required: places.required,
            name_cue: notation.in_stream(format.cue_for(Part::Name)),
            arguments_cue: notation.in_stream(format.cue_for(Part::Arguments)),
            held: String::new(),
            place: Place::Between,
            name: None,
            early_arguments: String::new(),
        }
    }

    /// Whether the header of a part of a reply in channels is that of a call.
    pub fn is_named_in(&self, header: &str) -> bool {
        self.notation.format.openers.is_empty() && header.contains(&self.name_cue)
    }

    /// The first text that it is given begins with whatever began the calls.
    pub fn push(&mut self, text: &str) -> Vec<CallPiece> {
        self.held += text;
        let mut pieces = Vec::new();
        loop {
            let has_moved_on = match self.place {
                Place::Between => self.look_for_cue(),
                Place::Name => self.read_name(&mut pieces),
                Place::Arguments(_) => self.read_arguments(&mut pieces),
            };
            if !has_moved_on {
                return pieces;
            }
        }
    }

    fn look_for_cue(&mut self) -> bool {
        let name_at = self.held.find(&self.name_cue).filter(|_| self.name.is_none());
        let may_have_arguments = self.name.is_some() || self.notation.format.name_may_come_last();
        let arguments_at = self.held.find(&self.arguments_cue).filter(|_| may_have_arguments);
        if let Some(at) = name_at.filter(|&at| arguments_at.is_none_or(|other| at < other)) {
            self.held.drain(..at + self.name_cue.len());
            self.place = Place::Name;
        } else if let Some(at) = arguments_at {
            self.held.drain(..at + self.arguments_cue.len());
            let tool = self.tools.iter().find(|tool| Some(&tool.name) == self.name.as_ref());
            let quote = self.notation.in_stream(arguments::bare::QUOTE);
            self.place = Place::Arguments(arguments::transcriber(self.notation.format.syntax, tool, quote));
        }
        name_at.or(arguments_at).is_some()
    }

    fn read_name(&mut self, pieces: &mut Vec<CallPiece>) -> bool {
        let Some(end) = self.held.find(|c| !Tool::is_name_char(c)) else { return false };
        let name: String = self.held.drain(..end).collect();
        pieces.push(CallPiece::Name(name.clone()));
        if self.early_arguments.is_empty() {
            self.name = Some(name);
        } else {
            pieces.extend([CallPiece::Arguments(mem::take(&mut self.early_arguments)), CallPiece::End]);
        }
        self.place = Place::Between;
        true
    }

    fn read_arguments(&mut self, pieces: &mut Vec<CallPiece>) -> bool {
        let Place::Arguments(transcriber) = &mut self.place else { return false };
        let mut json = String::new();
        let are_whole = transcriber.take(&mut self.held, &mut json);
        if self.name.is_none() {
            self.early_arguments += &json;
        } else if !json.is_empty() {
            pieces.push(CallPiece::Arguments(json));
        }
        if are_whole {
            pieces.extend(self.name.take().map(|_| CallPiece::End));
            self.place = Place::Between;
        }
        are_whole
    }
}
