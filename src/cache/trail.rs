//! One sequence's way through the cache: the tree's pages that it stands on, then pages of its own.
//!
//! A page joins the tree once it is whole, or when the trail closes, and is never written to again.

use super::label::{Id, Key, Label, Owner, is_private};
use super::policy::Visit;
use super::tree::{Node, NodeId};
use super::{Cache, Priorities};
use crate::error::Result;
use crate::step::{Bytes, Kind, PAGE_TOKENS, Slot, Slots};

/// Which of a request's pages go to disk, where a runtime has a home. Each case includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Storing {
    /// None.
    Never,
    /// Those that another request had already computed.
    Reused,
    /// Any, once it is evicted from memory.
    Evicted,
    /// All, when the request ends.
    Always,
}

#[derive(Clone, Debug)]
pub struct Terms {
    pub root: Id,
    pub owner: Owner,
    pub storing: Storing,
    pub priorities: Priorities,
    /// Where the generated tokens begin.
    pub prompt_len: usize,
}

pub struct Trail {
    pub(super) terms: Terms,
    pub(super) visit: Visit,
    pub(super) opened_ms: u64,
    /// The whole pages in the tree. The last is held, which keeps the others.
    pub(super) chain: Vec<NodeId>,
    /// The chain's slots, then the trail's own.
    pub(super) pages: Vec<Slot>,
    pub(super) state: Option<Slot>,
    /// A copy of the state to go back to.
    pub(super) backup: Option<Slot>,
    /// How many tokens were found to be shared with an earlier request.
    pub(super) shared_len: usize,
}

/// Keeps a closed trail's pages and state in the top tier until it is released.
#[derive(Debug, Default)]
#[must_use]
pub struct Hold(pub(super) Vec<NodeId>);

impl Trail {
    pub fn pages(&self) -> &[Slot] {
        &self.pages
    }

    pub fn state(&self) -> Option<Slot> {
        self.state
    }
}

impl Cache {
    /// Gives the trail pages for `len` positions.
    pub fn reserve(&mut self, slots: &mut dyn Slots, trail: &mut Trail, len: usize) -> Result<()> {
        while trail.pages.len() * PAGE_TOKENS < len {
            trail.pages.push(self.new_slot(slots, Kind::Page, |slots| slots.allocate(Kind::Page))?);
        }
        Ok(())
    }

    /// Makes `bytes` the trail's own page `index`, and its last.
    pub fn replace_page(
        &mut self,
        slots: &mut dyn Slots,
        trail: &mut Trail,
        index: usize,
        bytes: &Bytes,
    ) -> Result<()> {
        assert!((trail.chain.len()..=trail.pages.len()).contains(&index));
        trail.pages.drain(index..).for_each(|slot| self.free_slot(slots, Kind::Page, slot));
        trail.pages.push(self.new_slot(slots, Kind::Page, |slots| slots.import(Kind::Page, bytes.clone()))?);
        Ok(())
    }

    /// Copies the state, if there is one, before rows that may have to be taken back.
    pub fn back_up(&mut self, slots: &mut dyn Slots, trail: &mut Trail) -> Result<()> {
        if let (Some(state), None) = (trail.state, trail.backup) {
            trail.backup = Some(self.new_slot(slots, Kind::State, |slots| slots.duplicate(state))?);
        }
        Ok(())
    }

    /// Keeps the state that a step has made, and frees any copy.
    pub fn keep_state(&mut self, slots: &mut dyn Slots, trail: &mut Trail) {
        if let Some(backup) = trail.backup.take() {
            self.free_slot(slots, Kind::State, backup);
        }
    }

    /// Goes back to the copy of the state. Without a copy, the trail then has no state.
    pub fn restore_state(&mut self, slots: &mut dyn Slots, trail: &mut Trail) {
        std::mem::swap(&mut trail.state, &mut trail.backup);
        self.keep_state(slots, trail);
    }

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

    pub fn release(&mut self, slots: &mut dyn Slots, hold: Hold) {
        for id in hold.0 {
            self.tree.release(id);
            self.drop_private(slots, id);
        }
        self.trim(slots, 0);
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

    pub(super) fn tip(&self, trail: &Trail) -> Id {
        trail.chain.last().map_or(trail.terms.root, |&id| self.tree.get(id).id)
    }

    /// Moves the trail's hold on to its next whole page.
    pub(super) fn extend(&mut self, trail: &mut Trail, id: NodeId) {
        self.tree.hold(id);
        trail.chain.last().into_iter().for_each(|&previous| self.tree.release(previous));
        trail.chain.push(id);
    }

    /// Gives `slot` to the tree as a child of the trail's chain. If a node covers it already, that one serves.
    fn publish(&mut self, slots: &mut dyn Slots, trail: &Trail, kind: Kind, keys: &[Key], slot: Slot) -> NodeId {
        let parent = self.tip(trail);
        let covering = match kind {
            Kind::Page => self.tree.closest_page(parent, keys).filter(|&(_, len)| len == keys.len()).map(|(id, _)| id),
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
            && let Some([Some(shorter), _]) =
                self.tree.children(label.parent).map(|children| children.neighbours(&label.keys))
            && label.keys.starts_with(&self.tree.get(shorter).label.keys)
            && self.tree.is_evictable(shorter)
        {
            let node = self.tree.remove(shorter);
            self.free_slot(slots, Kind::Page, node.slot);
        }
        let (id, parent) = (label.id(), trail.chain.last().copied());
        let private = is_private(&label.keys) || parent.is_some_and(|parent| self.tree.get(parent).private);
        let usage = self.policy.used(trail.visit, id, label.kind == Kind::Page && !label.is_whole_page(), None);
        self.tree.insert(Node { id, label, parent, slot, holds: 0, usage, private, storable: false, stored: false })
    }

    /// Records that the trail uses `len` tokens of a node that starts at position `start`.
    pub(super) fn touch(&mut self, trail: &Trail, id: NodeId, start: usize, len: usize) {
        let node = self.tree.get(id);
        let usage = self.policy.used(trail.visit, node.id, false, Some(node.usage));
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
