//! A chat's branches and marks, as a tree of turns.

use crate::cli::terminal::{CYAN, DIM, GREEN, excerpt};
use crate::runtime::Version;

/// Versions share a line for as long as their turns are the same.
pub fn tree(versions: &[Version], current: &str) -> String {
    let mut lines = Vec::new();
    let mut groups = group_by(&versions.iter().collect::<Vec<_>>(), |version| version.transcript.system);
    // Each entry is a group that agrees on `depth` turns, and the margins of its next line and of those after.
    let mut pending: Vec<_> = groups.drain(..).rev().map(|group| (group, 0, String::new(), String::new())).collect();
    while let Some((group, depth, margin, later_margin)) = pending.pop() {
        let transcript = &group[0].transcript;
        let text = match depth {
            0 => transcript.system.map_or("start".into(), |system| format!("system: {}", excerpt(system, 50))),
            _ => {
                let turn = transcript.turns[depth - 1];
                format!(
                    "{depth} {} {DIM}→ {}{DIM:#}",
                    excerpt(turn.question.unwrap_or_default(), 28),
                    excerpt(turn.reply.unwrap_or_default(), 28)
                )
            }
        };
        let (ended, longer): (Vec<&Version>, Vec<&Version>) =
            group.iter().partition(|version| version.transcript.turns.len() == depth);
        let label = |version: &&Version| match version.is_mark {
            true => format!(" {CYAN}(mark {}){CYAN:#}", version.name),
            false => format!(" {GREEN}[{}{}]{GREEN:#}", if version.name == current { "*" } else { "" }, version.name),
        };
        lines.push(format!("{margin}{text}{}", ended.iter().map(label).collect::<String>()));

        let children = group_by(&longer, |version| version.transcript.turns[depth]);
        let count = children.len();
        pending.extend(children.into_iter().enumerate().rev().map(|(index, child)| {
            let (own, later) = if count == 1 {
                ("", "")
            } else if index + 1 < count {
                ("├─ ", "│  ")
            } else {
                ("└─ ", "   ")
            };
            (child, depth + 1, format!("{later_margin}{own}"), format!("{later_margin}{later}"))
        }));
    }
    lines.join("\n")
}

fn group_by<'a, 'b, K: PartialEq>(
    versions: &[&'a Version<'b>],
    key: impl Fn(&Version<'b>) -> K,
) -> Vec<Vec<&'a Version<'b>>> {
    let mut groups: Vec<Vec<&Version>> = Vec::new();
    for &version in versions {
        match groups.iter_mut().find(|group| key(group[0]) == key(version)) {
            Some(group) => group.push(version),
            None => groups.push(vec![version]),
        }
    }
    groups
}
