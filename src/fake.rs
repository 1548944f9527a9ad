//! A model with no weights, for testing the cache and the engine.
//!
//! A position's "K/V" is a hash of its token and the position before it, so it stands for the whole prefix, and any
//! wrong page shows in all later logits.

use crate::cache::{Epoch, Id, Priorities, Storing, Terms};
use crate::error::{Error, Result};
use crate::step::{Aligned, Bytes, Kind, PAGE_TOKENS, Runner, Slot, SlotSizes, Slots, Span, Token, row_count};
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
    /// The logits after this token are NaN.
    pub poison: Option<Token>,
    /// Its logits are the negatives of another's.
    pub is_contrary: bool,
    /// After this many steps, each fails once it has run its rows.
    pub sound_steps: Option<usize>,
}

pub fn sizes(recurrent: bool) -> SlotSizes {
    SlotSizes {
        page_layers: vec![PAGE_BYTES as usize / 2; 2],
        state_layers: if recurrent { vec![8] } else { Vec::new() },
    }
}

pub fn terms(storing: Storing, prompt_len: usize) -> Terms {
    Terms {
        root: Id([1; 32]),
        owner: 0,
        storing,
        epoch: Epoch::default(),
        priorities: Priorities::default(),
        prompt_len,
    }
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

    fn content_mut(&mut self, slot: Slot) -> &mut [u64] {
        self.slots.get_mut(&slot).expect("the slot is in use")
    }

    fn run_span(&mut self, span: &Span, out: &mut Vec<f32>) {
        let page_of = |position: usize| span.pages[position / PAGE_TOKENS];
        let mut hash = match span.start.checked_sub(1) {
            Some(before) => self.slots[&page_of(before)][before % PAGE_TOKENS],
            None => 0,
        };
        if let Some(state) = span.state {
            assert_eq!(self.slots[&state][0], hash, "a state is that of exactly the tokens before its span");
        }
        for (position, &token) in span.positions().zip(span.tokens) {
            hash = mix(hash, token);
            self.content_mut(page_of(position))[position % PAGE_TOKENS] = hash;
            if position + span.wanted >= span.positions().end {
                let sign = if self.is_contrary { -1.0 } else { 1.0 };
                let factor = if self.poison == Some(token) { f32::NAN } else { sign };
                out.extend(logits(hash).map(|logit| factor * logit));
            }
        }
        if let Some(state) = span.state {
            self.content_mut(state)[0] = hash;
        }
    }
}

impl Slots for Fake {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        self.insert(if kind == Kind::Page { vec![u64::MAX; PAGE_TOKENS] } else { vec![0] })
    }

    fn free(&mut self, slot: Slot) {
        self.slots.remove(&slot).expect("a slot is freed once");
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        self.insert(self.slots[&slot].clone())
    }

    fn export(&mut self, slot: Slot, _: usize) -> Result<Bytes> {
        Ok(Aligned::copy_of(bytemuck::cast_slice(&self.slots[&slot])).into())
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
        if let Some(hook) = &mut self.on_step {
            hook(row_count(spans));
        }
        out.clear();
        for span in spans {
            self.run_span(span, out);
        }
        if let Some(left) = &mut self.sound_steps {
            ensure!(*left > 0, error!(Model, "the step has failed"));
            *left -= 1;
        }
        if abandon() { Err(Error::interrupted()) } else { Ok(()) }
    }

    fn shifted_page(&mut self, _: &[Slot], _: usize, _: Range<usize>, _: usize) -> Result<Bytes> {
        unreachable!("shifts are tested on real decoders")
    }
}
