//! A chat's turns, numbered.

use crate::cli::terminal::{self, BOLD, DIM, Markdown, harmless};
use crate::runtime::Transcript;
use serde_json::{Value, json};

pub fn history_record(transcript: &Transcript) -> Value {
    json!({ "type": "history", "messages": transcript.messages() })
}

/// The turns from index `first` on, numbered.
pub fn history(transcript: &Transcript, first: usize) -> String {
    let wrapped = |text: &str| match terminal::width().map(Markdown::new) {
        Some(mut markdown) => markdown.push(text) + &markdown.flush(),
        None => harmless(text) + "\n",
    };
    let system =
        transcript.system.filter(|_| first == 0).map(|text| format!("{DIM}system: {}{DIM:#}\n", harmless(text)));
    let turns = transcript.turns.iter().zip(1..).skip(first).map(|(turn, number)| {
        format!(
            "{BOLD}{number}> {}{BOLD:#}\n{}",
            harmless(turn.question.unwrap_or_default()),
            turn.reply.map(wrapped).unwrap_or_default()
        )
    });
    let text = system.into_iter().chain(turns).collect::<Vec<_>>().join("\n");
    if text.is_empty() { "there are no turns yet".into() } else { text.trim_end().into() }
}
