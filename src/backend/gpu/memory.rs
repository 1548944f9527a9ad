//! Pages and states on a GPU. They have the CPU's layout, so they move between tiers as they are.

use super::device::Device;
use super::pool::{Pool, Shelf};
use crate::backend::{Layout, Section};
use crate::error::Result;
use crate::step::{Aligned, Bytes, Kind, PAGE_TOKENS, Slot, SlotSizes, Slots};
use std::ops::Range;
use std::sync::Arc;

/// A shelf must have room for this many whole contexts. If one for all of a layer's heads wouldn't, each takes fewer.
const LEAST_CONTEXTS: usize = 2;

pub struct Memory {
    layout: Arc<Layout>,
    sizes: SlotSizes,
    pages: Pool,
    states: Pool,
}

impl Memory {
    pub fn new(device: &Arc<Device>, layout: Arc<Layout>, context: usize) -> Result<Self> {
        let most_part_bytes = device.limits().buffer_bytes / (LEAST_CONTEXTS * context.div_ceil(PAGE_TOKENS));
        let page_parts = layout.sections().flat_map(|section| parts_of(section, most_part_bytes)).collect();
        let state_parts = (0..layout.deltas.len()).map(|index| state_bytes(&layout, index)).collect();
        Ok(Self {
            pages: Pool::new(device.clone(), page_parts)?,
            states: Pool::new(device.clone(), state_parts)?,
            sizes: layout.sizes(),
            layout,
        })
    }

    /// Each has some whole heads.
    pub fn page_shelves(&self, section: Section) -> &[Shelf] {
        self.pages.shelves(section.offset..section.offset + section.bytes())
    }

    pub fn state_shelf(&self, layer: usize) -> &Shelf {
        &self.states.shelves(state_bytes(&self.layout, layer))[0]
    }

    fn pool(&mut self, kind: Kind) -> &mut Pool {
        match kind {
            Kind::Page => &mut self.pages,
            Kind::State => &mut self.states,
        }
    }

    fn new_slot(&mut self, kind: Kind, fill: impl FnOnce(&Pool, usize) -> Result<()>) -> Result<Slot> {
        let pool = self.pool(kind);
        let place = pool.take()?;
        fill(pool, place).inspect_err(|_| pool.give_back(place))?;
        Ok(Slot::at(2 * place + usize::from(kind == Kind::State)))
    }
}

/// A slot's number in its pool.
pub fn place_of(slot: Slot) -> usize {
    slot.index() / 2
}

fn kind_of(slot: Slot) -> Kind {
    if slot.index().is_multiple_of(2) { Kind::Page } else { Kind::State }
}

impl Slots for Memory {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        match kind {
            Kind::Page => self.new_slot(kind, |_, _| Ok(())),
            Kind::State => self.new_slot(kind, Pool::clear),
        }
    }

    fn free(&mut self, slot: Slot) {
        self.pool(kind_of(slot)).give_back(place_of(slot));
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        self.new_slot(kind_of(slot), |pool, place| pool.copy(place_of(slot), place))
    }

    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes> {
        let kind = kind_of(slot);
        let mut bytes = Aligned::zeroed(self.sizes.bytes(kind) as usize);
        self.pool(kind).read(place_of(slot), &mut bytes)?;
        if kind == Kind::Page {
            self.layout.clear_from(&mut bytes, used);
        }
        Ok(bytes.into())
    }

    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot> {
        assert_eq!(bytes.len() as u64, self.sizes.bytes(kind));
        self.new_slot(kind, |pool, place| pool.write(place, &bytes))
    }
}

/// Cuts a layer's share of a page between its heads.
fn parts_of(section: Section, most_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let part_bytes = (most_bytes / section.head_bytes()).max(1) * section.head_bytes();
    let end = section.offset + section.bytes();
    (section.offset..end).step_by(part_bytes).map(move |start| start..end.min(start + part_bytes))
}

fn state_bytes(layout: &Layout, layer: usize) -> Range<usize> {
    let floats = layout.state_range(layer);
    floats.start * size_of::<f32>()..floats.end * size_of::<f32>()
}
