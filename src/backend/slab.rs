//! Slot numbers, reused once they are free.

use crate::step::Slot;
use std::ops::{Index, IndexMut};

pub struct Slab<T> {
    items: Vec<Option<T>>,
    free: Vec<Slot>,
}

impl<T> Slab<T> {
    pub fn new() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }

    pub fn insert(&mut self, item: T) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.items.push(None);
            Slot(self.items.len() as u32 - 1)
        });
        self.items[slot.0 as usize] = Some(item);
        slot
    }

    pub fn remove(&mut self, slot: Slot) -> T {
        self.free.push(slot);
        self.items[slot.0 as usize].take().expect("a slot is freed once")
    }
}

impl<T> Index<Slot> for Slab<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        self.items[slot.0 as usize].as_ref().expect("the slot is in use")
    }
}

impl<T> IndexMut<Slot> for Slab<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        self.items[slot.0 as usize].as_mut().expect("the slot is in use")
    }
}
