//! Where two versions of a chat differ.

use super::words::after_question;
use crate::cli::terminal::{BOLD, GREEN, RED, harmless};
use crate::{Turn, Version};
use similar::{Algorithm, ChangeTag, TextDiff};
use std::time::Duration;

/// After this long, the rest of a text's difference is shown coarsely.
const PATIENCE: Duration = Duration::from_secs(1);

/// Word by word, as `[-removed-]` and `{+added+}`.
pub fn diff(old: &Version, new: &Version) -> String {
    let mut lines = Vec::new();
    if old.transcript.system != new.transcript.system {
        lines.push(format!("system: {}", words(old.transcript.system, new.transcript.system)));
    }
    lines.extend(turns(&old.transcript.turns, &new.transcript.turns));
    if lines.is_empty() {
        return format!("{} and {} are the same", old.name, new.name);
    }
    format!("{RED}[-{}-]{RED:#} {GREEN}{{+{}+}}{GREEN:#}\n{}", old.name, new.name, lines.join("\n"))
}

/// Turns are paired by their questions, so that an erased one doesn't make all later ones look changed.
fn turns(old: &[Turn], new: &[Turn]) -> Vec<String> {
    let [old_questions, new_questions] =
        [old, new].map(|turns| turns.iter().map(|turn| turn.question).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for stretch in similar::capture_diff_slices(Algorithm::Myers, &old_questions, &new_questions) {
        let old_range = stretch.old_range();
        let new_range = stretch.new_range();
        for offset in 0..old_range.len().max(new_range.len()) {
            let before = old[old_range.clone()].get(offset);
            let after = new[new_range.clone()].get(offset);
            let [old_question, new_question] = [before, after].map(|turn| turn?.question);
            let [old_reply, new_reply] = [before, after].map(|turn| turn.map(after_question));
            if old_question != new_question || old_reply != new_reply {
                let number = 1 + offset + if after.is_some() { new_range.start } else { old_range.start };
                let question = words(old_question, new_question);
                lines.push(format!(
                    "{BOLD}{number}>{BOLD:#} {question}\n{}",
                    words(old_reply.as_deref(), new_reply.as_deref())
                ));
            }
        }
    }
    lines
}

fn words(old: Option<&str>, new: Option<&str>) -> String {
    let [old, new] = [old, new].map(|text| harmless(text.unwrap_or_default()));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(old.as_str(), new.as_str());
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let changed_at = |index: usize| changes.get(index).is_some_and(|change| change.tag() != ChangeTag::Equal);
    let mut out = String::new();
    let mut pending = Replacement::default();
    for (index, change) in changes.iter().enumerate() {
        let word = change.value();
        let joins_changes = word == " " && index > 0 && changed_at(index - 1) && changed_at(index + 1);
        match change.tag() {
            ChangeTag::Delete => pending.removed += word,
            ChangeTag::Insert => pending.added += word,
            ChangeTag::Equal if joins_changes => {
                pending.removed += word;
                pending.added += word;
            }
            ChangeTag::Equal => {
                out += &std::mem::take(&mut pending).marked();
                out += word;
            }
        }
    }
    out + &pending.marked()
}

/// A run of changed words.
#[derive(Default)]
struct Replacement {
    removed: String,
    added: String,
}

impl Replacement {
    fn marked(self) -> String {
        let Self { removed, added } = self;
        let mut text = String::new();
        if !removed.is_empty() {
            text += &format!("{RED}[-{removed}-]{RED:#}");
        }
        if !added.is_empty() {
            text += &format!("{GREEN}{{+{added}+}}{GREEN:#}");
        }
        text
    }
}
