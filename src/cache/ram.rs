//! Ordinary memory as a tier under a device's. Its victims go by priority, then by age.

use super::clock::Clock;
use super::label::{Id, Label};
use super::ledger::Account;
use super::tier::{Record, Tier, require};
use crate::error::Result;
use std::collections::{BTreeMap, HashMap};

pub struct Ram {
    account: Account,
    clock: Clock,
    arrivals: u64,
    /// By priority and arrival. The tree sends children down before their parents, so they leave first too.
    records: BTreeMap<(u8, u64), Record>,
    /// By parent, then by own identity.
    places: HashMap<Id, HashMap<Id, (u8, u64)>>,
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
        let now = (self.clock)();
        let stale: Vec<_> =
            self.records.extract_if(.., |&(priority, _), record| priority != record.label.priority_at(now)).collect();
        stale
            .into_iter()
            .for_each(|((_, arrival), record)| self.place((record.label.priority_at(now), arrival), record));
    }

    fn place(&mut self, place: (u8, u64), record: Record) {
        self.places.entry(record.label.parent).or_default().insert(record.label.id(), place);
        self.records.insert(place, record);
    }
}

impl Tier for Ram {
    fn put(&mut self, record: Record) -> Vec<Record> {
        self.take_label(&record.label);
        self.arrivals += 1;
        self.account.add(record.bytes.len() as u64);
        self.place((record.label.priority(), self.arrivals), record);
        // Reading every record is paid for by as many arrivals.
        if self.arrivals.is_multiple_of(self.records.len().div_ceil(64) as u64) {
            self.expire();
        }
        self.shed()
    }

    fn shed(&mut self) -> Vec<Record> {
        let mut victims = Vec::new();
        while self.account.used_bytes() > self.account.budget_bytes()
            && let Some(label) = self.records.values().next().map(|record| record.label.clone())
        {
            victims.extend(self.take_label(&label));
        }
        victims
    }

    fn take(&mut self, parent: Id, id: Id) -> Option<Record> {
        let siblings = self.places.get_mut(&parent)?;
        let record = self.records.remove(&siblings.remove(&id)?)?;
        if siblings.is_empty() {
            self.places.remove(&parent);
        }
        self.account.subtract(record.bytes.len() as u64);
        Some(record)
    }

    fn children(&mut self, parent: Id) -> Vec<Label> {
        self.places
            .get(&parent)
            .into_iter()
            .flat_map(HashMap::values)
            .map(|place| self.records[place].label.clone())
            .collect()
    }

    fn refresh(&mut self, _: &Label) -> bool {
        false
    }

    fn remove(&mut self, doomed: &dyn Fn(&Label) -> bool) -> Result<()> {
        let labels: Vec<Label> =
            self.records.values().map(|record| &record.label).filter(|label| doomed(label)).cloned().collect();
        labels.iter().for_each(|label| drop(self.take_label(label)));
        Ok(())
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
