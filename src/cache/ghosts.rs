//! The usage of evicted nodes, so that the policy notices when one of them is asked for again.

use super::label::Id;
use super::usage::Usage;
use std::collections::{HashMap, VecDeque};

#[derive(Default)]
pub struct Ghosts {
    by_id: HashMap<ShortId, Ghost>,
    /// Oldest first. An arrival stays here when its ghost returns or is replaced.
    arrivals: VecDeque<Arrival>,
    last_number: u64,
}

/// A part of a node's hash. A clash only misleads the policy about one page.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ShortId(u64);

struct Ghost {
    usage: Usage,
    /// That of its arrival.
    number: u64,
}

struct Arrival {
    id: ShortId,
    number: u64,
}

impl Ghosts {
    pub fn get(&self, id: Id) -> Option<Usage> {
        self.by_id.get(&ShortId::of(id)).map(|ghost| ghost.usage)
    }

    pub fn take(&mut self, id: Id) -> Option<Usage> {
        self.by_id.remove(&ShortId::of(id)).map(|ghost| ghost.usage)
    }

    pub fn usages(&self) -> impl Iterator<Item = Usage> {
        self.by_id.values().map(|ghost| ghost.usage)
    }

    pub fn add(&mut self, id: Id, usage: Usage) {
        let id = ShortId::of(id);
        self.last_number += 1;
        self.by_id.insert(id, Ghost { usage, number: self.last_number });
        self.arrivals.push_back(Arrival { id, number: self.last_number });
    }

    /// Takes the oldest ghost, unless it is among the last `recent` to arrive.
    pub fn take_oldest(&mut self, recent: usize) -> Option<Usage> {
        while self.arrivals.len() > recent {
            let arrival = self.arrivals.pop_front()?;
            if self.by_id.get(&arrival.id).is_some_and(|ghost| ghost.number == arrival.number) {
                return self.by_id.remove(&arrival.id).map(|ghost| ghost.usage);
            }
        }
        None
    }
}

impl ShortId {
    fn of(id: Id) -> Self {
        Self(u64::from_le_bytes(*id.0.first_chunk().expect("a hash has eight bytes")))
    }
}
