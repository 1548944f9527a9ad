//! Where two versions of a chat differ.

use super::words::after_question;
use crate::cli::terminal::{self, BOLD, GREEN, PLAIN, Piece, RED, harmless};
use crate::{Transcript, Turn, Version};
use similar::{Algorithm, ChangeTag, TextDiff};
use std::time::Duration;

/// After this long, the rest of a text's difference is shown coarsely.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn diff(old: &Version, new: &Version) -> String {
    terminal::styled(&differences([old.name, new.name], &old.transcript, &new.transcript))
}

/// Word by word, as `[-removed-]` and `{+added+}`.
pub fn differences([old_name, new_name]: [&str; 2], old: &Transcript, new: &Transcript) -> Vec<Piece> {
    let mut pieces = Vec::new();
    if old.system != new.system {
        pieces.push((PLAIN, "\nsystem: ".into()));
        pieces.extend(words(old.system, new.system));
    }
    pieces.extend(turns(&old.turns, &new.turns));
    if pieces.is_empty() {
        return vec![(PLAIN, format!("{old_name} and {new_name} are the same"))];
    }
    let heading = [(RED, format!("[-{old_name}-]")), (PLAIN, " ".into()), (GREEN, format!("{{+{new_name}+}}"))];
    heading.into_iter().chain(pieces).collect()
}

/// Turns are paired by their questions, so that an erased one doesn't make all later ones look changed.
fn turns(old: &[Turn], new: &[Turn]) -> Vec<Piece> {
    let [old_questions, new_questions] =
        [old, new].map(|turns| turns.iter().map(|turn| turn.question).collect::<Vec<_>>());
    let mut pieces = Vec::new();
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
                pieces.extend([(PLAIN, "\n".into()), (BOLD, format!("{number}>")), (PLAIN, " ".into())]);
                pieces.extend(words(old_question, new_question));
                pieces.push((PLAIN, "\n".into()));
                pieces.extend(words(old_reply.as_deref(), new_reply.as_deref()));
            }
        }
    }
    pieces
}

fn words(old: Option<&str>, new: Option<&str>) -> Vec<Piece> {
    let [old, new] = [old, new].map(|text| harmless(text.unwrap_or_default()));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_words(old.as_str(), new.as_str());
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let changed_at = |index: usize| changes.get(index).is_some_and(|change| change.tag() != ChangeTag::Equal);
    let mut pieces = Vec::new();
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
                pieces.extend(std::mem::take(&mut pending).marked());
                pieces.push((PLAIN, word.into()));
            }
        }
    }
    pieces.extend(pending.marked());
    pieces
}

/// A run of changed words.
#[derive(Default)]
struct Replacement {
    removed: String,
    added: String,
}

impl Replacement {
    fn marked(self) -> impl Iterator<Item = Piece> {
        let Self { removed, added } = self;
        let removed = (!removed.is_empty()).then(|| (RED, format!("[-{removed}-]")));
        let added = (!added.is_empty()).then(|| (GREEN, format!("{{+{added}+}}")));
        removed.into_iter().chain(added)
    }
}
