//! How a trail's pages and states become the tree's.
//!
//! A page joins the tree once it is whole, or when the trail closes, and is never written to again.

use super::core::Cache;
use super::label::{Id, Key, Label, is_private};
use super::priorities::Hint;
use super::trail::{Hold, Storing, Trail};
use super::tree::{Node, NodeId};
use crate::step::{Kind, PAGE_TOKENS, Slot, Slots};

impl Cache {
    /// Moves the trail's whole pages into the tree. `keys` are those whose K/V is computed.
    pub fn commit(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) {
        for (index, page) in keys.chunks_exact(PAGE_TOKENS).enumerate().skip(trail.chain.len()) {
            let id = self.publish(slots, trail, Kind::Page, page, trail.pages[index]);
            trail.pages[index] = self.tree.get(id).slot;
            trail.advance(&mut self.tree, id);
        }
    }

    /// Lets others resume after `keys`, which are committed, by copying the last part of a page and any state.
    pub fn snapshot(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) {
        if is_private(keys) {
            return;
        }
        let rest = &keys[trail.chain_end()..];
        for (kind, slot) in trail.end_slots(rest) {
            // With no room for a copy, others only have more to compute.
            let Ok(copy) = self.duplicate_slot(slots, kind, slot) else { continue };
            let id = self.publish(slots, trail, kind, rest, copy);
            if trail.terms.storing == Storing::Always && kind == Kind::State {
                self.store_node(slots, id);
            }
        }
        self.trim(slots);
    }

    /// Ends the trail after `keys`, and writes to disk what its terms ask for.
    pub fn close(&mut self, slots: &mut dyn Slots, mut trail: Trail, keys: &[Key]) -> Hold {
        self.keep_state(slots, &mut trail);
        self.commit(slots, &mut trail, keys);
        self.truncate_pages(slots, &mut trail, keys.len().div_ceil(PAGE_TOKENS));
        let mut hold = self.publish_ends(slots, &trail, keys);
        self.store_trail(slots, &trail, &hold.0);
        // The trail's own hold on its last whole page passes to the caller.
        hold.0.extend(trail.chain.last());
        hold
    }

    /// Gives the tree the trail's last part of a page and any state, and holds them.
    fn publish_ends(&mut self, slots: &mut dyn Slots, trail: &Trail, keys: &[Key]) -> Hold {
        let rest = &keys[trail.chain_end()..];
        let mut ends = Hold::default();
        for (kind, slot) in trail.end_slots(rest) {
            if keys.is_empty() {
                self.free_slot(slots, kind, slot);
            } else {
                let id = self.publish(slots, trail, kind, rest, slot);
                ends.add(&mut self.tree, id);
            }
        }
        ends
    }

    fn store_trail(&mut self, slots: &mut dyn Slots, trail: &Trail, ends: &[NodeId]) {
        let shared_pages = trail.chain.len().min(trail.shared_len / PAGE_TOKENS);
        let nodes = match trail.terms.storing {
            Storing::Never => return,
            Storing::Reused | Storing::Evicted => trail.chain[..shared_pages].to_vec(),
            Storing::Always => [&trail.chain, ends].concat(),
        };
        for (index, id) in nodes.into_iter().enumerate() {
            let node = self.tree.get_mut(id);
            if node.private {
                break;
            }
            // An end may be a longer page of someone else's, which `touch` has judged.
            if index < trail.chain.len() {
                trail.vouch_for(node);
            }
            self.store_node(slots, id);
        }
    }

    /// Gives `slot` to the tree as a child of the trail's chain. If a node covers it already, that one serves.
    fn publish(&mut self, slots: &mut dyn Slots, trail: &Trail, kind: Kind, keys: &[Key], slot: Slot) -> NodeId {
        let parent = trail.tip(&self.tree);
        let id = match self.covering_node(parent, kind, keys) {
            Some(id) => {
                self.free_slot(slots, kind, slot);
                id
            }
            None => {
                let label = Label { kind, parent, keys: keys.into(), owner: trail.terms.owner, hint: None };
                self.insert(slots, trail, label, slot)
            }
        };
        self.touch(trail, id, keys.len());
        id
    }

    /// A page that begins with `keys`, or the state just after them.
    fn covering_node(&self, parent: Id, kind: Kind, keys: &[Key]) -> Option<NodeId> {
        match kind {
            Kind::Page => {
                let closest = self.tree.closest_page(parent, keys)?;
                (closest.len == keys.len()).then_some(closest.node)
            }
            Kind::State => self.tree.child(parent, Kind::State, keys),
        }
    }

    /// Adds a child to the trail's chain, in place of any unheld page that is only a beginning of it.
    pub(super) fn insert(&mut self, slots: &mut dyn Slots, trail: &Trail, label: Label, slot: Slot) -> NodeId {
        if label.kind == Kind::Page
            && let Some(shorter) = self.tree.shorter_page(label.parent, &label.keys)
            && self.tree.is_evictable(shorter)
        {
            self.discard(slots, shorter);
        }
        let id = label.id();
        let parent = trail.chain.last().copied();
        let private = is_private(&label.keys) || parent.is_some_and(|parent| self.tree.get(parent).private);
        let usage = self.policy.inserted(trail.visit, id, &label);
        self.tree.insert(Node { id, label, parent, slot, holds: 0, usage, private, storable_in: None, stored: false })
    }

    /// Records that the trail uses `len` tokens of a child of its chain.
    pub(super) fn touch(&mut self, trail: &Trail, id: NodeId, len: usize) {
        let node = self.tree.get(id);
        let usage = self.policy.reused(trail.visit, node.usage);
        let hint = asked_hint(trail, node.label.kind, len);
        if hint.is_some() && hint != node.label.hint {
            self.tree.set_hint(id, hint);
            self.tree.get_mut(id).stored = false;
        }
        self.tree.set_usage(id, usage);

        let node = self.tree.get_mut(id);
        // A page that holds more than this trail's tokens holds someone else's, which aren't ours to write.
        let is_ours = len == node.label.keys.len();
        if matches!(trail.terms.storing, Storing::Evicted | Storing::Always) && is_ours && !node.private {
            trail.vouch_for(node);
        }
    }
}

/// The priority that the trail's terms give to `len` tokens after its chain.
fn asked_hint(trail: &Trail, kind: Kind, len: usize) -> Option<Hint> {
    let end = trail.chain_end() + len;
    let start = match kind {
        Kind::Page => trail.chain_end(),
        // A state stands for everything before it, and takes the priority of the last token.
        Kind::State => end.saturating_sub(1),
    };
    trail.terms.priorities.hint(start..end, trail.terms.prompt_len, trail.opened_ms)
}
