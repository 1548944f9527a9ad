//! A chat's branches and marks as one tree, in which they share a node for as long as their turns are the same.

use super::history::History;
use super::log::{Head, TextId, TurnIds};
use super::transcript::Turn;

/// All that a chat's branches and marks show. There is a root for each system prompt, and a node for each turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tree<'a> {
    /// They refer to each other by their places here. A parent comes before its children.
    pub nodes: Vec<Node<'a>>,
    /// The node that the current branch ends at.
    pub current: usize,
}

/// A point of a chat: its start, or the end of a turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node<'a> {
    /// A root has none.
    pub parent: Option<usize>,
    /// Oldest first.
    pub children: Vec<usize>,
    /// The turn's number, or 0 for a root.
    pub number: usize,
    /// The system prompt of all that goes through it.
    pub system: Option<&'a str>,
    /// A root has none.
    pub turn: Option<Turn<'a>>,
    /// A branch or mark that goes through it: the current branch if that does, and else a branch if any does.
    pub version: &'a str,
    /// The branches that end here.
    pub branches: Vec<&'a str>,
    /// The marks that are here.
    pub marks: Vec<&'a str>,
    /// Of the stored turns that it stands for, the oldest.
    pub(super) ids: Option<TurnIds>,
}

impl History {
    /// Its branches and marks as one tree.
    pub fn tree(&self) -> Tree<'_> {
        let mut tree = Tree { nodes: Vec::new(), current: 0 };
        tree.current = tree.add_version(self, &self.branch, self.head());
        for (name, &head) in self.named_heads() {
            let end = if *name == self.branch { tree.current } else { tree.add_version(self, name, head) };
            let end = &mut tree.nodes[end];
            let names = if self.marks.contains_key(name) { &mut end.marks } else { &mut end.branches };
            names.push(name);
        }
        let ages: Vec<_> = tree.nodes.iter().map(|node| node.ids.map(age)).collect();
        for node in &mut tree.nodes {
            node.children.sort_by_key(|&child| ages[child]);
        }
        tree
    }
}

impl<'a> Tree<'a> {
    /// The nodes without a parent.
    pub fn roots(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].parent.is_none()).collect()
    }

    /// The nodes from a root to this one, so that turn N is at index N.
    pub fn path(&self, node: usize) -> Vec<usize> {
        let mut path: Vec<usize> = std::iter::successors(Some(node), |&node| self.nodes[node].parent).collect();
        path.reverse();
        path
    }

    /// The replies to this node's question after the same turns, oldest first. Any of its own is among them.
    pub fn takes(&self, node: usize) -> Vec<usize> {
        let Node { parent: Some(parent), turn: Some(own), .. } = self.nodes[node] else { return Vec::new() };
        let is_take = |turn: Turn| turn.question == own.question && (turn.reply.is_some() || !turn.tool_use.is_empty());
        self.nodes[parent]
            .children
            .iter()
            .copied()
            .filter(|&child| self.nodes[child].turn.is_some_and(is_take))
            .collect()
    }

    /// Returns the node that it ends at.
    fn add_version(&mut self, history: &'a History, name: &'a str, head: Head) -> usize {
        self.add_path(history, name, head, history.visible_at(head).into_iter().map(|placed| placed.turn))
    }

    /// The same for only some turns, under a version's system prompt.
    pub(super) fn add_path(
        &mut self,
        history: &'a History,
        name: &'a str,
        head: Head,
        turns: impl IntoIterator<Item = TurnIds>,
    ) -> usize {
        let mut node = self.add_root(history.system_text(head), name);
        for turn in turns {
            node = self.add_child(node, history.read_turn(turn), turn, name);
        }
        node
    }

    fn add_root(&mut self, system: Option<&'a str>, version: &'a str) -> usize {
        let known = self.nodes.iter().position(|node| node.parent.is_none() && node.system == system);
        known.unwrap_or_else(|| {
            self.nodes.push(Node::root(system, version));
            self.nodes.len() - 1
        })
    }

    fn add_child(&mut self, parent: usize, turn: Turn<'a>, ids: TurnIds, version: &'a str) -> usize {
        let is_it = |node: &Node| node.ids == Some(ids) || node.turn.is_some_and(|own| is_same_take(own, turn));
        if let Some(&known) = self.nodes[parent].children.iter().find(|&&child| is_it(&self.nodes[child])) {
            let node = &mut self.nodes[known];
            node.ids = node.ids.into_iter().chain([ids]).min_by_key(|&ids| age(ids));
            return known;
        }
        let Node { number, system, .. } = self.nodes[parent];
        let child = self.nodes.len();
        let own = Node::root(system, version);
        self.nodes.push(Node { parent: Some(parent), number: number + 1, turn: Some(turn), ids: Some(ids), ..own });
        self.nodes[parent].children.push(child);
        child
    }
}

impl<'a> Node<'a> {
    fn root(system: Option<&'a str>, version: &'a str) -> Self {
        Self {
            parent: None,
            children: Vec::new(),
            number: 0,
            system,
            turn: None,
            version,
            branches: Vec::new(),
            marks: Vec::new(),
            ids: None,
        }
    }
}

/// Two models, or two settings, may give one text from one seed.
fn is_same_take(one: Turn, other: Turn) -> bool {
    one == other && one.making.map(|making| &making.origin) == other.making.map(|making| &making.origin)
}

/// Texts are numbered in the order that they were stored, so less is older.
pub(super) fn age(ids: TurnIds) -> (Option<TextId>, Option<TextId>) {
    (ids.reply.or(ids.question), ids.question)
}
