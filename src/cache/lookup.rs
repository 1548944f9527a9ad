//! Finding the longest unbroken prefix of a prompt, to the token, in the tree and then in the tiers below it.

use super::Cache;
use super::label::{Id, Key, Label, common_len, is_private};
use super::policy::{Known, Visit};
use super::trail::{Hold, Storing, Terms, Trail};
use super::tree::{Closest, NodeId};
use crate::error::Result;
use crate::step::{Kind, PAGE_TOKENS, Slots};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Match {
    /// How many tokens need no computing.
    pub len: usize,
    /// How many of those came from disk.
    pub from_disk: usize,
    /// How many tokens had pages. A recurrent model resumes before that, at a state.
    pub paged_len: usize,
}

/// A page that a prompt matches, and the part of it that came from disk.
struct Step {
    node: NodeId,
    len: usize,
    from_disk: std::ops::Range<usize>,
}

impl Cache {
    /// Starts a trail on as much of `keys` as is cached.
    pub fn open(&mut self, slots: &mut dyn Slots, keys: &[Key], terms: Terms) -> Result<(Trail, Match)> {
        let visit = self.visit(terms.root, keys);
        let opened_ms = (self.parameters.clock)();
        let mut trail = Trail {
            terms,
            visit,
            opened_ms,
            chain: Vec::new(),
            pages: Vec::new(),
            state: None,
            backup: None,
            shared_len: 0,
        };

        let steps = self.walk(slots, &mut trail, keys);
        let paged_len = steps.iter().map(|step| step.len).sum();
        // Everything that matched stays held while a state is looked for and copies are made.
        let mut matched = Hold(steps.last().map(|step| step.node).into_iter().collect());
        matched.0.iter().for_each(|&id| self.tree.hold(id));
        let state = self.is_recurrent().then(|| self.latest_state(slots, &mut trail, &keys[..paged_len]));
        let len = state.map_or(paged_len, |state| state.map_or(0, |(_, len)| len));
        if let Some(Some((id, _))) = state {
            self.tree.hold(id);
            matched.0.push(id);
        }
        trail.shared_len = paged_len;
        trail.pages = trail.chain.iter().map(|&id| self.tree.get(id).slot).collect();

        let mut copy = || {
            if len % PAGE_TOKENS != 0 {
                let page = self.tree.get(steps[len / PAGE_TOKENS].node).slot;
                trail.pages.push(self.new_slot(slots, Kind::Page, |slots| slots.duplicate(page))?);
            }
            if let Some(state) = state {
                let from = state.map(|(id, _)| self.tree.get(id).slot);
                let make = |slots: &mut dyn Slots| match from {
                    Some(from) => slots.duplicate(from),
                    None => slots.allocate(Kind::State),
                };
                trail.state = Some(self.new_slot(slots, Kind::State, make)?);
            }
            Ok(())
        };
        let copied: Result<()> = copy();
        self.release(slots, matched);
        if let Err(cause) = copied {
            let whole = trail.chain.len() * PAGE_TOKENS;
            let hold = self.close(slots, trail, &keys[..whole]);
            self.release(slots, hold);
            return Err(cause);
        }
        let used =
            |(index, step): (usize, &Step)| step.from_disk.clone().filter(|at| index * PAGE_TOKENS + at < len).count();
        Ok((trail, Match { len, from_disk: steps.iter().enumerate().map(used).sum(), paged_len }))
    }

    /// Tells the policy how much of the prompt it has seen before, evicted pages included.
    fn visit(&mut self, root: Id, keys: &[Key]) -> Visit {
        let (mut parent, mut known, mut deepest) = (root, 0, None);
        for page in keys.chunks(PAGE_TOKENS) {
            let resident = self.tree.child(parent, Kind::Page, page).map(|id| self.tree.get(id));
            parent = resident.map_or_else(|| parent.child(Kind::Page, page), |node| node.id);
            let Some(usage) = resident.map(|node| node.usage).or_else(|| self.policy.ghost(parent)) else { break };
            (known, deepest) = (known + 1, Some(usage));
        }
        self.policy.visit(keys.len().div_ceil(PAGE_TOKENS), Known { pages: known, last_usage: deepest })
    }

    /// Follows whole pages, adding them to the trail's chain, and then the beginning of one more.
    fn walk(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) -> Vec<Step> {
        let mut steps = Vec::new();
        for page in keys.chunks(PAGE_TOKENS) {
            let resident = self.tree.closest_page(self.tip(trail), page).map_or(0, |page| page.len);
            let lasting = (resident < page.len() && !is_private(&page[..1]))
                .then(|| self.bring_up_page(slots, trail, page, resident));
            // Bringing a page up may have evicted the one that was closest.
            let Some(Closest { node, len }) = self.tree.closest_page(self.tip(trail), page) else { break };
            steps.push(Step { node, len, from_disk: if lasting == Some(true) { resident..len } else { 0..0 } });
            // A page that goes another way wasn't asked for again, however much of it serves.
            if len == page.len() || len == self.tree.get(node).label.keys.len() {
                self.touch(trail, node, trail.chain.len() * PAGE_TOKENS, len);
            }
            if len < PAGE_TOKENS {
                break;
            }
            self.extend(trail, node);
        }
        steps
    }

    /// Brings up the page that matches most, if it beats `resident` tokens. Says whether it came from disk.
    fn bring_up_page(&mut self, slots: &mut dyn Slots, trail: &Trail, keys: &[Key], resident: usize) -> bool {
        if self.lower.is_empty() {
            return false;
        }
        let parent = self.tip(trail);
        if let Some((_, lasting)) = self.bring_up(slots, trail, parent.child(Kind::Page, keys)) {
            return lasting;
        }
        let rated =
            self.lower_children(parent, Kind::Page).into_iter().map(|label| (common_len(&label.keys, keys), label));
        let best = rated.filter(|&(len, _)| len > resident).max_by_key(|&(len, _)| len);
        best.and_then(|(_, label)| self.bring_up(slots, trail, label.id())).is_some_and(|(_, lasting)| lasting)
    }

    fn lower_children(&mut self, parent: Id, kind: Kind) -> Vec<Label> {
        self.lower.iter_mut().flat_map(|tier| tier.children(parent)).filter(|label| label.kind == kind).collect()
    }

    /// Moves a child of the trail's chain into the tree, and says whether it came from a lasting tier.
    fn bring_up(&mut self, slots: &mut dyn Slots, trail: &Trail, id: Id) -> Option<(NodeId, bool)> {
        let parent = self.tip(trail);
        let (record, lasting) =
            self.lower.iter_mut().find_map(|tier| Some((tier.take(parent, id)?, tier.is_lasting())))?;
        let kind = record.label.kind;
        let slot = self.new_slot(slots, kind, |slots| slots.import(kind, record.bytes.clone())).ok()?;
        let id = self.insert(slots, trail, record.label, slot);
        let node = self.tree.get_mut(id);
        (node.storable, node.stored) = (record.storable, lasting);
        Some((id, lasting))
    }

    /// Finds the last state within `keys` and its position, and cuts the trail's chain back to the pages before it.
    fn latest_state(&mut self, slots: &mut dyn Slots, trail: &mut Trail, keys: &[Key]) -> Option<(NodeId, usize)> {
        loop {
            let (parent, start) = (self.tip(trail), trail.chain.len() * PAGE_TOKENS);
            let rest = &keys[start..keys.len().min(start + PAGE_TOKENS - 1)];
            let lower = self.lower_children(parent, Kind::State);
            for len in (0..=rest.len()).rev() {
                let found = self.tree.child(parent, Kind::State, &rest[..len]).or_else(|| {
                    let label = lower.iter().find(|label| *label.keys == rest[..len])?;
                    self.bring_up(slots, trail, label.id()).map(|(id, _)| id)
                });
                if let Some(id) = found {
                    self.touch(trail, id, start, len);
                    self.store_shared_state(slots, trail, id);
                    return Some((id, start + len));
                }
            }
            let last = trail.chain.pop()?;
            trail.chain.last().into_iter().for_each(|&previous| self.tree.hold(previous));
            self.tree.release(last);
        }
    }

    /// A state that is reused goes to disk with the part of a page that it needs.
    fn store_shared_state(&mut self, slots: &mut dyn Slots, trail: &Trail, state: NodeId) {
        if trail.terms.storing == Storing::Never || self.tree.get(state).private {
            return;
        }
        let label = &self.tree.get(state).label;
        for id in self.tree.child(label.parent, Kind::Page, &label.keys).into_iter().chain([state]) {
            self.tree.get_mut(id).storable = true;
            self.send_down(slots, id, true);
        }
    }
}
