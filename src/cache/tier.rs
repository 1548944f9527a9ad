//! What lies below the tree: tiers that take its victims, and give them back when they are asked for again.

use super::errand::{Errand, Wanted};
use super::label::{Id, Label};
use super::ledger::Account;

use super::record::Record;
use std::sync::Arc;

/// Somewhere below the tree for victims to go.
pub trait Tier: Send {
    /// Takes a record, and returns those that must move further down to make room.
    fn put(&mut self, record: Record) -> Vec<Record>;
    /// Returns the records that must move further down, now that others have taken some of its memory.
    fn shed(&mut self) -> Vec<Record> {
        Vec::new()
    }
    /// Returns at least this much to move further down, if the tier is in the same memory as `other`.
    fn give_up(&mut self, _other: &Account, _bytes: u64) -> Vec<Record> {
        Vec::new()
    }
    /// Gives a record to the tier above. A lasting tier keeps it too.
    fn take(&mut self, parent: Id, id: Id) -> Option<Record>;
    fn has(&self, parent: Id, id: Id) -> bool;
    /// Starts reading on another thread, if the tier is slow enough for that.
    fn send_for(&mut self, _wanted: Wanted) -> Option<Arc<Errand>> {
        None
    }
    fn children(&mut self, parent: Id) -> Vec<Label>;
    /// Marks a record as just used, and says whether it is there.
    fn refresh(&mut self, label: &Label) -> bool;
    /// Destroys what it has in memory of the records that `doomed` picks. Files are for their folder to purge.
    fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool);
    /// Whether its records outlive the process.
    fn is_lasting(&self) -> bool;
    fn bytes(&self) -> u64;
    /// Says what is wrong with its bookkeeping, if anything is.
    fn check(&self) -> Result<(), String>;
}

/// Gives records to the first of `tiers`, its victims to the next, and so on.
pub fn pass_down<'a>(mut falling: Vec<Record>, tiers: impl IntoIterator<Item = &'a mut Box<dyn Tier>>) {
    for tier in tiers {
        falling.retain(|record| record.storable_in.is_some() || !tier.is_lasting());
        falling = falling.into_iter().flat_map(|record| tier.put(record)).collect();
    }
}

/// One condition of a check of bookkeeping, and the fault that its failing shows.
pub fn require(condition: bool, fault: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(format!("the cache is inconsistent: {fault}")) }
}
