//! The prefix tree, with its queues of evictable leaves. A node is queued exactly when it is unheld and childless.

use super::label::{Hint, Id, Key, Label, common_len};
use super::usage::Usage;
use crate::step::{Kind, Slot};
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(u32);

pub struct Node {
    pub id: Id,
    pub label: Label,
    pub parent: Option<NodeId>,
    pub slot: Slot,
    pub holds: u32,
    pub usage: Usage,
    /// Never found by others, and never sent down.
    pub private: bool,
    pub storable: bool,
    /// Whether the lasting tier was given this node as it is now.
    pub stored: bool,
}

#[derive(Default)]
pub struct Children {
    pages: BTreeMap<Arc<[Key]>, NodeId>,
    states: BTreeMap<Arc<[Key]>, NodeId>,
}

impl Children {
    pub fn of(&self, kind: Kind) -> &BTreeMap<Arc<[Key]>, NodeId> {
        if kind == Kind::Page { &self.pages } else { &self.states }
    }

    fn of_mut(&mut self, kind: Kind) -> &mut BTreeMap<Arc<[Key]>, NodeId> {
        if kind == Kind::Page { &mut self.pages } else { &mut self.states }
    }

    pub fn all(&self) -> impl Iterator<Item = NodeId> {
        self.pages.values().chain(self.states.values()).copied()
    }

    /// The pages just before `keys` and from `keys` on, in key order. No other page shares more with `keys`.
    pub fn neighbours(&self, keys: &[Key]) -> [Option<NodeId>; 2] {
        let before = self.pages.range::<[Key], _>((Bound::Unbounded, Bound::Excluded(keys))).next_back();
        let after = self.pages.range::<[Key], _>((Bound::Included(keys), Bound::Unbounded)).next();
        [before, after].map(|entry| entry.map(|(_, &id)| id))
    }
}

/// A priority and a class of use.
type QueueKey = (u8, u8);

#[derive(Default)]
pub struct Tree {
    nodes: Slab<Node>,
    /// By the parent's identity, which for a first page is the root's.
    children: HashMap<Id, Children>,
    /// Oldest first. No queue is empty.
    pub(super) queues: BTreeMap<QueueKey, BTreeSet<(u64, NodeId)>>,
    pub(super) deadlines: BTreeSet<(u64, NodeId)>,
}

impl Tree {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().map(|(index, node)| (NodeId(index as u32), node))
    }

    pub fn get(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    /// For the flags only. Holds, usage and hints decide a node's queue, and change through the methods below.
    pub fn get_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    pub fn children(&self, parent: Id) -> Option<&Children> {
        self.children.get(&parent)
    }

    pub fn child(&self, parent: Id, kind: Kind, keys: &[Key]) -> Option<NodeId> {
        self.children(parent)?.of(kind).get(keys).copied()
    }

    /// The page under `parent` that starts most like `keys`, and by how many tokens.
    pub fn closest_page(&self, parent: Id, keys: &[Key]) -> Option<(NodeId, usize)> {
        let neighbours = self.children(parent)?.neighbours(keys).into_iter().flatten();
        neighbours
            .map(|id| (id, common_len(&self.get(id).label.keys, keys)))
            .max_by_key(|&(_, len)| len)
            .filter(|&(_, len)| len > 0)
    }

    pub fn is_evictable(&self, id: NodeId) -> bool {
        let node = self.get(id);
        node.holds == 0 && !self.children.contains_key(&node.id)
    }

    /// The oldest leaf of each class, among those of the lowest priority.
    pub fn candidates(&self) -> impl Iterator<Item = (NodeId, u8, u64)> {
        let lowest = self.queues.keys().next().map(|&(priority, _)| priority);
        let queues = self.queues.iter().take_while(move |((priority, _), _)| Some(*priority) == lowest);
        queues.filter_map(|(&(_, class), queue)| queue.first().map(|&(used, id)| (id, class, used)))
    }

    pub fn insert(&mut self, node: Node) -> NodeId {
        let id = NodeId(self.nodes.vacant_key() as u32);
        node.parent.into_iter().for_each(|parent| self.dequeue(parent));
        let siblings = self.children.entry(node.label.parent).or_default().of_mut(node.label.kind);
        assert!(siblings.insert(node.label.keys.clone(), id).is_none(), "a node is inserted once");
        self.deadlines.extend(deadline(node.label.hint, id));
        self.nodes.insert(node);
        self.enqueue(id);
        id
    }

    pub fn remove(&mut self, id: NodeId) -> Node {
        assert!(self.is_evictable(id), "only unheld leaves are removed");
        self.dequeue(id);
        let node = self.nodes.remove(id.0 as usize);
        deadline(node.label.hint, id).iter().for_each(|entry| _ = self.deadlines.remove(entry));
        let siblings = self.children.get_mut(&node.label.parent).expect("a node is among its parent's children");
        siblings.of_mut(node.label.kind).remove(&node.label.keys);
        if siblings.all().next().is_none() {
            self.children.remove(&node.label.parent);
            node.parent.into_iter().for_each(|parent| self.enqueue(parent));
        }
        node
    }

    pub fn hold(&mut self, id: NodeId) {
        self.update(id, |node| node.holds += 1);
    }

    pub fn release(&mut self, id: NodeId) {
        self.update(id, |node| node.holds -= 1);
    }

    pub fn set_usage(&mut self, id: NodeId, usage: Usage) {
        self.update(id, |node| node.usage = usage);
    }

    pub fn set_hint(&mut self, id: NodeId, hint: Option<Hint>) {
        deadline(self.get(id).label.hint, id).iter().for_each(|entry| _ = self.deadlines.remove(entry));
        self.deadlines.extend(deadline(hint, id));
        self.update(id, |node| node.label.hint = hint);
    }

    /// Returns nodes whose hints have run out to the default priority.
    pub fn expire(&mut self, now_ms: u64) {
        while let Some(&(_, id)) = self.deadlines.first().filter(|&&(deadline, _)| deadline <= now_ms) {
            self.set_hint(id, None);
        }
    }

    /// A hinted node goes by age alone.
    pub(super) fn queue_entry(&self, id: NodeId) -> (QueueKey, (u64, NodeId)) {
        let node = self.get(id);
        let class = if node.label.hint.is_some() { Usage::PLAIN_CLASS } else { node.usage.class };
        ((node.label.priority(), class), (node.usage.time, id))
    }

    fn update(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        self.dequeue(id);
        change(self.get_mut(id));
        self.enqueue(id);
    }

    fn enqueue(&mut self, id: NodeId) {
        if self.is_evictable(id) {
            let (key, entry) = self.queue_entry(id);
            self.queues.entry(key).or_default().insert(entry);
        }
    }

    fn dequeue(&mut self, id: NodeId) {
        if self.is_evictable(id) {
            let (key, entry) = self.queue_entry(id);
            let queue = self.queues.get_mut(&key).expect("an evictable node is queued");
            queue.remove(&entry);
            if queue.is_empty() {
                self.queues.remove(&key);
            }
        }
    }
}

fn deadline(hint: Option<Hint>, id: NodeId) -> Option<(u64, NodeId)> {
    Some((hint?.expires_ms?, id))
}
