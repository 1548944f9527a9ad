//! How fast memory can be read, which is the ceiling on decoding.

use crate::kernels::pool::Pool;
use std::time::Instant;

/// Several times any processor's cache.
const BYTES: usize = 512 << 20;
const PIECE_BYTES: usize = 1 << 20;

/// The best of several passes, in bytes a second. Reading one byte of a cache line fetches all of it.
pub fn memory_bandwidth(threads: usize) -> f64 {
    let Ok(mut memory) = memmap2::MmapMut::map_anon(BYTES) else { return f64::NAN };
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    memory.fill(1);
    let mut pool = Pool::new(threads);
    let pass = |_| {
        let started = Instant::now();
        pool.each(&mut memory, PIECE_BYTES, 1, |_, piece| {
            _ = std::hint::black_box(piece.as_chunks::<64>().0.iter().fold(0, |sum, line| sum ^ line[0]))
        });
        BYTES as f64 / started.elapsed().as_secs_f64()
    };
    (0..8).map(pass).fold(0.0, f64::max)
}
