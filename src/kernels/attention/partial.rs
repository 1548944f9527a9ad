//! What is known of one query after some chunks, and the one way in which a further chunk is merged into it.
//!
//! A partial is the weighted values, then the largest score, then the sum of weights.

use crate::kernels::lanes::{Lanes, exp_of};

/// Adds a chunk's largest score and total weight to `partial`, and gives the factors for the old and the new values.
#[inline(always)]
pub fn merge_totals<L: Lanes>(l: L, partial: &mut [f32], peak: f32, total: f32) -> Option<[f32; 2]> {
    if total == 0.0 {
        return None;
    }
    let [old_peak, old_total] = partial.last_chunk_mut().expect("a partial ends in its totals");
    let l = l.eight();
    let new_peak = old_peak.max(peak);
    let factors = [exp_of(l, *old_peak - new_peak), exp_of(l, peak - new_peak)];
    (*old_peak, *old_total) = (new_peak, *old_total * factors[0] + total * factors[1]);
    Some(factors)
}

#[inline(always)]
pub fn merge_values<L: Lanes>(l: L, old: &mut [f32], new: L::Floats, factors: [f32; 2]) {
    let kept = l.mul(l.load(old), l.splat(factors[0]));
    l.store(l.fma(new, l.splat(factors[1]), kept), old);
}
