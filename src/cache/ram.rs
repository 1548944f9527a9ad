//! Ordinary memory as a tier under a device's. Its victims go by priority, then by age.

use super::clock::Clock;
use super::label::{Id, Label};
use super::ledger::Account;
use super::record::Record;
use super::tier::{Tier, require};

use std::collections::{BTreeMap, HashMap};

/// Expiring reads every record, so each arrival pays for reading about this many.
const READS_PER_ARRIVAL: usize = 64;

pub struct Ram {
    account: Account,
    clock: Clock,
    arrivals: u64,
    /// The tree sends children down before their parents, so they leave first too.
    records: BTreeMap<Place, Record>,
    /// By parent, then by own identity.
    places: HashMap<Id, HashMap<Id, Place>>,
}

/// Sorts the next victim first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: u8,
    arrival: u64,
}

impl Ram {
    pub fn new(account: Account, clock: Clock) -> Self {
        Self { account, clock, arrivals: 0, records: BTreeMap::new(), places: HashMap::new() }
    }

    fn take_label(&mut self, label: &Label) -> Option<Record> {
        self.take(label.parent, label.id())
    }

    /// Moves records whose hints have run out to the default priority, at their old age.
    fn expire(&mut self) {
        let now_ms = (self.clock)();
        let is_stale = |place: &Place, record: &mut Record| place.priority != record.label.priority_at(now_ms);
        let stale: Vec<(Place, Record)> = self.records.extract_if(.., is_stale).collect();
        for (place, record) in stale {
            self.insert(Place { priority: record.label.priority_at(now_ms), ..place }, record);
        }
    }

    fn insert(&mut self, place: Place, record: Record) {
        self.places.entry(record.label.parent).or_default().insert(record.label.id(), place);
        self.records.insert(place, record);
    }

    fn shrink_to(&mut self, bytes: u64) -> Vec<Record> {
        let mut victims = Vec::new();
        while self.account.used_bytes() > bytes
            && let Some(victim) = self.records.values().next()
        {
            victims.extend(self.take(victim.label.parent, victim.label.id()));
        }
        victims
    }
}

impl Tier for Ram {
    fn put(&mut self, record: Record) -> Vec<Record> {
        self.take_label(&record.label);
        self.arrivals += 1;
        self.account.add(record.bytes.len() as u64);
        self.insert(Place { priority: record.label.priority(), arrival: self.arrivals }, record);
        let arrivals_per_expiry = self.records.len().div_ceil(READS_PER_ARRIVAL) as u64;
        if self.arrivals.is_multiple_of(arrivals_per_expiry) {
            self.expire();
        }
        self.shed()
    }

    fn shed(&mut self) -> Vec<Record> {
        self.shrink_to(self.account.budget_bytes())
    }

    fn give_up(&mut self, other: &Account, bytes: u64) -> Vec<Record> {
        if !self.account.shares_with(other) {
            return Vec::new();
        }
        self.shrink_to(self.account.used_bytes().saturating_sub(bytes))
    }

    fn take(&mut self, parent: Id, id: Id) -> Option<Record> {
        let siblings = self.places.get_mut(&parent)?;
        let place = siblings.remove(&id)?;
        let record = self.records.remove(&place)?;
        if siblings.is_empty() {
            self.places.remove(&parent);
        }
        self.account.subtract(record.bytes.len() as u64);
        Some(record)
    }

    fn has(&self, parent: Id, id: Id) -> bool {
        self.places.get(&parent).is_some_and(|children| children.contains_key(&id))
    }

    fn children(&mut self, parent: Id) -> Vec<Label> {
        let Some(children) = self.places.get(&parent) else { return Vec::new() };
        children.values().map(|place| self.records[place].label.clone()).collect()
    }

    fn refresh(&mut self, _: &Label) -> bool {
        false
    }

    fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool) {
        let labels = self.records.values().map(|record| &record.label);
        let picked: Vec<Label> = labels.filter(|label| doomed(label)).cloned().collect();
        for label in &picked {
            self.take_label(label);
        }
    }

    fn is_lasting(&self) -> bool {
        false
    }

    fn bytes(&self) -> u64 {
        self.account.used_bytes()
    }

    fn check(&self) -> Result<(), String> {
        let bytes: u64 = self.records.values().map(|record| record.bytes.len() as u64).sum();
        let placed: usize = self.places.values().map(HashMap::len).sum();
        let fault = "the RAM tier's counts are wrong";
        require(bytes == self.account.used_bytes(), fault)?;
        require(bytes <= self.account.budget_bytes(), fault)?;
        require(placed == self.records.len(), fault)
    }
}
