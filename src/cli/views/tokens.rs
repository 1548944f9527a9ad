//! A reply's tokens, shaded by their probability. What the shades say is in the text too.

use crate::cli::terminal::{self, BOLD, DIM, RED, YELLOW, clip, harmless};
use crate::{Candidate, ScoredToken};
use anstyle::Style;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

/// Below this probability the model was unsure, and below the next the token was a long shot.
const UNSURE: f32 = 0.5;
const LONG_SHOT: f32 = 0.1;
/// From this one it was sure.
const SURE: f32 = 0.9;
const BAR_CELLS: usize = 5;
const TOKEN_COLUMNS: usize = 16;

/// The reply with each token's number before it, and then a line for each token that the model was unsure of.
pub fn tokens(tokens: &[ScoredToken]) -> String {
    let width = terminal::usual_width();
    let mut lines = flowing(tokens, width);
    let numbered = tokens.iter().zip(1..);
    let unsure: Vec<_> = numbered.filter(|(token, _)| probability(&token.chosen) < UNSURE).collect();
    lines.push(String::new());
    if unsure.is_empty() {
        lines.push("the model gave each of these at least 50%".into());
    } else {
        lines.push(format!("{BOLD}token  {:TOKEN_COLUMNS$} chance      runners-up{BOLD:#}", ""));
        lines.extend(unsure.into_iter().map(|(token, number)| doubt(token, number, width)));
    }
    lines.push(format!("{DIM}? is under 50%, ?? under 10%; /retry --at I [TEXT] branches at token I{DIM:#}"));
    lines.join("\n")
}

pub fn tokens_record(tokens: &[ScoredToken]) -> Value {
    let fields = |candidate: &Candidate| {
        let Candidate { id, text, logprob, .. } = candidate;
        json!({ "id": id, "text": text, "probability": probability(candidate), "logprob": logprob })
    };
    let record = |(token, number): (&ScoredToken, usize)| {
        let mut record = fields(&token.chosen);
        record["number"] = number.into();
        record["runners_up"] = token.runners_up.iter().map(fields).collect();
        record
    };
    json!({ "type": "tokens", "tokens": tokens.iter().zip(1..).map(record).collect::<Vec<_>>() })
}

/// Pairs of lines: the tokens' numbers, and under each its text.
fn flowing(tokens: &[ScoredToken], width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut pair = Pair::default();
    for (token, number) in tokens.iter().zip(1..) {
        let (style, mark) = shade(probability(&token.chosen));
        let label = format!("{number}{mark}");
        let text = clip(&visible(&token.chosen.text), width - 1);
        let columns = label.len().max(text.width()) + 1;
        if pair.columns + columns > width {
            lines.extend(std::mem::take(&mut pair).lines());
        }
        pair.numbers += &format!("{DIM}{label}{DIM:#}{:1$}", "", columns - label.len());
        pair.texts += &format!("{style}{text}{style:#}{:1$}", "", columns - text.width());
        pair.columns += columns;
        if token.chosen.text.contains('\n') {
            lines.extend(std::mem::take(&mut pair).lines());
        }
    }
    lines.extend(pair.lines());
    lines
}

#[derive(Default)]
struct Pair {
    numbers: String,
    texts: String,
    columns: usize,
}

impl Pair {
    fn lines(self) -> Vec<String> {
        if self.columns == 0 { Vec::new() } else { vec![self.numbers.trim_end().into(), self.texts.trim_end().into()] }
    }
}

fn doubt(token: &ScoredToken, number: usize, width: usize) -> String {
    let chance = probability(&token.chosen);
    let (style, _) = shade(chance);
    let text = clip(&visible(&token.chosen.text), TOKEN_COLUMNS);
    let padding = TOKEN_COLUMNS - text.width();
    let cells = (chance / UNSURE * BAR_CELLS as f32).round() as usize;
    let bar = "█".repeat(cells) + &"·".repeat(BAR_CELLS - cells);
    let mut line =
        format!("{number:>5}  {style}{text}{style:#}{:padding$} {:>4} {DIM}{bar}{DIM:#}", "", percent(chance));
    for other in &token.runners_up {
        let part = format!("  {} {}", clip(&visible(&other.text), TOKEN_COLUMNS), percent(probability(other)));
        if terminal::shown_width(&line) + part.width() > width {
            break;
        }
        line += &part;
    }
    line
}

fn probability(candidate: &Candidate) -> f32 {
    candidate.logprob.exp()
}

fn percent(probability: f32) -> String {
    if probability < 0.01 { "<1%".into() } else { format!("{:.0}%", (100.0 * probability).floor()) }
}

fn shade(probability: f32) -> (Style, &'static str) {
    match probability {
        ..LONG_SHOT => (RED.bold(), "??"),
        ..UNSURE => (YELLOW.bold(), "?"),
        ..SURE => (YELLOW, ""),
        _ => (Style::new(), ""),
    }
}

/// Shows white space as signs, but for the one space before a word.
fn visible(text: &str) -> String {
    let word = text.strip_prefix(' ').filter(|rest| rest.starts_with(|c: char| !c.is_whitespace()));
    harmless(&word.unwrap_or(text).replace('\n', "↵").replace('\t', "⇥").replace(char::is_whitespace, "␣"))
}
