//! Finding the longest unbroken prefix of a prompt, to the token, in the tree and then in the tiers below it.

use super::core::Cache;
use super::label::{Id, Key, Label, common_len, is_private};
use super::policy::{Known, Visit};
use super::trail::{Hold, Storing, Terms, Trail};
use super::tree::{Closest, NodeId};
use crate::error::Result;
use crate::step::{Kind, PAGE_TOKENS, Slots};
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Match {
    /// How many tokens need no computing.
    pub len: usize,
    /// How many of those came from disk.
    pub from_disk: usize,
    /// How many tokens had pages. A recurrent model resumes before that, at a state.
    pub paged_len: usize,
}

/// A page that a prompt matches, wholly or in its first tokens.
struct MatchedPage {
    node: NodeId,
    len: usize,
    /// The positions in the prompt that only the disk had.
    from_disk: Range<usize>,
}

/// Where computing goes on from.
struct Resume {
    position: usize,
    /// A recurrent model has one, unless it must start from the beginning.
    state: Option<NodeId>,
}

/// A node that has just come from a lower tier.
struct BroughtUp {
    node: NodeId,
    from_disk: bool,
}

impl Cache {
    /// Starts a trail on as much of `keys` as is cached.
    pub fn open(&mut self, slots: &mut dyn Slots, keys: &[Key], terms: Terms) -> Result<(Trail, Match)> {
        let visit = self.visit(terms.root, keys);
        let mut trail = Trail::new(terms, visit, self.now_ms());
        let matched = self.match_pages(slots, &mut trail, keys);
        let paged_len = matched.iter().map(|page| page.len).sum();
        trail.shared_len = paged_len;
        match self.resume(slots, &mut trail, &matched, &keys[..paged_len]) {
            Ok(len) => Ok((trail, Match { len, from_disk: disk_tokens(&matched, len), paged_len })),
            Err(cause) => {
                self.abandon(slots, trail, keys);
                Err(cause)
            }
        }
    }

    /// Tells the policy how much of the prompt it has seen before, evicted pages included.
    fn visit(&mut self, root: Id, keys: &[Key]) -> Visit {
        let mut known = Known::default();
        let mut id = root;
        for page in keys.chunks(PAGE_TOKENS) {
            let resident = self.tree.child(id, Kind::Page, page).map(|child| self.tree.get(child));
            id = resident.map_or_else(|| id.child(Kind::Page, page), |node| node.id);
            let Some(usage) = resident.map(|node| node.usage).or_else(|| self.policy.ghost(id)) else { break };
            known = Known { pages: known.pages + 1, last_usage: Some(usage) };
        }
        self.policy.visit(keys.len().div_ceil(PAGE_TOKENS), known)
    }

    /// Follows whole pages, adding them to the trail's chain, and then the beginning of one more.
    fn match_pages(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) -> Vec<MatchedPage> {
        let mut matched = Vec::new();
        for page_keys in keys.chunks(PAGE_TOKENS) {
            let Some(page) = self.match_next_page(slots, trail, page_keys) else { break };
            let MatchedPage { node, len, .. } = page;
            matched.push(page);
            // A page that goes another way wasn't asked for again, however much of it serves.
            if len == page_keys.len() || len == self.tree.get(node).label.keys.len() {
                self.touch(trail, node, len);
            }
            if len < PAGE_TOKENS {
                break;
            }
            trail.advance(&mut self.tree, node);
        }
        matched
    }

    /// The child of the trail's chain that starts most like `keys`, from whichever tier has it.
    fn match_next_page(&mut self, slots: &mut dyn Slots, trail: &Trail, keys: &[Key]) -> Option<MatchedPage> {
        let parent = trail.tip(&self.tree);
        let resident_len = self.tree.closest_page(parent, keys).map_or(0, |page| page.len);
        let may_be_below = resident_len < keys.len() && !is_private(&keys[..1]) && !self.lower.is_empty();
        let brought = if may_be_below { self.bring_up_page(slots, trail, keys, resident_len) } else { None };
        // Bringing a page up may have evicted the one that was closest.
        let Closest { node, len } = self.tree.closest_page(parent, keys)?;
        let start = trail.chain_end();
        let from_disk =
            if brought.is_some_and(|page| page.from_disk) { start + resident_len..start + len } else { 0..0 };
        Some(MatchedPage { node, len, from_disk })
    }

    /// Brings up the page that matches most, if it beats the `resident_len` tokens that the tree has.
    fn bring_up_page(
        &mut self,
        slots: &mut dyn Slots,
        trail: &Trail,
        keys: &[Key],
        resident_len: usize,
    ) -> Option<BroughtUp> {
        let parent = trail.tip(&self.tree);
        if let Some(exact) = self.bring_up(slots, trail, parent.child(Kind::Page, keys)) {
            return Some(exact);
        }
        let matched_len = |label: &Label| common_len(&label.keys, keys);
        let best = self.lower_children(parent, Kind::Page).into_iter().max_by_key(matched_len)?;
        if matched_len(&best) <= resident_len {
            return None;
        }
        self.bring_up(slots, trail, best.id())
    }

    fn lower_children(&mut self, parent: Id, kind: Kind) -> Vec<Label> {
        self.lower.iter_mut().flat_map(|tier| tier.children(parent)).filter(|label| label.kind == kind).collect()
    }

    /// Moves a child of the trail's chain into the tree, from the first tier that has it.
    fn bring_up(&mut self, slots: &mut dyn Slots, trail: &Trail, id: Id) -> Option<BroughtUp> {
        let parent = trail.tip(&self.tree);
        let (record, tier) = self.lower.iter_mut().find_map(|tier| Some((tier.take(parent, id)?, tier)))?;
        let from_disk = tier.is_lasting();
        let slot = self.import_slot(slots, record.label.kind, &record.bytes).ok()?;
        let inserted = self.insert(slots, trail, record.label, slot);
        let node = self.tree.get_mut(inserted);
        node.storable_in = record.storable_in;
        node.stored = from_disk;
        Some(BroughtUp { node: inserted, from_disk })
    }

    /// Gives the trail the slots to go on from the latest position within the matched `keys`, and returns it.
    fn resume(
        &mut self,
        slots: &mut dyn Slots,
        trail: &mut Trail,
        matched: &[MatchedPage],
        keys: &[Key],
    ) -> Result<usize> {
        // Everything that matched stays held while a state is looked for and copies are made.
        let mut sources = Hold::default();
        if let Some(last) = matched.last() {
            sources.add(&mut self.tree, last.node);
        }
        let resume = if self.is_recurrent() {
            self.latest_state(slots, trail, keys)
        } else {
            Resume { position: keys.len(), state: None }
        };
        if let Some(state) = resume.state {
            sources.add(&mut self.tree, state);
        }
        let given = self.give_slots(slots, trail, matched, &resume);
        self.release(slots, sources);
        given.map(|()| resume.position)
    }

    /// The trail shares its chain's slots, and gets copies of what it will write to: a part of a page, and a state.
    fn give_slots(
        &mut self,
        slots: &mut dyn Slots,
        trail: &mut Trail,
        matched: &[MatchedPage],
        resume: &Resume,
    ) -> Result<()> {
        trail.pages = trail.chain.iter().map(|&id| self.tree.get(id).slot).collect();
        if !resume.position.is_multiple_of(PAGE_TOKENS) {
            let page = self.tree.get(matched[resume.position / PAGE_TOKENS].node).slot;
            trail.pages.push(self.duplicate_slot(slots, Kind::Page, page)?);
        }
        if self.is_recurrent() {
            let state = match resume.state {
                Some(id) => self.duplicate_slot(slots, Kind::State, self.tree.get(id).slot)?,
                None => self.allocate_slot(slots, Kind::State)?,
            };
            trail.state = Some(state);
        }
        Ok(())
    }

    /// Closes a trail that couldn't be opened, and keeps nothing for it.
    fn abandon(&mut self, slots: &mut dyn Slots, trail: Trail, keys: &[Key]) {
        let whole_pages = &keys[..trail.chain_end()];
        let hold = self.close(slots, trail, whole_pages);
        self.release(slots, hold);
    }

    /// Finds the last state within `keys`, and cuts the trail's chain back to the pages before it.
    fn latest_state(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) -> Resume {
        loop {
            if let Some(resume) = self.state_after_chain(slots, trail, keys) {
                return resume;
            }
            if trail.chain.is_empty() {
                return Resume { position: 0, state: None };
            }
            trail.retreat(&mut self.tree);
        }
    }

    /// The last state within `keys` that is a child of the trail's chain, and so less than a page after it.
    fn state_after_chain(&mut self, slots: &mut dyn Slots, trail: &Trail, keys: &[Key]) -> Option<Resume> {
        let parent = trail.tip(&self.tree);
        let rest = &keys[trail.chain_end()..];
        let below = self.lower_children(parent, Kind::State);
        for len in (0..=rest.len().min(PAGE_TOKENS - 1)).rev() {
            let mut state = self.tree.child(parent, Kind::State, &rest[..len]);
            if state.is_none()
                && let Some(label) = below.iter().find(|label| *label.keys == rest[..len])
            {
                state = self.bring_up(slots, trail, label.id()).map(|brought| brought.node);
            }
            if let Some(id) = state {
                self.touch(trail, id, len);
                self.store_shared_state(slots, trail, id);
                return Some(Resume { position: trail.chain_end() + len, state });
            }
        }
        None
    }

    /// A state that is reused goes to disk with the part of a page that it needs.
    fn store_shared_state(&mut self, slots: &mut dyn Slots, trail: &Trail, state: NodeId) {
        let node = self.tree.get(state);
        if trail.terms.storing == Storing::Never || node.private {
            return;
        }
        let page = self.tree.child(node.label.parent, Kind::Page, &node.label.keys);
        for id in page.into_iter().chain([state]) {
            trail.vouch_for(self.tree.get_mut(id));
            self.store_node(slots, id);
        }
    }
}

/// How many of the first `len` tokens came from disk.
fn disk_tokens(matched: &[MatchedPage], len: usize) -> usize {
    matched.iter().map(|page| page.from_disk.end.min(len).saturating_sub(page.from_disk.start)).sum()
}
