//! Pages and states in a device's memory. Off the device they have the CPU back end's layout.

use crate::backend::{InstructionSet, Layout, Section};
use crate::error::Result;
use crate::step::{Aligned, Bytes, Kind, PAGE_TOKENS, Slot, Slots};
use candle_core::{DType, Device, Tensor};
use slab::Slab;
use std::sync::Arc;

/// A row of every arena that always holds zeros.
pub const ZERO_ROW: usize = 0;
const LEAST_GROWTH_PAGES: usize = 16;

pub struct Memory {
    device: Device,
    layout: Arc<Layout>,
    slots: Slab<Content>,
    /// One for each section, `[page and position][keys, then values]` in F16. Page 0 is never given out.
    arenas: Vec<Tensor>,
    capacity_pages: usize,
    free_pages: Vec<usize>,
}

#[derive(Clone)]
enum Content {
    /// The page's number in the arenas.
    Page(usize),
    /// Each recurrent layer's state, flat. These tensors are replaced, never changed.
    State(Vec<Tensor>),
}

impl Memory {
    pub fn new(device: Device, layout: Arc<Layout>) -> Self {
        Self { device, layout, slots: Slab::new(), arenas: Vec::new(), capacity_pages: 0, free_pages: Vec::new() }
    }

    pub fn arena(&self, section: Section) -> &Tensor {
        let index = self.layout.page_layers.partition_point(|layer| layer.section.offset < section.offset);
        &self.arenas[index]
    }

    /// Where a page starts in each arena.
    pub fn first_row(&self, page: Slot) -> usize {
        let Content::Page(number) = self.slots[page.index()] else { unreachable!("the slot holds a page") };
        number * PAGE_TOKENS
    }

    pub fn state_mut(&mut self, state: Slot) -> &mut [Tensor] {
        let Content::State(layers) = &mut self.slots[state.index()] else { unreachable!("the slot holds a state") };
        layers
    }

    fn insert(&mut self, content: Content) -> Slot {
        Slot::at(self.slots.insert(content))
    }

    fn new_page(&mut self) -> Result<Slot> {
        if self.free_pages.is_empty() {
            self.grow()?;
        }
        let number = self.free_pages.pop().expect("growing adds pages");
        Ok(self.insert(Content::Page(number)))
    }

    /// Grows one arena at a time, so that only one is ever held twice. A failure leaves every page in place.
    fn grow(&mut self) -> Result<()> {
        let capacity_pages = self.capacity_pages + (self.capacity_pages / 4).max(LEAST_GROWTH_PAGES);
        for (index, section) in self.layout.sections().enumerate() {
            let grown = Tensor::zeros((capacity_pages * PAGE_TOKENS, 2 * section.width()), DType::F16, &self.device)?;
            match self.arenas.get_mut(index) {
                Some(arena) => {
                    grown.slice_set(arena, 0, 0)?;
                    *arena = grown;
                }
                None => self.arenas.push(grown),
            }
        }
        let added = self.capacity_pages.max(1)..capacity_pages;
        self.free_pages.extend(added.rev());
        self.capacity_pages = capacity_pages;
        Ok(())
    }

    /// A new page, with the rows that `rows` gives for each section.
    fn new_page_with(&mut self, rows: impl Fn(&Self, Section) -> Result<Tensor>) -> Result<Slot> {
        let page = self.new_page()?;
        if let Err(error) = self.fill(page, rows) {
            self.free(page);
            return Err(error);
        }
        Ok(page)
    }

    fn fill(&self, page: Slot, rows: impl Fn(&Self, Section) -> Result<Tensor>) -> Result<()> {
        for section in self.layout.sections() {
            self.arena(section).slice_set(&rows(self, section)?, 0, self.first_row(page))?;
        }
        Ok(())
    }

    /// A copy of a page's rows that shares nothing with the arena.
    fn page_rows(&self, page: Slot, section: Section) -> Result<Tensor> {
        Ok(self.arena(section).narrow(0, self.first_row(page), PAGE_TOKENS)?.force_contiguous()?)
    }

    fn export_page(&self, page: Slot, used: usize) -> Result<Vec<u8>> {
        let set = InstructionSet::fastest();
        let mut bytes = vec![0; self.layout.page_bytes()];
        for section in self.layout.sections() {
            let rows = self.page_rows(page, section)?.to_dtype(DType::F32)?.to_vec2::<f32>()?;
            for (position, row) in rows.iter().take(used).enumerate() {
                let (keys, values) = row.split_at(section.width());
                section.write(set, &mut bytes, position, keys, values);
            }
        }
        Ok(bytes)
    }

    fn import_page(&mut self, bytes: &[u8]) -> Result<Slot> {
        self.new_page_with(|memory, section| {
            let row_len = 2 * section.width();
            let mut rows = vec![0.0; PAGE_TOKENS * row_len];
            for (position, row) in rows.chunks_exact_mut(row_len).enumerate() {
                let (keys, values) = row.split_at_mut(section.width());
                section.read(bytes, position, keys, values);
            }
            Ok(Tensor::from_vec(rows, (PAGE_TOKENS, row_len), &memory.device)?.to_dtype(DType::F16)?)
        })
    }

    fn import_state(&mut self, bytes: &[u8]) -> Result<Slot> {
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(bytes);
        let mut layers = Vec::new();
        for index in 0..self.layout.deltas.len() {
            layers.push(Tensor::new(&values[self.layout.state_range(index)], &self.device)?);
        }
        Ok(self.insert(Content::State(layers)))
    }
}

impl Slots for Memory {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        match kind {
            Kind::Page => self.new_page(),
            Kind::State => self.import_state(&vec![0; self.layout.sizes().bytes(kind) as usize]),
        }
    }

    fn free(&mut self, slot: Slot) {
        if let Content::Page(number) = self.slots.remove(slot.index()) {
            self.free_pages.push(number);
        }
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        match self.slots[slot.index()].clone() {
            Content::Page(_) => self.new_page_with(|memory, section| memory.page_rows(slot, section)),
            state => Ok(self.insert(state)),
        }
    }

    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes> {
        let bytes = match &self.slots[slot.index()] {
            Content::Page(_) => self.export_page(slot, used)?,
            Content::State(layers) => {
                let values = Tensor::cat(layers, 0)?.to_vec1::<f32>()?;
                bytemuck::cast_slice(&values).to_vec()
            }
        };
        Ok(Aligned::copy_of(&bytes).into())
    }

    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot> {
        match kind {
            Kind::Page => self.import_page(&bytes),
            Kind::State => self.import_state(&bytes),
        }
    }
}
