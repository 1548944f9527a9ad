//! The prefix tree, with its queues of evictable leaves. A node is queued exactly when it is unheld and childless.

use super::epoch::Epoch;
use super::label::{Id, Key, Label, common_len};
use super::priorities::Hint;
use super::usage::{Class, Usage};
use crate::step::{Kind, Slot};
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

#[derive(Default)]
pub struct Tree {
    nodes: Slab<Node>,
    /// By the parent's identity, which for a first page is the root's.
    children: HashMap<Id, Children>,
    /// No queue is empty.
    pub(super) queues: BTreeMap<QueueKey, BTreeSet<Queued>>,
    pub(super) deadlines: BTreeSet<Deadline>,
}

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
    /// The epoch in which it may be written to disk, if any.
    pub storable_in: Option<Epoch>,
    /// Whether the lasting tier was given this node as it is now.
    pub stored: bool,
}

/// A page, and how many of its first tokens are the ones that were asked for.
#[derive(Clone, Copy)]
pub struct Closest {
    pub node: NodeId,
    pub len: usize,
}

/// The oldest leaf of one queue.
pub struct Candidate {
    pub id: NodeId,
    pub class: Class,
    pub time: u64,
}

/// Sorts the lowest priority first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueKey {
    priority: u8,
    class: Class,
}

/// Sorts the oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    time: u64,
    id: NodeId,
}

/// When a node's hint runs out. Sorts the soonest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    at_ms: u64,
    id: NodeId,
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

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.children.get(&self.get(id).id).into_iter().flat_map(Children::all)
    }

    pub fn child(&self, parent: Id, kind: Kind, keys: &[Key]) -> Option<NodeId> {
        self.children.get(&parent)?.of(kind).get(keys).copied()
    }

    /// The page under `parent` that starts most like `keys`.
    pub fn closest_page(&self, parent: Id, keys: &[Key]) -> Option<Closest> {
        let children = self.children.get(&parent)?;
        // No other page shares more with `keys` than its two neighbours in key order.
        let neighbours = [children.page_before(keys), children.page_from(keys)].into_iter().flatten();
        let compared = neighbours.map(|node| Closest { node, len: common_len(&self.get(node).label.keys, keys) });
        compared.max_by_key(|page| page.len).filter(|page| page.len > 0)
    }

    /// The page under `parent` that comes just before `keys` in key order, if it is only a beginning of them.
    pub fn shorter_page(&self, parent: Id, keys: &[Key]) -> Option<NodeId> {
        let before = self.children.get(&parent)?.page_before(keys)?;
        keys.starts_with(&self.get(before).label.keys).then_some(before)
    }

    pub fn is_evictable(&self, id: NodeId) -> bool {
        let node = self.get(id);
        node.holds == 0 && !self.children.contains_key(&node.id)
    }

    /// The oldest leaf of each class, among those of the lowest priority.
    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        let lowest = self.queues.keys().next().map(|key| key.priority);
        let queues = self.queues.iter().take_while(move |(key, _)| Some(key.priority) == lowest);
        queues.filter_map(|(key, queue)| {
            let oldest = queue.first()?;
            Some(Candidate { id: oldest.id, class: key.class, time: oldest.time })
        })
    }

    pub fn insert(&mut self, node: Node) -> NodeId {
        let id = NodeId(self.nodes.vacant_key() as u32);
        if let Some(parent) = node.parent {
            self.dequeue(parent);
        }
        let siblings = self.children.entry(node.label.parent).or_default().of_mut(node.label.kind);
        let replaced = siblings.insert(node.label.keys.clone(), id);
        assert!(replaced.is_none(), "a node is inserted once");
        self.nodes.insert(node);
        self.add_deadline(id);
        self.enqueue(id);
        id
    }

    pub fn remove(&mut self, id: NodeId) -> Node {
        assert!(self.is_evictable(id), "only unheld leaves are removed");
        self.dequeue(id);
        self.remove_deadline(id);
        let node = self.nodes.remove(id.0 as usize);
        let siblings = self.children.get_mut(&node.label.parent).expect("a node is among its parent's children");
        siblings.of_mut(node.label.kind).remove(&node.label.keys);
        if siblings.is_empty() {
            self.children.remove(&node.label.parent);
            if let Some(parent) = node.parent {
                self.enqueue(parent);
            }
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
        self.remove_deadline(id);
        self.update(id, |node| node.label.hint = hint);
        self.add_deadline(id);
    }

    /// Returns nodes whose hints have run out to the default priority.
    pub fn expire(&mut self, now_ms: u64) {
        while let Some(&Deadline { at_ms, id }) = self.deadlines.first()
            && at_ms <= now_ms
        {
            self.set_hint(id, None);
        }
    }

    /// Where the node waits while it is evictable. A hinted node goes by age alone.
    pub(super) fn queue_entry(&self, id: NodeId) -> (QueueKey, Queued) {
        let node = self.get(id);
        let class = if node.label.hint.is_some() { Class::PLAIN } else { node.usage.class };
        (QueueKey { priority: node.label.priority(), class }, Queued { time: node.usage.time, id })
    }

    pub(super) fn deadline(&self, id: NodeId) -> Option<Deadline> {
        self.get(id).label.deadline_ms().map(|at_ms| Deadline { at_ms, id })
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

    fn add_deadline(&mut self, id: NodeId) {
        if let Some(deadline) = self.deadline(id) {
            self.deadlines.insert(deadline);
        }
    }

    fn remove_deadline(&mut self, id: NodeId) {
        if let Some(deadline) = self.deadline(id) {
            self.deadlines.remove(&deadline);
        }
    }
}

#[derive(Default)]
struct Children {
    pages: ByKeys,
    states: ByKeys,
}

type ByKeys = BTreeMap<Arc<[Key]>, NodeId>;

impl Children {
    fn of(&self, kind: Kind) -> &ByKeys {
        match kind {
            Kind::Page => &self.pages,
            Kind::State => &self.states,
        }
    }

    fn of_mut(&mut self, kind: Kind) -> &mut ByKeys {
        match kind {
            Kind::Page => &mut self.pages,
            Kind::State => &mut self.states,
        }
    }

    fn is_empty(&self) -> bool {
        self.pages.is_empty() && self.states.is_empty()
    }

    fn all(&self) -> impl Iterator<Item = NodeId> {
        self.pages.values().chain(self.states.values()).copied()
    }

    /// The last page before `keys`, in key order.
    fn page_before(&self, keys: &[Key]) -> Option<NodeId> {
        let mut earlier = self.pages.range::<[Key], _>((Bound::Unbounded, Bound::Excluded(keys)));
        earlier.next_back().map(|(_, &id)| id)
    }

    /// The first page from `keys` on, in key order.
    fn page_from(&self, keys: &[Key]) -> Option<NodeId> {
        let mut later = self.pages.range::<[Key], _>((Bound::Included(keys), Bound::Unbounded));
        later.next().map(|(_, &id)| id)
    }
}
