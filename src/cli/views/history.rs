//! A chat's turns, numbered.

use super::words;
use crate::cli::terminal::{self, BOLD, DIM, Markdown, call_line, clip, harmless};
use crate::{History, Message, SavedModel, Transcript, Tree};
use serde_json::{Value, json};

pub fn history_record(transcript: &Transcript) -> Value {
    json!({ "type": "history", "messages": transcript.messages() })
}

/// The current branch's turns from index `first` on, numbered, each with what else there is in its place.
pub fn history(history: &History, first: usize) -> String {
    let tree = history.tree();
    let transcript = history.transcript();
    let models: Vec<_> = transcript.turns.iter().map(|turn| Some(turn.origin()?.model)).collect();
    let has_several_models = models.iter().flatten().any(|model| Some(model) != models.iter().flatten().next());
    let mut parts = Vec::new();
    if let Some(system) = transcript.system.filter(|_| first == 0) {
        parts.push(format!("{DIM}system: {}{DIM:#}\n", harmless(system)));
    }
    let path = tree.path(tree.current);
    for (index, turn) in transcript.turns.iter().enumerate().skip(first) {
        let number = index + 1;
        let question = harmless(turn.question.unwrap_or_default());
        let reply = turn.reply.map(wrapped).unwrap_or_default();
        let tool_use: String = turn.tool_use.iter().map(tool_lines).collect();
        let model = models[index].as_ref().filter(|_| has_several_models);
        let remarks = remarks(&tree, path[number], model);
        parts.push(format!("{BOLD}{number}> {question}{BOLD:#}\n{tool_use}{reply}{remarks}"));
    }
    if parts.is_empty() { "there are no turns yet".into() } else { parts.join("\n").trim_end().into() }
}

/// Which take a turn is and whose, and how each branch that parts from it goes on.
fn remarks(tree: &Tree, node: usize, model: Option<&SavedModel>) -> String {
    let about: Vec<String> =
        words::take(tree, node).into_iter().chain(model.map(|model| format!("by {}", model.short_name()))).collect();
    let mut lines: Vec<String> = (!about.is_empty()).then(|| about.join(", ")).into_iter().collect();
    let takes = tree.takes(node);
    let parent = tree.nodes[node].parent.expect("a turn follows a node");
    for &other in tree.nodes[parent].children.iter().filter(|&&other| other != node) {
        let name = tree.nodes[other].version;
        lines.push(match takes.iter().position(|&take| take == other) {
            Some(index) => format!("take {} [{name}] replies: {}", index + 1, words::reply(tree, other)),
            None => format!("[{name}] asks: {}", words::question(tree, other)),
        });
    }
    let columns = terminal::usual_width() - "┊ ".chars().count();
    lines.iter().map(|line| format!("{DIM}┊ {}{DIM:#}\n", clip(line, columns))).collect()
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
