//! How the threads of an operation write to one slice.

use std::marker::PhantomData;
use std::ops::Range;

/// A slice that several threads write at once, each in its own places.
pub struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: the only access is `slice`, whose callers keep threads apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(items: &'a mut [T]) -> Self {
        Self { start: items.as_mut_ptr(), len: items.len(), borrow: PhantomData }
    }

    /// Where an item is, for a hint to the processor.
    #[inline(always)]
    pub fn address(&self, index: usize) -> *const u8 {
        self.start.wrapping_add(index).cast()
    }

    /// # Safety
    /// No other live slice from this value may overlap `range`.
    #[inline(always)]
    pub unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}
