//! One sequence's way through the cache: the tree's pages that it stands on, then pages of its own.

use super::core::Cache;
use super::epoch::Epoch;
use super::label::{Id, Key, Owner};
use super::policy::Visit;
use super::priorities::Priorities;
use super::tree::{Node, NodeId, Tree};
use crate::error::Result;
use crate::step::{Bytes, Kind, PAGE_TOKENS, Slot, Slots};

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

/// Whose a trail's pages are, and how they are to be kept.
#[derive(Clone, Debug)]
pub struct Terms {
    pub root: Id,
    pub owner: Owner,
    pub storing: Storing,
    /// The epoch in which its text was read.
    pub epoch: Epoch,
    pub priorities: Priorities,
    /// Where the generated tokens begin.
    pub prompt_len: usize,
}

/// Which of a request's pages go to disk, where a runtime has a home. Each case includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Keeps a closed trail's pages and state in the top tier until it is released.
#[derive(Debug, Default)]
#[must_use]
pub struct Hold(pub(super) Vec<NodeId>);

impl Trail {
    pub(super) fn new(terms: Terms, visit: Visit, opened_ms: u64) -> Self {
        Self { terms, visit, opened_ms, chain: Vec::new(), pages: Vec::new(), state: None, backup: None, shared_len: 0 }
    }

    pub fn pages(&self) -> &[Slot] {
        &self.pages
    }

    pub fn state(&self) -> Option<Slot> {
        self.state
    }

    /// The position after the chain's last token.
    pub(super) fn chain_end(&self) -> usize {
        self.chain.len() * PAGE_TOKENS
    }

    /// The identity of the chain's last page, or else of the root.
    pub(super) fn tip(&self, tree: &Tree) -> Id {
        self.chain.last().map_or(self.terms.root, |&id| tree.get(id).id)
    }

    /// Moves the trail's hold on to its next whole page.
    pub(super) fn advance(&mut self, tree: &mut Tree, id: NodeId) {
        tree.hold(id);
        if let Some(&previous) = self.chain.last() {
            tree.release(previous);
        }
        self.chain.push(id);
    }

    /// Takes the last page off the chain, and moves the hold back to the one before it.
    pub(super) fn retreat(&mut self, tree: &mut Tree) {
        let last = self.chain.pop().expect("the chain has a page");
        if let Some(&previous) = self.chain.last() {
            tree.hold(previous);
        }
        tree.release(last);
    }

    /// Lets a node of the trail's own tokens be written. Its file will be the trail's owner's, whoever computed it, so
    /// that it goes when that owner forgets the text.
    pub(super) fn vouch_for(&self, node: &mut Node) {
        node.storable_in = Some(self.terms.epoch);
        node.label.owner = self.terms.owner;
    }

    /// What resuming after `rest`, the keys past the chain, needs besides the chain: their page, and any state.
    pub(super) fn end_slots(&self, rest: &[Key]) -> impl Iterator<Item = (Kind, Slot)> + use<> {
        let page = if rest.is_empty() { None } else { self.pages.get(self.chain.len()) };
        let page = page.map(|&slot| (Kind::Page, slot));
        let state = self.state.map(|slot| (Kind::State, slot));
        page.into_iter().chain(state)
    }
}

impl Hold {
    pub(super) fn add(&mut self, tree: &mut Tree, id: NodeId) {
        tree.hold(id);
        self.0.push(id);
    }
}

impl Cache {
    /// Gives the trail pages for `len` positions.
    pub fn reserve(&mut self, slots: &mut dyn Slots, trail: &mut Trail, len: usize) -> Result<()> {
        while trail.pages.len() * PAGE_TOKENS < len {
            trail.pages.push(self.allocate_slot(slots, Kind::Page)?);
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
        self.truncate_pages(slots, trail, index);
        trail.pages.push(self.import_slot(slots, Kind::Page, bytes)?);
        Ok(())
    }

    /// Frees the trail's pages after the first `count`, which include all of the chain's.
    pub(super) fn truncate_pages(&mut self, slots: &mut dyn Slots, trail: &mut Trail, count: usize) {
        for &slot in trail.pages.iter().skip(count) {
            self.free_slot(slots, Kind::Page, slot);
        }
        trail.pages.truncate(count);
    }

    /// Copies the state, if there is one, before rows that may have to be taken back.
    pub fn back_up(&mut self, slots: &mut dyn Slots, trail: &mut Trail) -> Result<()> {
        if let Some(state) = trail.state
            && trail.backup.is_none()
        {
            trail.backup = Some(self.duplicate_slot(slots, Kind::State, state)?);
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
        if let Some(state) = trail.state {
            self.free_slot(slots, Kind::State, state);
        }
        trail.state = trail.backup.take();
    }

    pub fn release(&mut self, slots: &mut dyn Slots, hold: Hold) {
        for id in hold.0 {
            self.tree.release(id);
            self.drop_private(slots, id);
        }
        self.trim(slots);
    }
}
