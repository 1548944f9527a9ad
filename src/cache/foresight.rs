//! Telling, before a lookup, whether it would have to wait for the disk.

use super::core::Cache;
use super::errand::{Errand, Wanted};
use super::label::{Id, Key};
use crate::step::{Kind, PAGE_TOKENS};
use std::sync::Arc;

impl Cache {
    /// What a lookup of `keys` would read from disk, if that may be more than the part of one page.
    pub fn wanted_from_disk(&self, root: Id, keys: &[Key]) -> Option<Wanted> {
        let mut parents = vec![root];
        let mut has_pages_on_disk = false;
        for (index, page) in keys.chunks_exact(PAGE_TOKENS).enumerate() {
            let parent = parents[index];
            let resident = self.tree.child(parent, Kind::Page, page).map(|node| self.tree.get(node).id);
            let id = resident.unwrap_or_else(|| parent.child(Kind::Page, page));
            if resident.is_none() {
                let tier = self.lower.iter().find(|tier| tier.has(parent, id));
                if tier.is_none_or(|tier| tier.is_lasting()) {
                    has_pages_on_disk = tier.is_some();
                    break;
                }
            }
            parents.push(id);
        }
        let state_at = self.is_recurrent().then(|| self.latest_resident_state(&parents, keys));
        let may_lack_state = state_at.is_some_and(|at| at + PAGE_TOKENS <= (parents.len() - 1) * PAGE_TOKENS);
        let room_bytes = self.account().limit_bytes().saturating_sub(self.account().used_bytes());
        (has_pages_on_disk || may_lack_state).then(|| Wanted { keys: keys.into(), parents, state_at, room_bytes })
    }

    /// Starts reading it on another thread. Lookups find what is read for as long as the result lives.
    pub fn send_for(&mut self, wanted: Wanted) -> Option<Arc<Errand>> {
        self.lower.last_mut()?.send_for(wanted)
    }

    fn latest_resident_state(&self, parents: &[Id], keys: &[Key]) -> usize {
        let has_state = |&position: &usize| {
            let index = position / PAGE_TOKENS;
            self.tree.child(parents[index], Kind::State, &keys[index * PAGE_TOKENS..position]).is_some()
        };
        let last = keys.len().min(parents.len() * PAGE_TOKENS - 1);
        (0..=last).rev().find(has_state).unwrap_or(0)
    }
}
