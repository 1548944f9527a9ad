//! Buffers that begin on a boundary which suits the kernels.

use bytemuck::Pod;
use std::ops::{Deref, DerefMut};

/// No vector then straddles two cache lines.
const LINE_BYTES: usize = 64;
/// A large buffer begins on one of the system's pages. Attention reads K/V in pieces of about that size, and the
/// processor stops fetching ahead at each page's end.
const SYSTEM_PAGE_BYTES: usize = 4096;
const LARGE_BYTES: usize = 16 * SYSTEM_PAGE_BYTES;

/// A slice within a slightly longer vector. Asking the allocator for the alignment would have it write the zeros at
/// once, where this way the system supplies them as each page is first used.
#[derive(Debug, Default)]
pub struct Aligned<T> {
    items: Vec<T>,
    start: usize,
}

impl<T: Pod> Aligned<T> {
    pub fn zeroed(len: usize) -> Self {
        Self::within(bytemuck::zeroed_vec(len + Self::slack(len)), len)
    }

    /// Gives none if there is no memory.
    pub fn try_zeroed(len: usize) -> Option<Self> {
        let items = bytemuck::try_zeroed_vec(len.checked_add(Self::slack(len))?).ok()?;
        Some(Self::within(items, len))
    }

    pub fn copy_of(items: &[T]) -> Self {
        let mut copy = Self::zeroed(items.len());
        copy.copy_from_slice(items);
        copy
    }

    fn boundary_bytes(len: usize) -> usize {
        if len >= LARGE_BYTES / size_of::<T>() { SYSTEM_PAGE_BYTES } else { LINE_BYTES }
    }

    fn slack(len: usize) -> usize {
        Self::boundary_bytes(len) / size_of::<T>()
    }

    fn within(mut items: Vec<T>, len: usize) -> Self {
        let start = items.as_ptr().align_offset(Self::boundary_bytes(len));
        items.truncate(start + len);
        Self { items, start }
    }
}

impl<T: Pod> Clone for Aligned<T> {
    fn clone(&self) -> Self {
        Self::copy_of(self)
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.items[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_and_its_clone_begin_on_a_boundary() {
        for (len, boundary_bytes) in [(0, 64), (5, 64), (1000, 64), (100_000, 4096)] {
            let values: Vec<f32> = (0..len).map(|value| value as f32).collect();
            let buffer = Aligned::copy_of(&values);
            for buffer in [buffer.clone(), buffer] {
                assert_eq!(*buffer, values);
                assert_eq!(buffer.as_ptr().addr() % boundary_bytes, 0);
            }
        }
    }
}
