//! Pages and states in ordinary memory. A page is shared with its copies and exports until someone writes to it.

use super::Cpu;
use crate::error::{Result, Setting};
use crate::step::{Bytes, Kind, PAGE_TOKENS, Slot, SlotSizes, Slots};
use slab::Slab;
use std::sync::Arc;

#[derive(Clone)]
enum Content {
    Page(Bytes),
    State(Arc<Vec<f32>>),
}

pub struct Memory {
    slots: Slab<Content>,
    sizes: SlotSizes,
}

impl Memory {
    pub fn new(sizes: SlotSizes) -> Self {
        Self { slots: Slab::new(), sizes }
    }

    #[inline]
    pub fn page(&self, slot: Slot) -> &[u8] {
        let Content::Page(bytes) = &self.slots[slot.index()] else { unreachable!("the slot holds a page") };
        bytes
    }

    pub fn page_mut(&mut self, slot: Slot) -> &mut [u8] {
        let Content::Page(bytes) = &mut self.slots[slot.index()] else { unreachable!("the slot holds a page") };
        Arc::make_mut(bytes).as_mut_slice()
    }

    pub fn state_mut(&mut self, slot: Slot) -> &mut [f32] {
        let Content::State(values) = &mut self.slots[slot.index()] else { unreachable!("the slot holds a state") };
        Arc::make_mut(values).as_mut_slice()
    }
}

impl Slots for Cpu {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        let len = self.memory.sizes.bytes(kind) as usize;
        let bytes = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
            error!(Memory, "out of memory for K/V").with_hint(phrase![
                "lower ",
                Setting::Context,
                ", ",
                Setting::Parallel,
                " or ",
                Setting::CacheBytes
            ])
        })?;
        self.import(kind, bytes.into())
    }

    fn free(&mut self, slot: Slot) {
        self.memory.slots.remove(slot.index());
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        let content = self.memory.slots[slot.index()].clone();
        Ok(Slot::at(self.memory.slots.insert(content)))
    }

    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes> {
        Ok(match &self.memory.slots[slot.index()] {
            Content::Page(bytes) if used == PAGE_TOKENS => Arc::clone(bytes),
            Content::Page(bytes) => {
                let mut page = bytes.to_vec();
                self.layout.sections.iter().for_each(|(section, _)| section.clear_from(&mut page, used));
                page.into()
            }
            Content::State(values) => bytemuck::cast_slice(values).to_vec().into(),
        })
    }

    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot> {
        assert_eq!(bytes.len() as u64, self.memory.sizes.bytes(kind));
        let content = match kind {
            Kind::Page => Content::Page(bytes),
            Kind::State => Content::State(bytemuck::pod_collect_to_vec(&bytes).into()),
        };
        Ok(Slot::at(self.memory.slots.insert(content)))
    }
}
