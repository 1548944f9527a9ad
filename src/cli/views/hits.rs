//! What a search has found, a line a hit.

use crate::Hit;
use crate::cli::terminal::{self, BOLD, CYAN, DIM, GREEN, clip, harmless};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

/// An excerpt gets this many columns after the text, however few the terminal has left.
const LEAST_AFTER: usize = 12;
/// A name that is wider pushes only its own line's other columns on.
const WIDEST_COLUMN: usize = 24;

pub fn hits(hits: &[Hit]) -> impl Iterator<Item = String> {
    let widest = |column: usize| {
        let widths = hits.iter().map(|hit| places(hit)[column].width());
        widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let widths = std::array::from_fn(widest);
    hits.iter().map(move |hit| line(hit, widths))
}

fn places(Hit { chat, branch, turn, .. }: &Hit) -> [String; 3] {
    [chat.clone(), branch.clone(), if *turn == 0 { "system".into() } else { format!("turn {turn}") }]
}

fn line(hit @ Hit { excerpt, found, .. }: &Hit, widths: [usize; 3]) -> String {
    let mut start = String::new();
    for ((place, style), width) in places(hit).iter().zip([CYAN, GREEN, DIM]).zip(widths) {
        start += &format!("{style}{place}{style:#}  {}", " ".repeat(width.saturating_sub(place.width())));
    }
    start += &format!("{}{BOLD}{}{BOLD:#}", harmless(&excerpt[..found.start]), harmless(&excerpt[found.clone()]));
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
