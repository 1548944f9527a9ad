//! How fast memory can be read, which is the ceiling on decoding.

use super::InstructionSet;
use super::lanes::Lanes;
use super::pool::Pool;
use crate::platform::LargePages;
use std::time::Instant;

/// Several times any processor's cache.
const BYTES: usize = 512 << 20;
const PIECE_BYTES: usize = 2 << 20;

/// The best of several passes that only read, with the fastest instruction set, in bytes a second.
pub fn memory_bandwidth(pool: &mut Pool) -> f64 {
    let Ok(mut memory) = memmap2::MmapMut::map_anon(BYTES) else { return f64::NAN };
    memory.ask_for_large_pages();
    memory.fill(1);
    let set = InstructionSet::available()[0];
    let pass = |round: usize| {
        let started = Instant::now();
        pool.each(&mut memory, PIECE_BYTES, 1, |_, piece| with_lanes!(set, |l| read(l, piece, 512 << (round % 4))));
        BYTES as f64 / started.elapsed().as_secs_f64()
    };
    (0..16).map(pass).fold(0.0, f64::max)
}

/// Reading part of a cache line fetches all of it.
#[inline(always)]
fn read<L: Lanes>(l: L, bytes: &[u8], prefetch_bytes: usize) {
    let mut all = l.load_bytes(&[0; 32]);
    for line in bytes.as_chunks::<32>().0.iter().step_by(2) {
        l.prefetch(line.as_ptr().wrapping_add(prefetch_bytes));
        all = l.or(all, l.load_bytes(line));
    }
    std::hint::black_box(all);
}
