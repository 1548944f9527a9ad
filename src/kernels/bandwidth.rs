//! How fast memory can be read, which is the ceiling on decoding.

use super::InstructionSet;
use super::lanes::Lanes;
use super::pool::Pool;
use crate::platform::LargePages;
use std::time::Instant;

/// Several times any processor's cache.
const BYTES: usize = 512 << 20;
const PIECE_BYTES: usize = 2 << 20;
/// How far ahead to prefetch. The best distance differs between processors.
const PREFETCH_BYTES: [usize; 4] = [512, 1024, 2048, 4096];
const ROUNDS: usize = 4;

/// The best of several passes that only read, with the fastest instruction set, in bytes a second.
pub fn memory_bandwidth(pool: &mut Pool) -> f64 {
    let Ok(mut memory) = memmap2::MmapMut::map_anon(BYTES) else { return f64::NAN };
    memory.ask_for_large_pages();
    memory.fill(1);
    let set = InstructionSet::fastest();
    let mut best = 0.0;
    for _ in 0..ROUNDS {
        for prefetch_bytes in PREFETCH_BYTES {
            let started = Instant::now();
            pool.each(&mut memory, PIECE_BYTES, 1, |_, piece| {
                with_lanes!(set, |l| read(l.eight(), piece, prefetch_bytes))
            });
            best = f64::max(best, BYTES as f64 / started.elapsed().as_secs_f64());
        }
    }
    best
}

/// Reading part of a cache line fetches all of it.
#[inline(always)]
fn read<L: Lanes>(l: L, bytes: &[u8], prefetch_bytes: usize) {
    let mut all = l.load_bytes(|_| &[0; 32]);
    for line in bytes.as_chunks::<32>().0.iter().step_by(2) {
        l.prefetch(line.as_ptr().wrapping_add(prefetch_bytes));
        all = l.or(all, l.load_bytes(|_| line));
    }
    std::hint::black_box(all);
}
