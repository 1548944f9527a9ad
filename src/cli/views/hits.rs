//! What a search has found, a line a hit.

use crate::Hit;
use crate::cli::terminal::{self, BOLD, CYAN, DIM, GREEN, clip, harmless};
use serde_json::{Value, json};

/// An excerpt gets this many columns after the text, however few the terminal has left.
const LEAST_AFTER: usize = 12;

pub fn hit(Hit { chat, branch, turn, excerpt, found, .. }: &Hit) -> String {
    let place = if *turn == 0 { "system".into() } else { format!("turn {turn}") };
    let before = harmless(&excerpt[..found.start]);
    let own = harmless(&excerpt[found.clone()]);
    let start =
        format!("{CYAN}{chat}{CYAN:#}  {GREEN}{branch}{GREEN:#}  {DIM}{place}{DIM:#}  {before}{BOLD}{own}{BOLD:#}");
    let after = &excerpt[found.end..];
    let gap = if after.starts_with(' ') { " " } else { "" };
    let room = match terminal::width() {
        Some(width) => width.saturating_sub(terminal::shown_width(&start) + gap.len()).max(LEAST_AFTER),
        None => after.len(),
    };
    format!("{start}{gap}{}", clip(after, room))
}

pub fn hit_record(hit: &Hit) -> Value {
    json!({ "type": "hit", "chat": hit.chat, "branch": hit.branch, "turn": hit.turn, "text": hit.excerpt })
}
