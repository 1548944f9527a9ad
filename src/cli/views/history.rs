//! A chat's turns, numbered.

use crate::Transcript;
use crate::cli::terminal::{self, BOLD, DIM, Markdown, harmless};
use serde_json::{Value, json};

pub fn history_record(transcript: &Transcript) -> Value {
    json!({ "type": "history", "messages": transcript.messages() })
}

/// The turns from index `first` on, numbered.
pub fn history(transcript: &Transcript, first: usize) -> String {
    let mut parts = Vec::new();
    if let Some(system) = transcript.system.filter(|_| first == 0) {
        parts.push(format!("{DIM}system: {}{DIM:#}\n", harmless(system)));
    }
    for (turn, number) in transcript.turns.iter().zip(1..).skip(first) {
        let question = harmless(turn.question.unwrap_or_default());
        let reply = turn.reply.map(wrapped).unwrap_or_default();
        parts.push(format!("{BOLD}{number}> {question}{BOLD:#}\n{reply}"));
    }
    if parts.is_empty() { "there are no turns yet".into() } else { parts.join("\n").trim_end().into() }
}

fn wrapped(text: &str) -> String {
    match terminal::width().map(Markdown::new) {
        Some(mut markdown) => markdown.push(text) + &markdown.flush(),
        None => harmless(text) + "\n",
    }
}
