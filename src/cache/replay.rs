//! The real tree and policy over a trace of block ids, with no model.

use super::core::{Cache, DEFAULT_OFFLOAD_THRESHOLD, Parameters};
use super::epoch::Epoch;
use super::label::{Id, Key};
use super::ledger::{Account, Bounds};
use super::policy::Rule;
use super::priorities::Priorities;
use super::trail::{Storing, Terms};
use crate::error::Result;
use crate::step::{Bytes, Kind, PAGE_TOKENS, Slot, SlotSizes, Slots};
use std::sync::Arc;

/// A cache in which one block is one page.
pub struct Replay {
    cache: Cache,
    slots: Numbers,
    keys: Vec<Key>,
}

pub struct TraceRequest {
    /// Numbers below 2^31.
    pub blocks: Vec<Key>,
    pub ends_in_partial_block: bool,
}

impl Replay {
    pub fn new(capacity_blocks: u64, rule: Rule) -> Self {
        let parameters = Parameters {
            // A page takes one byte, so that the budget counts blocks.
            sizes: SlotSizes { page_layers: vec![1], state_layers: Vec::new() },
            offload_threshold: DEFAULT_OFFLOAD_THRESHOLD,
            rule,
            clock: Arc::new(|| 0),
        };
        let account = Account::alone(Bounds { budget_bytes: capacity_blocks, limit_bytes: u64::MAX });
        Self { cache: Cache::new(parameters, account, Vec::new()), slots: Numbers(0), keys: Vec::new() }
    }

    /// Runs a request, and says how many of its leading blocks were resident.
    pub fn request(&mut self, request: &TraceRequest) -> Result<usize> {
        let Self { cache, slots, keys } = self;
        keys.clear();
        keys.extend(request.blocks.iter().flat_map(|&block| [block; PAGE_TOKENS]));
        if request.ends_in_partial_block {
            keys.pop();
        }
        let terms = Terms {
            root: Id([0; 32]),
            owner: 0,
            storing: Storing::Never,
            epoch: Epoch::default(),
            priorities: Priorities::default(),
            prompt_len: keys.len(),
        };
        let (mut trail, found) = cache.open(slots, keys, terms)?;
        cache.reserve(slots, &mut trail, keys.len())?;
        let hold = cache.close(slots, trail, keys);
        cache.release(slots, hold);
        Ok(found.len.div_ceil(PAGE_TOKENS))
    }

    /// Leading resident blocks over all blocks asked for.
    pub fn hit_rate(mut self, requests: &[TraceRequest]) -> Result<f64> {
        let mut hits = 0;
        let mut blocks = 0;
        for request in requests {
            hits += self.request(request)?;
            blocks += request.blocks.len();
        }
        Ok(hits as f64 / blocks.max(1) as f64)
    }
}

/// Slots with no content.
struct Numbers(u32);

impl Slots for Numbers {
    fn allocate(&mut self, _: Kind) -> Result<Slot> {
        self.0 = self.0.wrapping_add(1);
        Ok(Slot(self.0))
    }

    fn free(&mut self, _: Slot) {}

    fn duplicate(&mut self, _: Slot) -> Result<Slot> {
        self.allocate(Kind::Page)
    }

    fn export(&mut self, _: Slot, _: usize) -> Result<Bytes> {
        Ok(Bytes::default())
    }

    fn import(&mut self, kind: Kind, _: Bytes) -> Result<Slot> {
        self.allocate(kind)
    }
}
