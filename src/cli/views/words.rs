//! A turn in plain words, and the first of them that tell it from the other turns in its place.

use crate::{Role, Tree, Turn};

/// How many words that two texts share are shown before those that they don't.
const LEAD_WORDS: usize = 1;
/// No line has room for more.
const SHOWN_WORDS: usize = 100;

/// All that follows a turn's question.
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

/// A node's question, from where it parts from its siblings' questions.
pub fn question(tree: &Tree, node: usize) -> String {
    let typed = |node: usize| tree.nodes[node].turn.and_then(|turn| turn.typed()).unwrap_or_default();
    let siblings = tree.nodes[node].parent.map_or(&[][..], |parent| &tree.nodes[parent].children);
    parting(typed(node), siblings.iter().map(|&sibling| typed(sibling)))
}

/// A node's reply, from where it parts from the other takes.
pub fn reply(tree: &Tree, node: usize) -> String {
    let text_of = |node: usize| {
        let Some(turn) = tree.nodes[node].turn else { return String::new() };
        turn.reply.map_or_else(|| after_question(&turn).trim_start_matches('→').into(), String::from)
    };
    let takes: Vec<String> = tree.takes(node).into_iter().map(text_of).collect();
    parting(&text_of(node), takes.iter().map(String::as_str))
}

/// Which of several takes a node is.
pub fn take(tree: &Tree, node: usize) -> Option<String> {
    let takes = tree.takes(node);
    let index = takes.iter().position(|&take| take == node)?;
    (takes.len() > 1).then(|| format!("take {} of {}", index + 1, takes.len()))
}

/// `text` from a little before the first word by which it differs from all the others.
pub fn parting<'a>(text: &str, others: impl Iterator<Item = &'a str>) -> String {
    let shared =
        |other: &str| text.split_whitespace().zip(other.split_whitespace()).take_while(|(a, b)| a == b).count();
    let most_shared = others.filter(|&other| other != text).map(shared).max().unwrap_or(0);
    let skipped = most_shared.saturating_sub(LEAD_WORDS);
    let rest: Vec<&str> = text.split_whitespace().skip(skipped).take(SHOWN_WORDS).collect();
    format!("{}{}", if skipped > 0 { "…" } else { "" }, rest.join(" "))
}
