//! A chat's turns, numbered.

use crate::cli::terminal::{self, BOLD, DIM, Markdown, call_line, harmless};
use crate::{Message, Role, Transcript, Turn};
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
        let tool_use: String = turn.tool_use.iter().map(tool_lines).collect();
        parts.push(format!("{BOLD}{number}> {question}{BOLD:#}\n{tool_use}{reply}"));
    }
    if parts.is_empty() { "there are no turns yet".into() } else { parts.join("\n").trim_end().into() }
}

/// All that follows a turn's question, as plain text.
pub fn after_question(turn: &Turn) -> String {
    let mut lines = Vec::new();
    for message in turn.tool_use {
        let mark = if message.role == Role::Tool { "← " } else { "" };
        lines.extend((!message.content.is_empty()).then(|| format!("{mark}{}", message.content)));
        lines.extend(message.tool_calls.iter().map(|call| format!("→ {} {}", call.name, call.arguments)));
    }
    lines.extend(turn.reply.map(Into::into));
    lines.join("\n")
}

fn tool_lines(message: &Message) -> String {
    if let Some(id) = &message.tool_call_id {
        return format!("{DIM}← {} {}{DIM:#}\n", harmless(&message.content), harmless(id));
    }
    let text = if message.content.is_empty() { String::new() } else { wrapped(&message.content) };
    text + &message.tool_calls.iter().map(|call| call_line(call) + "\n").collect::<String>()
}

fn wrapped(text: &str) -> String {
    match terminal::width().map(Markdown::new) {
        Some(mut markdown) => markdown.push(text) + &markdown.flush(),
        None => harmless(text) + "\n",
    }
}
