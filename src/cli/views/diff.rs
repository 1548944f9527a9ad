//! Where two versions of a chat differ.

use crate::cli::terminal::{BOLD, GREEN, RED, harmless};
use crate::runtime::Version;
use similar::{ChangeTag, TextDiff};

/// Word by word, as `[-removed-]` and `{+added+}`.
pub fn diff(old: &Version, new: &Version) -> String {
    let (a, b) = (&old.transcript, &new.transcript);
    let mut lines: Vec<String> =
        (a.system != b.system).then(|| format!("system: {}", words(a.system, b.system))).into_iter().collect();
    // Turns are paired by their questions, so that an erased one doesn't make all later ones look changed.
    let [old_questions, new_questions] =
        [a, b].map(|side| side.turns.iter().map(|turn| turn.question).collect::<Vec<_>>());
    for stretch in similar::capture_diff_slices(similar::Algorithm::Myers, &old_questions, &new_questions) {
        let (old_turns, new_turns) = (&a.turns[stretch.old_range()], &b.turns[stretch.new_range()]);
        for offset in 0..old_turns.len().max(new_turns.len()) {
            let [old, new] = [old_turns, new_turns]
                .map(|turns| turns.get(offset).map_or((None, None), |turn| (turn.question, turn.reply)));
            let number = 1
                + offset
                + if offset < new_turns.len() { stretch.new_range().start } else { stretch.old_range().start };
            lines.extend(
                (old != new)
                    .then(|| format!("{BOLD}{number}>{BOLD:#} {}\n{}", words(old.0, new.0), words(old.1, new.1))),
            );
        }
    }
    if lines.is_empty() {
        return format!("{} and {} are the same", old.name, new.name);
    }
    format!("{RED}[-{}-]{RED:#} {GREEN}{{+{}+}}{GREEN:#}\n{}", old.name, new.name, lines.join("\n"))
}

fn words(old: Option<&str>, new: Option<&str>) -> String {
    let [old, new] = [old, new].map(|text| harmless(text.unwrap_or_default()));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_words(old.as_str(), new.as_str());
    let changes: Vec<_> = diff.iter_all_changes().collect();
    let (mut out, mut removed, mut added) = (String::new(), String::new(), String::new());
    for (index, change) in changes.iter().enumerate() {
        // A space between two changed words belongs to the change.
        let changed_at = |index: usize| changes.get(index).is_some_and(|change| change.tag() != ChangeTag::Equal);
        let bridge = change.value() == " " && changed_at(index.wrapping_sub(1)) && changed_at(index + 1);
        if change.tag() == ChangeTag::Equal && !bridge {
            out += &(marked(&mut removed, &mut added) + change.value());
            continue;
        }
        removed += if change.tag() == ChangeTag::Insert { "" } else { change.value() };
        added += if change.tag() == ChangeTag::Delete { "" } else { change.value() };
    }
    out + &marked(&mut removed, &mut added)
}

fn marked(removed: &mut String, added: &mut String) -> String {
    let part = |text: String, style: anstyle::Style, [open, close]: [&str; 2]| {
        if text.is_empty() { text } else { format!("{style}{open}{text}{close}{style:#}") }
    };
    part(std::mem::take(removed), RED, ["[-", "-]"]) + &part(std::mem::take(added), GREEN, ["{+", "+}"])
}
