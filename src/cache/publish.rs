//! How a trail's pages and states become the tree's.
//!
//! A page joins the tree once it is whole, or when the trail closes, and is never written to again.

use super::core::Cache;
use super::label::{Key, Label, is_private};
use super::trail::{Hold, Storing, Trail};
use super::tree::{Node, NodeId};
use crate::step::{Kind, PAGE_TOKENS, Slot, Slots};

impl Cache {
    /// Moves the trail's whole pages into the tree. `keys` are those whose K/V is computed.
    pub fn commit(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) {
        for page in keys.chunks_exact(PAGE_TOKENS).skip(trail.chain.len()) {
            let index = trail.chain.len();
            let id = self.publish(slots, trail, Kind::Page, page, trail.pages[index]);
            trail.pages[index] = self.tree.get(id).slot;
            self.extend(trail, id);
        }
    }

    /// Lets others resume after `keys`, which are committed, by copying the last part of a page and any state.
    pub fn snapshot(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) {
        if is_private(keys) {
            return;
        }
        let rest = &keys[trail.chain.len() * PAGE_TOKENS..];
        let page = trail.pages.get(trail.chain.len()).copied().filter(|_| !rest.is_empty());
        for (kind, slot) in [(Kind::Page, page), (Kind::State, trail.state)] {
            // With no room for a copy, others only have more to compute.
            if let Some(Ok(copy)) = slot.map(|slot| self.new_slot(slots, kind, |slots| slots.duplicate(slot))) {
                let id = self.publish(slots, trail, kind, rest, copy);
                if trail.terms.storing == Storing::Always && kind == Kind::State {
                    self.send_down(slots, id, true);
                }
            }
        }
        self.trim(slots, 0);
    }

    /// Ends the trail after `keys`, and writes to disk what its terms ask for.
    pub fn close(&mut self, slots: &mut dyn Slots, mut trail: Trail, keys: &[Key]) -> Hold {
        self.keep_state(slots, &mut trail);
        self.commit(slots, &mut trail, keys);
        let rest = &keys[trail.chain.len() * PAGE_TOKENS..];
        let mut own = trail.pages.split_off(trail.chain.len()).into_iter();
        let page = if rest.is_empty() { None } else { own.next() };
        own.for_each(|slot| self.free_slot(slots, Kind::Page, slot));
        let mut ends = Vec::new();
        for (kind, slot) in [(Kind::Page, page), (Kind::State, trail.state)] {
            match slot {
                Some(slot) if keys.is_empty() => self.free_slot(slots, kind, slot),
                Some(slot) => {
                    ends.push(self.publish(slots, &trail, kind, rest, slot));
                    self.tree.hold(ends[ends.len() - 1]);
                }
                None => {}
            }
        }
        self.store(slots, &trail, &ends);
        ends.extend(trail.chain.last());
        Hold(ends)
    }

    fn store(&mut self, slots: &mut dyn Slots, trail: &Trail, ends: &[NodeId]) {
        let nodes: Vec<NodeId> = match trail.terms.storing {
            Storing::Never => return,
            Storing::Reused | Storing::Evicted => {
                trail.chain.iter().take(trail.shared_len / PAGE_TOKENS).copied().collect()
            }
            Storing::Always => [&trail.chain, ends].concat(),
        };
        for (index, id) in nodes.into_iter().enumerate() {
            let node = self.tree.get_mut(id);
            if node.private {
                break;
            }
            node.storable |= index < trail.chain.len();
            self.send_down(slots, id, true);
        }
    }

    /// Gives `slot` to the tree as a child of the trail's chain. If a node covers it already, that one serves.
    fn publish(&mut self, slots: &mut dyn Slots, trail: &Trail, kind: Kind, keys: &[Key], slot: Slot) -> NodeId {
        let parent = self.tip(trail);
        let covering = match kind {
            Kind::Page => {
                self.tree.closest_page(parent, keys).filter(|page| page.len == keys.len()).map(|page| page.node)
            }
            Kind::State => self.tree.child(parent, kind, keys),
        };
        let id = match covering {
            Some(id) => {
                self.free_slot(slots, kind, slot);
                id
            }
            None => self.insert(
                slots,
                trail,
                Label { kind, parent, keys: keys.into(), owner: trail.terms.owner, hint: None },
                slot,
            ),
        };
        self.touch(trail, id, trail.chain.len() * PAGE_TOKENS, keys.len());
        id
    }

    /// Adds a child to the trail's chain, in place of any unheld page that is only a beginning of it.
    pub(super) fn insert(&mut self, slots: &mut dyn Slots, trail: &Trail, label: Label, slot: Slot) -> NodeId {
        if label.kind == Kind::Page
            && let Some(shorter) = self.tree.shorter_page(label.parent, &label.keys)
            && self.tree.is_evictable(shorter)
        {
            let node = self.tree.remove(shorter);
            self.free_slot(slots, Kind::Page, node.slot);
        }
        let (id, parent) = (label.id(), trail.chain.last().copied());
        let private = is_private(&label.keys) || parent.is_some_and(|parent| self.tree.get(parent).private);
        let usage = self.policy.inserted(trail.visit, id, &label);
        self.tree.insert(Node { id, label, parent, slot, holds: 0, usage, private, storable: false, stored: false })
    }

    /// Records that the trail uses `len` tokens of a node that starts at position `start`.
    pub(super) fn touch(&mut self, trail: &Trail, id: NodeId, start: usize, len: usize) {
        let node = self.tree.get(id);
        let usage = self.policy.reused(trail.visit, node.usage);
        // A state stands for everything before it, and takes the priority of the last token.
        let positions = if node.label.kind == Kind::Page {
            start..start + len
        } else {
            (start + len).saturating_sub(1)..start + len
        };
        let hint = trail.terms.priorities.hint(positions, trail.terms.prompt_len, trail.opened_ms);
        // A page that holds more than this trail's tokens holds someone else's, which aren't ours to write.
        let storable = trail.terms.storing >= Storing::Evicted && !node.private && len == node.label.keys.len();
        if hint.is_some() && hint != node.label.hint {
            self.tree.set_hint(id, hint);
            self.tree.get_mut(id).stored = false;
        }
        self.tree.set_usage(id, usage);
        self.tree.get_mut(id).storable |= storable;
    }
}
