//! The takes of a turn, numbered, and side by side where there is room.

use super::words::after_question;
use crate::cli::terminal::{self, BOLD, DIM, GREEN, clip, harmless};
use crate::{FinishReason, Origin, Role, Tree, Turn};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

/// Prose is hard to read in a narrower column.
const LEAST_COLUMN: usize = 36;
const GUTTER: &str = " │ ";

struct Take<'a> {
    number: usize,
    turn: Turn<'a>,
    origin: Option<Origin>,
    branch: &'a str,
    is_current: bool,
}

/// Those of the current branch's last turn.
pub fn takes(tree: &Tree) -> String {
    let takes = list(tree);
    let models: Vec<&str> = takes.iter().filter_map(Take::model).collect();
    let names_models = models.iter().any(|&model| model != models[0]);
    let Some(width) = terminal::width() else {
        let whole = |take: &Take| format!("{}\n{}", take.heading(names_models, usize::MAX), harmless(&take.text()));
        return takes.iter().map(whole).collect::<Vec<_>>().join("\n\n");
    };
    let gutter = GUTTER.width();
    let most_columns = ((width + gutter) / (LEAST_COLUMN + gutter)).max(1);
    // Four takes in three columns are better two and two.
    let bands = takes.len().div_ceil(most_columns).max(1);
    let columns = takes.len().div_ceil(bands).max(1);
    let column_width = (width + gutter) / columns - gutter;
    let band = |takes: &[Take]| {
        side_by_side(&takes.iter().map(|take| take.lines(names_models, column_width)).collect::<Vec<_>>(), column_width)
    };
    takes.chunks(columns).map(band).collect::<Vec<_>>().join("\n\n")
}

pub fn takes_record(tree: &Tree) -> Value {
    json!({ "type": "takes", "takes": list(tree).iter().map(Take::record).collect::<Vec<_>>() })
}

fn list<'a>(tree: &Tree<'a>) -> Vec<Take<'a>> {
    let take = |(node, number): (usize, usize)| {
        let turn = tree.nodes[node].turn.expect("a take is a turn");
        Take { number, turn, origin: turn.origin(), branch: tree.nodes[node].version, is_current: node == tree.current }
    };
    tree.takes(tree.current).into_iter().zip(1..).map(take).collect()
}

impl Take<'_> {
    fn model(&self) -> Option<&str> {
        Some(self.origin.as_ref()?.model.short_name())
    }

    fn text(&self) -> String {
        match (after_question(&self.turn), self.turn.reasoning) {
            (text, Some(reasoning)) if text.is_empty() => format!("(only reasoning) {reasoning}"),
            (text, _) => text,
        }
    }

    fn heading(&self, names_model: bool, width: usize) -> String {
        let finish = self.origin.as_ref().map(|origin| origin.finish_reason);
        let is_cut = matches!(finish, Some(FinishReason::Length | FinishReason::Interrupted));
        let mut facts: Vec<String> = self.model().filter(|_| names_model).map(String::from).into_iter().collect();
        facts.extend(is_cut.then(|| "cut off".into()));
        facts.push(self.turn.seed.map_or("no seed".into(), |seed| format!("seed {seed}")));
        let kept_tokens = self.origin.as_ref().map_or(0, |origin| origin.kept_tokens);
        facts.extend((kept_tokens > 0).then(|| format!("after token {kept_tokens}")));
        let (style, name) = if self.is_current {
            (GREEN.bold(), format!("[{}] current", self.number))
        } else {
            (BOLD, format!("[{}]", self.number))
        };
        let facts = format!("· {}", facts.join(" · "));
        let room = width.saturating_sub(name.len() + 1).min(facts.width());
        format!("{style}{name}{style:#} {DIM}{}{DIM:#}", clip(&facts, room))
    }

    fn lines(&self, names_model: bool, width: usize) -> Vec<String> {
        let text = harmless(&self.text()).replace('\t', "    ");
        let body = textwrap::wrap(text.trim_end(), width).into_iter().map(String::from);
        [self.heading(names_model, width)].into_iter().chain(body).collect()
    }

    fn record(&self) -> Value {
        let calling = self.turn.tool_use.iter().rfind(|message| message.role == Role::Assistant);
        let calling = calling.filter(|_| self.turn.reply.is_none());
        let mut record = json!({
            "number": self.number,
            "text": self.turn.reply.or(calling.map(|message| message.content.as_str())),
            "seed": self.turn.seed,
            "current": self.is_current,
            "branch": self.branch,
        });
        if let Some(reasoning) = self.turn.reasoning.or(calling.and_then(|message| message.reasoning.as_deref())) {
            record["reasoning"] = reasoning.into();
        }
        if let Some(message) = calling {
            record["tool_calls"] = json!(message.tool_calls);
        }
        if let Some(origin) = &self.origin {
            record["model"] = json!(origin.model.name);
            record["device"] = json!(origin.device);
            record["settings"] = json!(origin.settings);
            record["token_ids"] = json!(origin.token_ids);
            record["kept_tokens"] = json!(origin.kept_tokens);
            record["finish_reason"] = json!(origin.finish_reason);
            record["logits_hash"] = json!(origin.logits_hash);
        }
        record
    }
}

fn side_by_side(columns: &[Vec<String>], width: usize) -> String {
    let height = columns.iter().map(Vec::len).max().unwrap_or(0);
    let line = |row: usize| {
        let cell = |column: &Vec<String>| {
            let text = column.get(row).map_or("", String::as_str);
            format!("{text}{:1$}", "", width.saturating_sub(terminal::shown_width(text)))
        };
        columns.iter().map(cell).collect::<Vec<_>>().join(&format!("{DIM}{GUTTER}{DIM:#}")).trim_end().to_owned()
    };
    (0..height).map(line).collect::<Vec<_>>().join("\n")
}
