//! What the runtimes of a process share: their threads, their memory budget and their way to the disk.

use super::memory::{self, Memory, MemoryUse, Reservation};
use crate::backend::cpu::SharedPool;
use crate::cache::disk::Queues;
use crate::engine::Driver;
use crate::error::Result;
use crate::platform;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The threads and the memory that runtimes share, so that two models don't each take every core and all the memory.
///
/// [`Runtime::open`](crate::Runtime::open) uses [`Host::shared`], which suits most programs.
///
/// - Runtimes take a step each in rotation, on one pool of workers that is as large as the largest
///   [`threads`](crate::Options::threads). Those that must not wait for each other, as on two GPUs, need a host each.
/// - All weights and K/V count against one budget. Each runtime is sure of an equal share of the cache, and may use
///   whatever the others don't.
///
/// The threads end when the host's last clone and last runtime are dropped.
#[derive(Clone)]
pub struct Host(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub driver: Arc<Driver>,
    pub pool: SharedPool,
    pub memory: Arc<Memory>,
    pub disk: Arc<Queues>,
}

impl Host {
    /// The process's default host. It has the machine's memory, or the container's share of it.
    pub fn shared() -> Result<Self> {
        static SHARED: Mutex<Weak<Parts>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(parts) = shared.upgrade() {
            return Ok(Self(parts));
        }
        let host = Self::new(platform::memory_bytes())?;
        *shared = Arc::downgrade(&host.0);
        Ok(host)
    }

    /// A host of its own, with this much memory for weights and K/V together.
    pub fn new(total_bytes: u64) -> Result<Self> {
        let no_thread = |cause| error!(Memory, "can't start a thread ({cause})").with_hint("close other programs");
        Ok(Self(Arc::new(Parts {
            driver: Arc::new(Driver::start().map_err(no_thread)?),
            pool: SharedPool::new(),
            memory: Arc::new(Memory::new(total_bytes)),
            disk: Arc::new(Queues::start().map_err(no_thread)?),
        })))
    }

    /// What its runtimes have in RAM now.
    pub fn memory(&self) -> MemoryUse {
        self.0.memory.usage()
    }

    /// What the weights leave.
    pub(super) fn free_bytes(&self) -> u64 {
        let usage = self.memory();
        usage.total_bytes - usage.weight_bytes
    }

    /// Makes room for a model's weights, at the cost of K/V that nothing holds. `file` is the one that they are mapped
    /// from.
    pub(super) fn reserve(&self, weight_bytes: u64, file: Option<&Path>) -> Result<Arc<Reservation>> {
        let reservation = self.0.memory.reserve(weight_bytes, file)?;
        self.0.driver.fit_budgets()?;
        let after = self.memory();
        let others_bytes = after.weight_bytes.saturating_sub(weight_bytes) + after.kv_bytes;
        memory::check_room(weight_bytes, after.total_bytes.saturating_sub(others_bytes))?;
        Ok(reservation)
    }
}
