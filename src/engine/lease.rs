//! Leases: how a caller on any thread keeps a finished job's K/V from being evicted.

use crate::cache::Hold;
use slab::Slab;
use std::sync::Arc;

/// Keeps a sequence's K/V in the top tier for as long as it, or a clone of it, lives.
#[derive(Clone)]
pub struct Lease {
    _ending: Arc<Ending>,
}

#[derive(Clone, Copy)]
pub struct LeaseId(usize);

/// Tells the engine, from any thread, that a lease has ended.
pub type OnEnd = Arc<dyn Fn(LeaseId) + Send + Sync>;

struct Ending {
    id: LeaseId,
    on_end: OnEnd,
}

impl Drop for Ending {
    fn drop(&mut self) {
        (self.on_end)(self.id);
    }
}

/// The holds behind all leases of one engine.
pub struct Leases {
    holds: Slab<Hold>,
    on_end: OnEnd,
}

impl Leases {
    pub fn new(on_end: OnEnd) -> Self {
        Self { holds: Slab::new(), on_end }
    }

    pub fn issue(&mut self, hold: Hold) -> Lease {
        let id = LeaseId(self.holds.insert(hold));
        Lease { _ending: Arc::new(Ending { id, on_end: self.on_end.clone() }) }
    }

    pub fn end(&mut self, id: LeaseId) -> Hold {
        self.holds.remove(id.0)
    }

    pub fn holds(&self) -> impl ExactSizeIterator<Item = &Hold> {
        self.holds.iter().map(|(_, hold)| hold)
    }
}
