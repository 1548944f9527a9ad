//! From a session to its archive.

use super::form::{Archive, Contents, Entry, Point};
use crate::session::core::Session;
use crate::session::history::History;
use crate::session::log::{TextId, TurnIds};
use crate::session::tree::{Node, Tree, age};
use std::collections::{BTreeMap, HashMap};

impl Session {
    pub fn archive(&self) -> Archive {
        let history = self.history();
        let mut tree = history.tree();
        let made_at = add_births(&mut tree, history);

        let mut ids: Vec<TurnIds> = tree.nodes.iter().filter_map(|node| node.ids).collect();
        ids.sort_by_key(|&ids| age(ids));
        ids.dedup();
        let index_of: HashMap<TurnIds, usize> = ids.iter().copied().zip(0..).collect();
        let point = |node: &Node| match node.parent.zip(node.ids) {
            Some((parent, ids)) => Point::After { parent, turn: index_of[&ids] },
            None => Point::Root { system: node.system.map(Into::into) },
        };
        let mut turns = entries(history, &ids);
        for (node, made_at) in tree.nodes.iter().zip(made_at) {
            if let Some(ids) = node.ids {
                turns[index_of[&ids]].made_at = made_at;
            }
        }

        let summary = self.summary();
        Archive(Contents {
            name: self.store().is_saved().then(|| summary.name.clone()),
            model: Some(summary.setup.clone()).filter(|setup| !setup.model.is_empty()),
            settings: history.settings().as_object().cloned().unwrap_or_default(),
            current: history.branch().into(),
            branches: places(&tree, |node| &node.branches),
            marks: places(&tree, |node| &node.marks),
            nodes: tree.nodes.iter().map(point).collect(),
            turns,
            updated_ms: None,
        })
    }
}

/// Adds what each reply saw, where that isn't in the tree. Returns where each of the earlier nodes' replies was made.
fn add_births<'a>(tree: &mut Tree<'a>, history: &'a History) -> Vec<Option<usize>> {
    let mut made_at = Vec::new();
    for node in 0..tree.nodes.len() {
        let birth = history.birth(&tree.nodes[node]);
        made_at.push(birth.map(|birth| tree.add_path(history, "", birth.head, birth.turns)));
    }
    made_at
}

fn entries(history: &History, ids: &[TurnIds]) -> Vec<Entry> {
    let mut lineages: HashMap<TextId, usize> = HashMap::new();
    let mut entries = Vec::new();
    for &ids in ids {
        let turn = history.read_turn(ids);
        let next_lineage = lineages.len();
        entries.push(Entry {
            lineage: Some(*lineages.entry(ids.lineage).or_insert(next_lineage)),
            question: turn.question.map(Into::into),
            attached_bytes: turn.attached_bytes,
            answer: turn.after_question(),
            seed: turn.seed,
            origin: turn.making.and_then(|making| serde_json::from_str(&making.origin).ok()),
            logits_hash: turn.making.and_then(|making| making.logits_hash.clone()),
            unshown: turn.making.and_then(|making| making.unshown.clone()),
            made_at: None,
        });
    }
    entries
}

fn places<'a>(tree: &Tree<'a>, names: impl for<'n> Fn(&'n Node<'a>) -> &'n Vec<&'a str>) -> BTreeMap<String, usize> {
    let nodes = tree.nodes.iter().enumerate();
    nodes.flat_map(|(index, node)| names(node).iter().map(move |&name| (name.into(), index))).collect()
}
