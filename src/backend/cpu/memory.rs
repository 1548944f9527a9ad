//! Pages and states in ordinary memory. A page is shared with its copies and exports until someone writes to it.

use crate::backend::Layout;
use crate::error::{Error, Result, Setting};
use crate::step::{Aligned, Bytes, Kind, PAGE_TOKENS, Slot, SlotSizes, Slots};
use slab::Slab;
use std::sync::Arc;

pub struct Memory {
    slots: Slab<Content>,
    layout: Arc<Layout>,
    sizes: SlotSizes,
}

#[derive(Clone)]
enum Content {
    Page(Bytes),
    State(Arc<Vec<f32>>),
}

impl Memory {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self { slots: Slab::new(), sizes: layout.sizes(), layout }
    }

    #[inline]
    pub fn page(&self, slot: Slot) -> &[u8] {
        let Content::Page(bytes) = &self.slots[slot.index()] else { unreachable!("the slot holds a page") };
        bytes
    }

    pub fn page_mut(&mut self, slot: Slot) -> &mut [u8] {
        let Content::Page(bytes) = &mut self.slots[slot.index()] else { unreachable!("the slot holds a page") };
        &mut Arc::make_mut(bytes)[..]
    }

    pub fn state_mut(&mut self, slot: Slot) -> &mut [f32] {
        let Content::State(values) = &mut self.slots[slot.index()] else { unreachable!("the slot holds a state") };
        Arc::make_mut(values).as_mut_slice()
    }
}

impl Slots for Memory {
    fn allocate(&mut self, kind: Kind) -> Result<Slot> {
        let len = self.sizes.bytes(kind) as usize;
        let bytes = Aligned::try_zeroed(len).ok_or_else(out_of_memory)?;
        self.import(kind, bytes.into())
    }

    fn free(&mut self, slot: Slot) {
        self.slots.remove(slot.index());
    }

    fn duplicate(&mut self, slot: Slot) -> Result<Slot> {
        let content = self.slots[slot.index()].clone();
        Ok(Slot::at(self.slots.insert(content)))
    }

    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes> {
        Ok(match &self.slots[slot.index()] {
            Content::Page(bytes) if used == PAGE_TOKENS => Arc::clone(bytes),
            Content::Page(bytes) => {
                let mut page = Aligned::copy_of(bytes);
                self.layout.clear_from(&mut page, used);
                page.into()
            }
            Content::State(values) => Aligned::copy_of(bytemuck::cast_slice(values)).into(),
        })
    }

    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot> {
        assert_eq!(bytes.len() as u64, self.sizes.bytes(kind));
        let content = match kind {
            Kind::Page => Content::Page(bytes),
            Kind::State => Content::State(bytemuck::pod_collect_to_vec(&bytes).into()),
        };
        Ok(Slot::at(self.slots.insert(content)))
    }
}

fn out_of_memory() -> Error {
    let hint = phrase!["lower ", Setting::Context, ", ", Setting::Parallel, " or ", Setting::CacheBytes];
    error!(Memory, "out of memory for K/V").with_hint(hint)
}
