//! A chat's branches and marks, as a tree of turns.

use super::history::after_question;
use crate::Version;
use crate::cli::terminal::{CYAN, DIM, GREEN, excerpt};

/// Versions that agree on their first `depth` turns.
struct Node<'a> {
    versions: Vec<&'a Version<'a>>,
    depth: usize,
    /// What stands before its own line, and before those of its children.
    margin: String,
    later_margin: String,
}

/// Versions share a line for as long as their turns are the same.
pub fn tree(versions: &[Version], current: &str) -> String {
    let all: Vec<&Version> = versions.iter().collect();
    let root = |versions| Node { versions, depth: 0, margin: String::new(), later_margin: String::new() };
    let mut pending: Vec<Node> =
        group_by(&all, |version| version.transcript.system).into_iter().rev().map(root).collect();
    let mut lines = Vec::new();
    while let Some(node) = pending.pop() {
        lines.push(node.line(current));
        pending.extend(node.children().into_iter().rev());
    }
    lines.join("\n")
}

impl Node<'_> {
    fn line(&self, current: &str) -> String {
        let transcript = &self.versions[0].transcript;
        let text = match (self.depth, transcript.system) {
            (0, None) => "start".into(),
            (0, Some(system)) => format!("system: {}", excerpt(system, 50)),
            (number, _) => {
                let turn = transcript.turns[number - 1];
                let question = excerpt(turn.question.unwrap_or_default(), 28);
                let reply = excerpt(turn.reply.unwrap_or(after_question(&turn).trim_start_matches('→')), 28);
                format!("{number} {question} {DIM}→ {reply}{DIM:#}")
            }
        };
        let ending_here = self.versions.iter().filter(|version| version.transcript.turns.len() == self.depth);
        let labels: String = ending_here.map(|version| label(version, current)).collect();
        format!("{}{text}{labels}", self.margin)
    }

    fn children(&self) -> Vec<Self> {
        let longer: Vec<&Version> =
            self.versions.iter().copied().filter(|version| version.transcript.turns.len() > self.depth).collect();
        let groups = group_by(&longer, |version| version.transcript.turns[self.depth]);
        let count = groups.len();
        let child = |(index, versions)| {
            let (own, later) = match count {
                1 => ("", ""),
                _ if index + 1 < count => ("├─ ", "│  "),
                _ => ("└─ ", "   "),
            };
            let margin = &self.later_margin;
            Node {
                versions,
                depth: self.depth + 1,
                margin: format!("{margin}{own}"),
                later_margin: format!("{margin}{later}"),
            }
        };
        groups.into_iter().enumerate().map(child).collect()
    }
}

fn label(version: &Version, current: &str) -> String {
    let name = version.name;
    if version.is_mark {
        return format!(" {CYAN}(mark {name}){CYAN:#}");
    }
    let star = if name == current { "*" } else { "" };
    format!(" {GREEN}[{star}{name}]{GREEN:#}")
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
