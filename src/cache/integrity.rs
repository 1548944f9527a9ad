//! A check of everything that the cache promises about its own bookkeeping.

use super::Cache;
use super::trail::{Hold, Trail};
use super::tree::NodeId;
use crate::step::Kind;
use std::collections::{BTreeMap, BTreeSet, HashSet};

impl Cache {
    /// Given all open trails and unreleased holds, says what is wrong, if anything is.
    pub fn check<'a>(
        &self,
        trails: impl Iterator<Item = &'a Trail>,
        holds: impl Iterator<Item = &'a Hold>,
    ) -> Result<(), String> {
        let require =
            |holds: bool, what: &str| if holds { Ok(()) } else { Err(format!("the cache is inconsistent: {what}")) };
        let (mut expected_holds, mut slots) = (BTreeMap::<NodeId, u32>::new(), Vec::new());
        holds.flat_map(|hold| &hold.0).for_each(|&id| *expected_holds.entry(id).or_default() += 1);
        for trail in trails {
            trail.chain.last().into_iter().for_each(|&id| *expected_holds.entry(id).or_default() += 1);
            let chain = trail.chain.iter().map(|&id| self.tree.get(id).slot);
            require(
                chain.eq(trail.pages.iter().copied().take(trail.chain.len())),
                "a trail's pages aren't its chain's",
            )?;
            slots.extend(trail.pages[trail.chain.len()..].iter().map(|&slot| (Kind::Page, slot)));
            slots.extend([trail.state, trail.backup].into_iter().flatten().map(|slot| (Kind::State, slot)));
        }

        let (mut queues, mut deadlines) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for (id, node) in self.tree.nodes() {
            slots.push((node.label.kind, node.slot));
            require(node.id == node.label.id(), "a node's hash isn't that of its parent and tokens")?;
            require(
                self.tree.child(node.label.parent, node.label.kind, &node.label.keys) == Some(id),
                "a node can't be found",
            )?;
            require(node.holds == expected_holds.get(&id).copied().unwrap_or(0), "a node's holds aren't its holders")?;
            if let Some(parent) = node.parent.map(|parent| self.tree.get(parent)) {
                require(
                    parent.id == node.label.parent && parent.label.is_whole_page(),
                    "a node hangs from the wrong parent",
                )?;
                require(node.private || !parent.private, "a shared node follows a private one")?;
            }
            if self.tree.is_evictable(id) {
                let (key, entry) = self.tree.queue_entry(id);
                queues.entry(key).or_default().insert(entry);
            }
            deadlines.extend(self.tree.deadline(id));
        }
        require(queues == self.tree.queues, "the queues aren't the unheld leaves")?;
        require(deadlines == self.tree.deadlines, "the deadlines aren't the nodes' own")?;
        require(
            slots.iter().map(|(_, slot)| slot).collect::<HashSet<_>>().len() == slots.len(),
            "a slot has two users",
        )?;
        let bytes: u64 = slots.iter().map(|&(kind, _)| self.sizes().bytes(kind)).sum();
        require(bytes == self.account().used_bytes(), "slots have leaked")?;
        require(bytes <= self.account().limit_bytes(), "the limit is passed")?;
        require(bytes <= self.account().budget_bytes() || queues.is_empty(), "unheld leaves stay past the budget")?;
        self.lower.iter().try_for_each(|tier| tier.check())
    }
}
