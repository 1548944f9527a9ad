//! Runs an errand: reads the pages that continue a prompt, and the latest state among them.

use super::reader::Reader;
use crate::cache::errand::{Errand, Wanted};
use crate::cache::{Id, Key, Label, common_len};
use crate::step::{Kind, PAGE_TOKENS};
use std::sync::{Arc, Weak};

/// Dropping it ends the errand, whatever became of the reading.
pub struct Courier {
    pub reader: Arc<Reader>,
    pub errand: Weak<Errand>,
    pub wanted: Wanted,
}

impl Courier {
    pub fn run(mut self) {
        let keys = std::mem::take(&mut self.wanted.keys);
        self.bring_pages(&keys);
        if let Some(state_at) = self.wanted.state_at {
            self.bring_state(&keys, state_at);
        }
    }

    fn bring_pages(&mut self, keys: &[Key]) {
        for (index, page) in keys.chunks(PAGE_TOKENS).enumerate().skip(self.wanted.parents.len() - 1) {
            let parent = self.wanted.parents[index];
            let exact = parent.child(Kind::Page, page);
            if !self.bring(parent, exact) {
                let matched_len = |label: &Label| common_len(&label.keys, page);
                let like = self.children(parent, Kind::Page).filter(|label| matched_len(label) > 0);
                if let Some(closest) = like.max_by_key(matched_len) {
                    self.bring(parent, closest.id());
                }
                return;
            }
            if page.len() == PAGE_TOKENS {
                self.wanted.parents.push(exact);
            }
        }
    }

    fn bring_state(&mut self, keys: &[Key], state_at: usize) {
        for index in (state_at / PAGE_TOKENS..self.wanted.parents.len()).rev() {
            let parent = self.wanted.parents[index];
            let start = index * PAGE_TOKENS;
            let fits = |label: &Label| keys[start..].starts_with(&label.keys) && start + label.keys.len() > state_at;
            if let Some(latest) = self.children(parent, Kind::State).filter(fits).max_by_key(|label| label.keys.len()) {
                self.bring(parent, latest.id());
                return;
            }
        }
    }

    /// Says whether the record was there, and is still wanted.
    fn bring(&mut self, parent: Id, id: Id) -> bool {
        if self.wanted.room_bytes == 0 || self.errand.strong_count() == 0 {
            return false;
        }
        let Some((record, errand)) = self.reader.record(parent, id).zip(self.errand.upgrade()) else { return false };
        self.wanted.room_bytes = self.wanted.room_bytes.saturating_sub(record.bytes.len() as u64);
        errand.add(record);
        true
    }

    fn children(&self, parent: Id, kind: Kind) -> impl Iterator<Item = Label> + use<> {
        self.reader.children(parent).into_iter().filter(move |label| label.kind == kind)
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        if let Some(errand) = self.errand.upgrade() {
            errand.end();
        }
    }
}
