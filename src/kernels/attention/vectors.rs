//! The innermost steps of attention, on vectors that know nothing of pages.

use crate::kernels::lanes::{LANES, Lanes, at, exp, largest, sum};

#[inline(always)]
pub fn prefetch_all<L: Lanes>(l: L, bytes: &[u8]) {
    for line in bytes.chunks(64) {
        l.prefetch_for_later(line.as_ptr());
    }
}

/// Adds each of `Q` factors times each of `V` vectors of cells. The smaller set is the one that stays in registers.
///
/// # Safety
/// `cells` must point to `V` vectors' readable bytes.
#[inline(always)]
pub unsafe fn add_products<L: Lanes, const HAS_CODES: bool, const Q: usize, const V: usize>(
    l: L,
    factor: impl Fn(usize) -> f32,
    cells: *const u8,
    sums: &mut [[L::Floats; V]; Q],
) {
    // SAFETY: as the caller promises.
    let cells = unsafe { std::slice::from_raw_parts(cells, V * L::WIDTH * if HAS_CODES { 1 } else { 2 }) };
    if Q > V {
        let mut vectors = [l.splat(0.0); V];
        for (v, vector) in vectors.iter_mut().enumerate() {
            *vector = load_cells::<L, HAS_CODES>(l, cells, v * L::WIDTH);
        }
        for (q, sums) in sums.iter_mut().enumerate() {
            for (sum, vector) in sums.iter_mut().zip(vectors) {
                *sum = l.fma(l.splat(factor(q)), vector, *sum);
            }
        }
    } else {
        for v in 0..V {
            let vector = load_cells::<L, HAS_CODES>(l, cells, v * L::WIDTH);
            for (q, sums) in sums.iter_mut().enumerate() {
                sums[v] = l.fma(l.splat(factor(q)), vector, sums[v]);
            }
        }
    }
}

#[inline(always)]
fn load_cells<L: Lanes, const HAS_CODES: bool>(l: L, cells: &[u8], first: usize) -> L::Floats {
    if HAS_CODES {
        l.load_i8(|eight| at(cells, first + LANES * eight))
    } else {
        l.load_f16(|eight| at(cells, 2 * (first + LANES * eight)))
    }
}

/// Replaces scores with weights relative to the largest. Returns that score and the weights' sum.
#[inline(always)]
pub fn exponentiate<L: Lanes>(l: L, scores: &mut [f32]) -> (f32, f32) {
    let narrow = l.eight();
    let mut peaks = l.splat(f32::NEG_INFINITY);
    for scores in scores.chunks_exact(L::WIDTH) {
        peaks = l.max(peaks, l.load(scores));
    }
    let peak = largest(narrow, narrow.max(l.eight_of(peaks, 0), l.eight_of(peaks, L::EIGHTS - 1)));
    let mut total = narrow.splat(0.0);
    for scores in scores.chunks_exact_mut(L::WIDTH) {
        let weights = exp(l, l.add(l.load(scores), l.splat(-peak)));
        for eight in 0..L::EIGHTS {
            total = narrow.add(total, l.eight_of(weights, eight));
        }
        l.store(weights, scores);
    }
    (peak, sum(narrow, total))
}
