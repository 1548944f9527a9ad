//! Pages and states in a device's memory. Off the device they have the CPU back end's layout.

use super::Candle;
use crate::backend::{InstructionSet, Section};
use crate::error::Result;
use crate::step::{Bytes, Kind, PAGE_TOKENS, Slot, Slots};
use candle_core::{DType, Tensor};

#[derive(Clone)]
pub enum Content {
    /// The page's number in the arenas.
    Page(usize),
    /// Each recurrent layer's state, flat. These tensors are replaced, never changed.
    State(Vec<Tensor>),
}

/// One arena for each section, `[page and position][keys, then values]` in F16. Page 0 is all zeros.
#[derive(Default)]
pub struct Pages {
    arenas: Vec<Tensor>,
    capacity: usize,
    free: Vec<usize>,
}

impl Candle {
    pub(super) fn arena(&self, section: Section) -> &Tensor {
        &self.pages.arenas[self.layout.sections.partition_point(|(other, _)| other.offset < section.offset)]
    }

    pub(super) fn first_row(&self, page: Slot) -> usize {
        let Content::Page(number) = self.slots[page.index()] else { unreachable!("the slot holds a page") };
        number * PAGE_TOKENS
    }

    pub(super) fn state_mut(&mut self, state: Slot) -> &mut [Tensor] {
        let Content::State(layers) = &mut self.slots[state.index()] else { unreachable!("the slot holds a state") };
        layers
    }

    /// Grows one arena at a time, so that only one is ever held twice. A failure leaves every page in place.
    fn grow(&mut self) -> Result<()> {
        let capacity = self.pages.capacity + (self.pages.capacity / 4).max(16);
        for (index, (section, _)) in self.layout.sections.iter().enumerate() {
            let shape = (capacity * PAGE_TOKENS, 2 * section.width());
            let grown = Tensor::zeros(shape, DType::F16, &self.weights.target.device)?;
            match self.pages.arenas.get_mut(index) {
                Some(arena) => {
                    grown.slice_set(arena, 0, 0)?;
                    *arena = grown;
                }
                None => self.pages.arenas.push(grown),
            }
        }
        self.pages.free.extend((self.pages.capacity.max(1)..capacity).rev());
        self.pages.capacity = capacity;
        Ok(())
    }

    /// A new page with each section's rows.
    fn filled(&mut self, rows: impl Fn(&Self, Section) -> Result<Tensor>) -> Result<Slot> {
        let slot = self.allocate(Kind::Page)?;
        let fill = |&(section, _): &(Section, _)| {
            Ok(self.arena(section).slice_set(&rows(self, section)?, 0, self.first_row(slot))?)
        };
        let outcome: Result<()> = self.layout.sections.iter().try_for_each(fill);
        outcome.map(|()| slot).inspect_err(|_| self.free(slot))
    }

    /// A copy of a page's rows that shares nothing with the arena.
    fn page_rows(&self, page: Slot, section: Section) -> Result<Tensor> {
        Ok(self.arena(section).narrow(0, self.first_row(page), PAGE_TOKENS)?.force_contiguous()?)
    }
}

impl Slots for Candle {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        if kind == Kind::State {
            return self.import(kind, vec![0; self.layout.sizes().bytes(kind) as usize].into());
        }
        if self.pages.free.is_empty() {
            self.grow()?;
        }
        let number = self.pages.free.pop().expect("growing adds pages");
        Ok(Slot::at(self.slots.insert(Content::Page(number))))
    }

    fn free(&mut self, slot: Slot) {
        if let Content::Page(number) = self.slots.remove(slot.index()) {
            self.pages.free.push(number);
        }
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        match self.slots[slot.index()].clone() {
            Content::Page(_) => self.filled(|this, section| this.page_rows(slot, section)),
            state => Ok(Slot::at(self.slots.insert(state))),
        }
    }

    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes> {
        if let Content::State(layers) = &self.slots[slot.index()] {
            return Ok(bytemuck::cast_slice(&Tensor::cat(layers, 0)?.to_vec1::<f32>()?).to_vec().into());
        }
        let (set, mut page) = (InstructionSet::available()[0], vec![0; self.layout.page_bytes()]);
        for &(section, _) in &self.layout.sections {
            for (position, row) in
                self.page_rows(slot, section)?.to_dtype(DType::F32)?.to_vec2::<f32>()?.iter().take(used).enumerate()
            {
                let (keys, values) = row.split_at(row.len() / 2);
                section.write(set, &mut page, position, keys, values);
            }
        }
        Ok(page.into())
    }

    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot> {
        let (set, device) = (InstructionSet::available()[0], self.weights.target.device.clone());
        if kind == Kind::State {
            let values: Vec<f32> = bytemuck::pod_collect_to_vec(&bytes);
            let layers = (0..self.layout.deltas.len())
                .map(|index| Tensor::new(&values[self.layout.state_range(index)], &device));
            let state = Content::State(layers.collect::<Result<_, _>>()?);
            return Ok(Slot::at(self.slots.insert(state)));
        }
        self.filled(|_, section| {
            let width = section.width();
            let mut rows = vec![0.0; PAGE_TOKENS * 2 * width];
            for (position, row) in rows.chunks_exact_mut(2 * width).enumerate() {
                let (keys, values) = row.split_at_mut(width);
                section.read(set, &bytes, position, keys, values);
            }
            Ok(Tensor::from_vec(rows, (PAGE_TOKENS, 2 * width), &device)?.to_dtype(DType::F16)?)
        })
    }
}
