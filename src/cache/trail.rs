//! One sequence's way through the cache: the tree's pages that it stands on, then pages of its own.

use super::label::{Id, Owner};
use super::policy::Visit;
use super::tree::NodeId;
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

    pub fn release(&mut self, slots: &mut dyn Slots, hold: Hold) {
        for id in hold.0 {
            self.tree.release(id);
            self.drop_private(slots, id);
        }
        self.trim(slots, 0);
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
}
