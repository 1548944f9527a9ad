//! A chat's branches and marks, as a tree of turns with a line each.
//!
//! Where turns part, one way stays at the margin and the others are indented, so that a long chat with many takes
//! doesn't drift to the right.

use super::words;
use crate::cli::terminal::{self, CYAN, DIM, GREEN, PLAIN, Piece, clip, harmless};
use crate::{History, Tree};
use unicode_width::UnicodeWidthStr;

/// A line's texts get this many columns, however many the rest of it takes.
const LEAST_TEXT_COLUMNS: usize = 24;
/// Margins are drawn no deeper.
const DEEPEST: usize = 8;

pub struct Row {
    pub node: usize,
    /// How many side ways lead to it.
    depth: usize,
    /// Whether the last of those begins with it.
    turns_off: bool,
}

pub fn tree(history: &History) -> String {
    let tree = history.tree();
    let line = |row: &Row| terminal::styled(&row.parts(&tree, history.branch(), terminal::usual_width()));
    rows(&tree).iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The way that stays at the margin is the current branch's, or else the longest.
pub fn rows(tree: &Tree) -> Vec<Row> {
    let mut reach: Vec<usize> = tree.nodes.iter().map(|node| node.number).collect();
    reach[tree.current] = usize::MAX;
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            reach[parent] = reach[parent].max(reach[index]);
        }
    }
    let mut rows = Vec::new();
    let mut pending: Vec<Row> = tree.roots().into_iter().map(|node| Row { node, depth: 0, turns_off: false }).collect();
    while let Some(row) = pending.pop() {
        let children = &tree.nodes[row.node].children;
        if let Some(&straight_on) = children.iter().max_by_key(|&&child| reach[child]) {
            pending.push(Row { node: straight_on, depth: row.depth, turns_off: false });
            let side_ways = children.iter().rev().filter(|&&child| child != straight_on);
            pending.extend(side_ways.map(|&node| Row { node, depth: row.depth + 1, turns_off: true }));
        }
        rows.push(row);
    }
    rows
}

impl Row {
    /// Its line, in pieces that each have one style.
    pub fn parts(&self, tree: &Tree, current: &str, columns: usize) -> Vec<Piece> {
        let node = &tree.nodes[self.node];
        let margin = self.margin();
        let labels = labels(tree, self.node, current);
        let taken = margin.width() + labels.iter().map(|(_, label)| label.width()).sum::<usize>();
        let room = columns.saturating_sub(taken).max(LEAST_TEXT_COLUMNS);

        let mut parts = vec![(DIM, margin)];
        if node.turn.is_some() {
            let question = clip(&format!("{} {}", node.number, words::question(tree, self.node)), room / 2);
            let reply = clip(&words::reply(tree, self.node), room - question.width() - " → ".width());
            parts.extend([(PLAIN, question), (DIM, format!(" → {reply}"))]);
        } else {
            let systems = tree.roots().into_iter().filter_map(|root| tree.nodes[root].system);
            let text = node.system.map_or("start".into(), |own| format!("system: {}", words::parting(own, systems)));
            parts.push((PLAIN, clip(&text, room)));
        }
        parts.extend(labels);
        parts
    }

    fn margin(&self) -> String {
        let Some(outer) = self.depth.min(DEEPEST).checked_sub(1) else { return String::new() };
        "│  ".repeat(outer) + if self.turns_off { "├─ " } else { "│  " }
    }
}

fn labels(tree: &Tree, node: usize, current: &str) -> Vec<Piece> {
    let mut labels: Vec<_> = words::take(tree, node).map(|take| (DIM, format!(" · {take}"))).into_iter().collect();
    for &name in &tree.nodes[node].branches {
        let star = if name == current { "*" } else { "" };
        labels.push((GREEN, format!(" [{star}{}]", harmless(name))));
    }
    labels.extend(tree.nodes[node].marks.iter().map(|name| (CYAN, format!(" (mark {})", harmless(name)))));
    labels
}
