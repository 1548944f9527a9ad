//! A model with no weights, for testing the cache and the engine.
//!
//! A position's "K/V" is a hash of its token and the position before it, so it stands for the whole prefix, and any
//! wrong page shows in all later logits.

use crate::cache::{Id, Priorities, Storing, Terms};
use crate::error::{Error, Result};
use crate::step::{Bytes, Kind, PAGE_TOKENS, Runner, Slot, SlotSizes, Slots, Span, Token};
use std::collections::HashMap;
use std::ops::Range;

pub const PAGE_BYTES: u64 = 8 * PAGE_TOKENS as u64;
pub const VOCABULARY: usize = 4;

#[derive(Default)]
pub struct Fake {
    pub slots: HashMap<Slot, Vec<u64>>,
    pub next: u32,
    /// Called at the start of each step, with its count of rows.
    pub on_step: Option<Box<dyn FnMut(usize) + Send>>,
}

pub fn sizes(recurrent: bool) -> SlotSizes {
    SlotSizes {
        page_layers: vec![PAGE_BYTES as usize / 2; 2],
        state_layers: if recurrent { vec![8] } else { Vec::new() },
    }
}

pub fn terms(storing: Storing, prompt_len: usize) -> Terms {
    Terms { root: Id([1; 32]), owner: 0, storing, priorities: Priorities::default(), prompt_len }
}

pub fn mix(before: u64, token: Token) -> u64 {
    (before ^ u64::from(token) ^ 0x55).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

pub fn logits(hash: u64) -> [f32; VOCABULARY] {
    std::array::from_fn(|index| f32::from((hash >> (16 * index)) as u16) / 20_000.0)
}

impl Fake {
    fn insert(&mut self, content: Vec<u64>) -> Result<Slot> {
        self.next += 1;
        self.slots.insert(Slot(self.next), content);
        Ok(Slot(self.next))
    }
}

impl Slots for Fake {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        self.insert(if kind == Kind::Page { vec![u64::MAX; PAGE_TOKENS] } else { vec![0] })
    }

    fn free(&mut self, slot: Slot) {
        self.slots.remove(&slot).unwrap();
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        self.insert(self.slots[&slot].clone())
    }

    fn export(&mut self, slot: Slot, _: usize) -> Result<Bytes> {
        Ok(bytemuck::cast_slice(&self.slots[&slot]).to_vec().into())
    }

    fn import(&mut self, _: Kind, bytes: Bytes) -> Result<Slot> {
        self.insert(bytemuck::pod_collect_to_vec(&bytes))
    }
}

impl Runner for Fake {
    fn slots(&mut self) -> &mut dyn Slots {
        self
    }

    fn step(&mut self, spans: &[Span], abandon: &dyn Fn() -> bool, out: &mut Vec<f32>) -> Result<()> {
        self.on_step.iter_mut().for_each(|hook| hook(spans.iter().map(|span| span.tokens.len()).sum()));
        out.clear();
        for span in spans {
            let stored = |at: usize| self.slots[&span.pages[at / PAGE_TOKENS]][at % PAGE_TOKENS];
            let mut hash = span.start.checked_sub(1).map_or(0, stored);
            // A state must be that of exactly the tokens before the span.
            assert!(span.state.is_none_or(|state| self.slots[&state][0] == hash));
            for (at, &token) in span.positions().zip(span.tokens) {
                hash = mix(hash, token);
                self.slots.get_mut(&span.pages[at / PAGE_TOKENS]).unwrap()[at % PAGE_TOKENS] = hash;
                out.extend(logits(hash).into_iter().filter(|_| at + span.wanted >= span.positions().end));
            }
            span.state.into_iter().for_each(|state| self.slots.get_mut(&state).unwrap()[0] = hash);
        }
        if abandon() { Err(Error::interrupted()) } else { Ok(()) }
    }

    fn shifted_page(&mut self, _: &[Slot], _: usize, _: Range<usize>, _: usize) -> Result<Bytes> {
        unreachable!("shifts are tested on real decoders")
    }
}
