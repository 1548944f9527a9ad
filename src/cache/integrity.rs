//! A check of everything that the cache promises about its own bookkeeping.

use super::core::Cache;
use super::tier::require;
use super::trail::{Hold, Trail};
use super::tree::NodeId;
use crate::step::{Kind, Slot};
use std::collections::{BTreeMap, BTreeSet, HashSet};

impl Cache {
    /// Given all open trails and unreleased holds, says what is wrong, if anything is.
    pub fn check<'a>(
        &self,
        trails: impl Iterator<Item = &'a Trail>,
        holds: impl Iterator<Item = &'a Hold>,
    ) -> Result<(), String> {
        let trails: Vec<&Trail> = trails.collect();
        for trail in &trails {
            self.check_trail(trail)?;
        }
        let holders = count_holders(&trails, holds);
        for (id, _) in self.tree.nodes() {
            self.check_node(id, holders.get(&id).copied().unwrap_or(0))?;
        }
        self.check_queues()?;
        self.check_slots(&trails)?;
        for tier in &self.lower {
            tier.check()?;
        }
        Ok(())
    }

    fn check_trail(&self, trail: &Trail) -> Result<(), String> {
        let chain_slots: Vec<Slot> = trail.chain.iter().map(|&id| self.tree.get(id).slot).collect();
        require(trail.pages.starts_with(&chain_slots), "a trail's pages aren't its chain's")
    }

    fn check_node(&self, id: NodeId, holders: u32) -> Result<(), String> {
        let node = self.tree.get(id);
        let label = &node.label;
        require(node.id == label.id(), "a node's hash isn't that of its parent and tokens")?;
        require(self.tree.child(label.parent, label.kind, &label.keys) == Some(id), "a node can't be found")?;
        require(node.holds == holders, "a node's holds aren't its holders")?;
        if let Some(parent) = node.parent {
            let parent = self.tree.get(parent);
            require(parent.id == label.parent && parent.label.is_whole_page(), "a node hangs from the wrong parent")?;
            require(node.private || !parent.private, "a shared node follows a private one")?;
        }
        Ok(())
    }

    fn check_queues(&self) -> Result<(), String> {
        let mut queues = BTreeMap::<_, BTreeSet<_>>::new();
        let mut deadlines = BTreeSet::new();
        for (id, _) in self.tree.nodes() {
            if self.tree.is_evictable(id) {
                let (key, entry) = self.tree.queue_entry(id);
                queues.entry(key).or_default().insert(entry);
            }
            deadlines.extend(self.tree.deadline(id));
        }
        require(queues == self.tree.queues, "the queues aren't the unheld leaves")?;
        require(deadlines == self.tree.deadlines, "the deadlines aren't the nodes' own")
    }

    fn check_slots(&self, trails: &[&Trail]) -> Result<(), String> {
        let in_tree = self.tree.nodes().map(|(_, node)| (node.label.kind, node.slot));
        let on_loan = trails.iter().flat_map(|trail| own_slots(trail));
        let mut seen = HashSet::new();
        let mut bytes = 0;
        for (kind, slot) in in_tree.chain(on_loan) {
            let is_first_use = seen.insert(slot);
            require(is_first_use, "a slot has two users")?;
            bytes += self.sizes().bytes(kind);
        }
        let account = self.account();
        require(bytes == account.used_bytes(), "slots have leaked")?;
        require(bytes <= account.limit_bytes(), "the limit is passed")?;
        require(bytes <= account.budget_bytes() || self.tree.queues.is_empty(), "unheld leaves stay past the budget")
    }
}

fn count_holders<'a>(trails: &[&'a Trail], holds: impl Iterator<Item = &'a Hold>) -> BTreeMap<NodeId, u32> {
    let by_trails = trails.iter().filter_map(|trail| trail.chain.last());
    let by_holds = holds.flat_map(|hold| &hold.0);
    let mut holders = BTreeMap::new();
    for &id in by_trails.chain(by_holds) {
        *holders.entry(id).or_default() += 1;
    }
    holders
}

fn own_slots(trail: &Trail) -> impl Iterator<Item = (Kind, Slot)> {
    let pages = trail.pages[trail.chain.len()..].iter().map(|&slot| (Kind::Page, slot));
    let states = trail.state.into_iter().chain(trail.backup).map(|slot| (Kind::State, slot));
    pages.chain(states)
}
