//! The earlier turns, ranked by what the last reply owes to each.

use crate::cli::terminal::{self, BOLD, DIM, clip, counted};
use crate::{Blame, Transcript};
use serde_json::{Value, json};

const BAR_CELLS: usize = 20;
/// The columns before a row's text.
const FIGURES_COLUMNS: usize = BAR_CELLS + 18;
/// A whole bar stands for at least this drop, so that a reply which owes nothing to any turn looks so.
const LEAST_SCALE: f64 = 1.0;

pub fn blame(blames: &[Blame], transcript: &Transcript) -> String {
    if blames.is_empty() {
        return "there is no earlier turn and no system prompt to leave out".into();
    }
    let scale = blames.iter().map(|blame| blame.logprob_drop.abs()).fold(LEAST_SCALE, f64::max);
    let room = terminal::usual_width().saturating_sub(FIGURES_COLUMNS).max(BAR_CELLS);
    let row = |&Blame { turn, logprob_drop, .. }: &Blame| {
        let (name, text) = match turn.checked_sub(1) {
            Some(index) => (format!("turn {turn}"), transcript.turns[index].typed().or(transcript.turns[index].reply)),
            None => ("system".into(), transcript.system),
        };
        let cells = (logprob_drop.abs() / scale * BAR_CELLS as f64).round() as usize;
        let bar = if logprob_drop > 0.0 { "█" } else { "░" }.repeat(cells);
        let rest = "·".repeat(BAR_CELLS - cells);
        format!("{name:9}{logprob_drop:>7.2} {bar}{DIM}{rest}{DIM:#} {}", clip(text.unwrap_or_default(), room))
    };
    let mut lines = vec![format!("{BOLD}how far the last reply's log-probability drops without each{BOLD:#}")];
    lines.extend(blames.iter().filter(|blame| blame.is_in_view).map(row));
    let unseen = blames.iter().filter(|blame| !blame.is_in_view).count();
    if unseen > 0 {
        lines.push(format!("{DIM}the model no longer sees the first {}{DIM:#}", counted(unseen, "turn")));
    }
    lines.join("\n")
}

pub fn blame_record(blames: &[Blame]) -> Value {
    let record =
        |blame: &Blame| json!({ "turn": blame.turn, "logprob_drop": blame.logprob_drop, "in_view": blame.is_in_view });
    json!({ "type": "blame", "turns": blames.iter().map(record).collect::<Vec<_>>() })
}
