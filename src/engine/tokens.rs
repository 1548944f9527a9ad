//! A sequence's tokens, and which of them the cache may share.

use crate::cache::{Key, common_len, private_key};
use crate::step::Token;

/// Tokens, and the places from which their K/V is this sequence's alone.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    pub ids: Vec<Token>,
    /// Positions in order, each with the private key that the cache sees in place of its token.
    marks: Vec<(usize, Key)>,
}

impl Tokens {
    pub fn new(ids: Vec<Token>) -> Self {
        Self { ids, marks: Vec::new() }
    }

    /// Makes the K/V from `position` on private: nothing cached is found for it, and nobody else will find it.
    pub fn mark(&mut self, position: usize) {
        self.marks.retain(|&(at, _)| at < position);
        if position < self.ids.len() {
            self.marks.push((position, private_key()));
        }
    }

    pub fn is_marked(&self) -> bool {
        !self.marks.is_empty()
    }

    /// How many tokens come before the first mark.
    pub fn exact_len(&self) -> usize {
        self.marks.first().map_or(self.ids.len(), |&(at, _)| at)
    }

    /// Other tokens, with those of our marks that lie in the common beginning.
    pub fn continued_as(&self, ids: Vec<Token>) -> Self {
        let common = common_len(&self.ids, &ids);
        Self { ids, marks: self.marks.iter().copied().filter(|&(at, _)| at < common).collect() }
    }

    pub fn truncate(&mut self, len: usize) {
        self.ids.truncate(len);
        self.marks.retain(|&(at, _)| at < len);
    }

    pub fn keys(&self) -> Vec<Key> {
        let mut keys = self.ids.clone();
        for &(at, key) in &self.marks {
            keys[at] = key;
        }
        keys
    }
}
