//! The engines of one driver. They take a step each in rotation, and give up idle K/V when another needs the memory.
//!
//! An engine that panics is dropped, which fails its jobs and no others.

use super::core::{Core, Neighbors};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

pub struct Rota {
    /// The driver's count of calls that wait for it.
    pub unseen: Arc<AtomicUsize>,
    cores: BTreeMap<EngineId, Core>,
    latest: Option<EngineId>,
}

/// Never used twice, since a lease may outlive its engine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EngineId(u64);

impl EngineId {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl Rota {
    pub fn new(unseen: Arc<AtomicUsize>) -> Self {
        Self { unseen, cores: BTreeMap::new(), latest: None }
    }

    pub fn add(&mut self, id: EngineId, core: Core) {
        self.cores.insert(id, core);
    }

    pub fn remove(&mut self, id: EngineId) -> Option<Core> {
        self.with(id, Core::end_all)?;
        self.cores.remove(&id)
    }

    pub fn is_idle(&self) -> bool {
        self.cores.values().all(Core::is_idle)
    }

    /// Gives nothing if the engine has stopped.
    pub fn with<T>(&mut self, id: EngineId, work: impl FnOnce(&mut Core) -> T) -> Option<T> {
        let core = self.cores.get_mut(&id)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| work(core)));
        if outcome.is_err() {
            self.cores.remove(&id);
        }
        outcome.ok()
    }

    /// One step of the next engine that has work. Background work waits until no engine has any other.
    pub fn step(&mut self) {
        let Some(id) = self.next_where(Core::has_foreground).or_else(|| self.next_where(|core| !core.is_idle())) else {
            return;
        };
        self.latest = Some(id);
        self.make_room_for(id);
        let neighbors = self.neighbors_of(id);
        let unseen = self.unseen.clone();
        self.with(id, |core| core.step(neighbors, &unseen));
    }

    /// One engine's growth lowers the others' budgets.
    pub fn fit_budgets(&mut self) {
        self.cores.retain(|_, core| catch_unwind(AssertUnwindSafe(|| core.fit_budget())).is_ok());
    }

    fn next_where(&self, picked: impl Fn(&Core) -> bool) -> Option<EngineId> {
        let mut ids = self.cores.iter().filter(|(_, core)| picked(core)).map(|(&id, _)| id);
        ids.clone().find(|&id| Some(id) > self.latest).or_else(|| ids.next())
    }

    /// The engines whose K/V lowers the limit of this one's.
    fn rivals_of(&self, id: EngineId) -> impl Iterator<Item = (EngineId, &Core)> {
        let core = &self.cores[&id];
        self.others(id).filter(move |(_, other)| is_squeezed_by(core, other))
    }

    fn others(&self, id: EngineId) -> impl Iterator<Item = (EngineId, &Core)> {
        self.cores.iter().map(|(&other, core)| (other, core)).filter(move |&(other, _)| other != id)
    }

    fn neighbors_of(&self, id: EngineId) -> Neighbors {
        let squeezed = self.others(id).filter(|(_, other)| is_squeezed_by(other, &self.cores[&id]));
        Neighbors {
            generating: self.others(id).any(|(_, core)| core.is_generating()),
            reading_prompt: self.others(id).any(|(_, core)| core.is_reading_prompt()),
            may_free_memory: self.rivals_of(id).any(|(_, core)| core.has_foreground_running()),
            starved_since: squeezed.flat_map(|(_, core)| core.lacking_memory()).map(|active| active.submitted).min(),
        }
    }

    fn make_room_for(&mut self, id: EngineId) {
        let rivals: Vec<EngineId> = self.rivals_of(id).map(|(rival, _)| rival).collect();
        for rival in rivals {
            let shortfall_bytes = self.cores[&id].shortfall_bytes();
            if shortfall_bytes == 0 {
                return;
            }
            self.with(rival, |core| core.give_up(shortfall_bytes));
        }
    }
}

/// Whether `core` would have a higher limit with less K/V in a memory that it shares with `other`.
fn is_squeezed_by(core: &Core, other: &Core) -> bool {
    let account = core.cache.account();
    account.limit_bytes() < account.lone_limit_bytes() && account.shares_with(other.cache.account())
}
