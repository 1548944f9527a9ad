//! What is shown beside the tree: the selected turn whole, how it differs from another, or the keys.

use super::keys::ALL_KEYS;
use super::state::Browser;
use crate::cli::terminal::{BOLD, DIM, PLAIN, Piece, harmless};
use crate::cli::views;
use crate::{Transcript, Tree, Turn};

/// A longer text is cut, and says so. A frame wraps all of its preview.
const LONGEST_TEXT_BYTES: usize = 64 << 10;

pub struct Preview {
    pub title: String,
    pub pieces: Vec<Piece>,
}

impl Browser<'_> {
    pub fn preview(&self) -> Preview {
        if self.shows_keys {
            let line = |(keys, about): &(&str, &str)| [(BOLD, format!("{keys:9}")), (PLAIN, format!("{about}\n"))];
            return Preview { title: "keys".into(), pieces: ALL_KEYS.iter().flat_map(line).collect() };
        }
        let selected = self.node();
        if let Some(compared) = self.compared.filter(|&compared| compared != selected) {
            let names = [compared, selected].map(|node| name(&self.tree, node));
            let [old, new] = [compared, selected].map(|node| leading_to(&self.tree, node));
            return Preview {
                title: "differences".into(),
                pieces: views::differences([&names[0], &names[1]], &old, &new),
            };
        }
        let node = &self.tree.nodes[selected];
        let Some(turn) = &node.turn else {
            let pieces = vec![(PLAIN, shown(node.system.unwrap_or("There is none.")))];
            return Preview { title: "system prompt".into(), pieces };
        };
        let mut facts = vec![name(&self.tree, selected)];
        facts.extend(turn.origin().map(|origin| harmless(origin.model.short_name())));
        facts.extend(turn.seed.map(|seed| format!("seed {seed}")));
        Preview { title: facts.join(" · "), pieces: whole(turn) }
    }
}

fn whole(turn: &Turn) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let typed = turn.typed().unwrap_or_default();
    let attached_bytes = turn.question.unwrap_or_default().len() - typed.len();
    if attached_bytes > 0 {
        pieces.push((DIM, format!("({attached_bytes} bytes of files)\n")));
    }
    pieces.push((BOLD, shown(typed) + "\n\n"));
    pieces.extend(turn.reasoning.map(|reasoning| (DIM, shown(reasoning) + "\n\n")));
    pieces.push((PLAIN, shown(&views::after_question(turn))));
    pieces
}

fn shown(text: &str) -> String {
    let (start, rest) = text.split_at(text.floor_char_boundary(LONGEST_TEXT_BYTES));
    let remark = if rest.is_empty() { String::new() } else { format!("… (/history has {} more bytes)", rest.len()) };
    harmless(start) + &remark
}

fn name(tree: &Tree, node: usize) -> String {
    let node = &tree.nodes[node];
    harmless(&format!("turn {} of {}", node.number, node.version))
}

fn leading_to<'a>(tree: &Tree<'a>, node: usize) -> Transcript<'a> {
    let turns = tree.path(node).into_iter().filter_map(|node| tree.nodes[node].turn).collect();
    Transcript { system: tree.nodes[node].system, turns }
}
