//! Which pages and states may derive from text that is being destroyed.

use super::label::{Id, Key, Label, NOBODY, Owner, common_len};
use crate::step::{Kind, PAGE_TOKENS};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

#[derive(Clone)]
pub struct Taint {
    pub owner: Owner,
    /// A request of nobody's may have been the first to compute the same tokens. Any other owner still has the text.
    pub tail: Tail,
    /// Pages of the text that remains, which can't derive from anything else. All others of the owner's may.
    pub innocent: HashSet<Id>,
}

/// Whatever follows one token of a sequence, that token included. It holds only hashes, so that it can be stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tail {
    first: Option<Beginning>,
    /// The sequence's whole pages from that token on.
    pages: HashSet<Id>,
}

/// A page's tokens up to and including the tail's first.
#[derive(Clone, Serialize, Deserialize)]
struct Beginning {
    len: usize,
    id: Id,
}

impl Taint {
    pub fn reaches(&self, label: &Label) -> bool {
        let is_suspect = label.owner == self.owner || (label.owner == NOBODY && self.tail.holds(label));
        is_suspect && !self.innocent.contains(&label.id())
    }
}

impl Tail {
    /// The part of `keys` from where they differ from `kept`.
    pub fn of(root: Id, keys: &[Key], kept: &[Key]) -> Self {
        let parted = common_len(keys, kept);
        let page_start = parted - parted % PAGE_TOKENS;
        let Some(beginning) = keys.get(page_start..=parted) else { return Self::default() };
        let parent = root.chain(&keys[..page_start]).last().unwrap_or(root);
        Self {
            first: Some(Beginning { len: beginning.len(), id: parent.child(Kind::Page, beginning) }),
            pages: parent.chain(&keys[page_start..]).collect(),
        }
    }

    fn holds(&self, label: &Label) -> bool {
        let begins_so = |first: &Beginning| {
            label.keys.get(..first.len).is_some_and(|keys| label.parent.child(Kind::Page, keys) == first.id)
        };
        self.pages.contains(&label.parent) || self.first.as_ref().is_some_and(begins_so)
    }
}
