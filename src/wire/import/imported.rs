//! One conversation of a file, with what couldn't be kept of it.

use crate::Archive;
use std::collections::BTreeMap;

/// A conversation that has been read from a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// For [`Chats::restore`](crate::Chats::restore).
    pub archive: Archive,
    /// How many things of each kind were left out, by a noun such as `image`.
    pub skipped: BTreeMap<&'static str, usize>,
    pub(super) began_ms: Option<i64>,
}

#[derive(Default)]
pub struct Skipped(BTreeMap<&'static str, usize>);

impl Skipped {
    pub fn note(&mut self, kind: &'static str) {
        *self.0.entry(kind).or_default() += 1;
    }

    pub fn of(self, archive: Archive) -> Imported {
        Imported { archive, skipped: self.0, began_ms: None }
    }
}
