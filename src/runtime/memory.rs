//! A host's one memory budget: the weights of all its models, and what they leave for K/V.

use crate::cache::{Bounds, Ledger};
use crate::error::{Result, Setting};
use bytesize::ByteSize;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// The most K/V that stays in RAM unheld, unless a runtime asks for more.
const LARGEST_DEFAULT_CACHE_BYTES: u64 = 4 << 30;

pub struct Memory {
    total_bytes: u64,
    /// Where K/V in RAM is counted.
    pub ram: Arc<Ledger>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    weight_bytes: u64,
    /// Weights that are mapped from a file take memory once, however many runtimes map it.
    mapped: HashMap<PathBuf, Weak<Reservation>>,
    /// Where K/V is counted on each device that has memory of its own.
    devices: HashMap<String, Arc<Ledger>>,
}

/// One model's weights, counted until this is dropped.
pub struct Reservation {
    memory: Arc<Memory>,
    bytes: u64,
}

/// What a [`Host`](crate::Host)'s runtimes have in RAM at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// What the host has for weights and K/V together.
    pub total_bytes: u64,
    /// The weights of all loaded models.
    pub weight_bytes: u64,
    /// The K/V of all runtimes, held or not.
    pub kv_bytes: u64,
}

impl Memory {
    pub fn new(total_bytes: u64) -> Self {
        let memory = Self { total_bytes, ram: Arc::default(), state: Mutex::default() };
        memory.set_bounds(&State::default());
        memory
    }

    pub fn usage(&self) -> MemoryUse {
        MemoryUse {
            total_bytes: self.total_bytes,
            weight_bytes: self.state().weight_bytes,
            kv_bytes: self.ram.used_bytes(),
        }
    }

    /// Counts weights against the budget, if they fit. `file` is the one that they are mapped from.
    pub fn reserve(self: &Arc<Self>, bytes: u64, file: Option<&Path>) -> Result<Arc<Reservation>> {
        let mut state = self.state();
        if let Some(earlier) = file.and_then(|file| state.mapped.get(file)?.upgrade()) {
            return Ok(earlier);
        }
        check_room(bytes, self.total_bytes - state.weight_bytes)?;
        state.weight_bytes += bytes;
        self.set_bounds(&state);
        let reservation = Arc::new(Reservation { memory: self.clone(), bytes });
        if let Some(file) = file {
            state.mapped.insert(file.into(), Arc::downgrade(&reservation));
        }
        Ok(reservation)
    }

    /// The ledger of a device, which has `free_bytes` now that a model is on it.
    pub fn device(&self, device: String, free_bytes: u64) -> Arc<Ledger> {
        let ledger = self.state().devices.entry(device).or_default().clone();
        let spare_bytes = free_bytes + ledger.used_bytes();
        ledger.set_bounds(Bounds { budget_bytes: spare_bytes / 2, limit_bytes: kv_limit_bytes(spare_bytes) });
        ledger
    }

    fn set_bounds(&self, state: &State) {
        let spare_bytes = self.total_bytes - state.weight_bytes;
        let budget_bytes = (spare_bytes / 4).min(LARGEST_DEFAULT_CACHE_BYTES);
        self.ram.set_bounds(Bounds { budget_bytes, limit_bytes: kv_limit_bytes(spare_bytes) });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.memory.state();
        state.weight_bytes -= self.bytes;
        state.mapped.retain(|_, reservation| reservation.strong_count() > 0);
        self.memory.set_bounds(&state);
    }
}

/// How much of `room_bytes` to set aside for weights that don't fit in it, and that are mapped from a file. The system
/// then keeps those that were read last. `token_bytes` are what one token reads.
pub fn part_in_memory(token_bytes: u64, room_bytes: u64) -> u64 {
    token_bytes.max(room_bytes / 4 * 3)
}

pub fn check_room(weight_bytes: u64, room_bytes: u64) -> Result<()> {
    ensure!(
        weight_bytes < room_bytes,
        error!(
            Memory,
            "the weights need {}, but there is only {} of memory",
            ByteSize(weight_bytes),
            ByteSize(room_bytes)
        )
        .with_hint(phrase!["choose a smaller model, or ", Setting::Quant, " q4_0"])
        .about(Setting::Model)
    );
    Ok(())
}

/// The rest is for activations and other programs.
fn kv_limit_bytes(spare_bytes: u64) -> u64 {
    spare_bytes / 4 * 3
}

/// The spare memory at which the limit on K/V is this.
pub fn room_for_kv(kv_bytes: u64) -> u64 {
    kv_bytes.div_ceil(3) * 4
}
