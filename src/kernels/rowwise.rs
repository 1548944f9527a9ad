//! Kernels that work on one row at a time: norms, rotary positions and gates.

use super::InstructionSet;
use super::lanes::{LANES, Lanes, load_padded, sigmoid, store_partial, sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Silu,
    /// The tanh approximation.
    Gelu,
    Sigmoid,
    /// A steeper SiLU of a gate that is at most [`Self::CLAMP`]. What it gates is clamped too, and has 1 added.
    Clamped,
}

impl Activation {
    pub const CLAMP: f32 = 7.0;
    pub const CLAMPED_SLOPE: f32 = 1.702;
}

/// Divides each piece of `x` that is as long as `weight` by its root mean square, and multiplies it by `weight`.
pub fn rms_norm(set: InstructionSet, x: &[f32], weight: &[f32], epsilon: f32, out: &mut [f32]) {
    with_lanes!(set, |l| for (x, out) in x.chunks_exact(weight.len()).zip(out.chunks_exact_mut(weight.len())) {
        let inverse = 1.0 / (sum_of_squares(l, x) / x.len() as f32 + epsilon).sqrt();
        for ((out, x), weight) in out.iter_mut().zip(x).zip(weight) {
            *out = x * inverse * weight;
        }
    });
}

#[inline(always)]
pub(super) fn sum_of_squares<L: Lanes>(l: L, x: &[f32]) -> f32 {
    let l = l.eight();
    let mut total = l.splat(0.0);
    for x in x.chunks(LANES) {
        let x = load_padded(l, x);
        total = l.fma(x, x, total);
    }
    sum(l, total)
}

/// Replaces `gate` with `activation(gate) * x`.
pub fn gate(set: InstructionSet, activation: Activation, gate: &mut [f32], x: &[f32]) {
    with_lanes!(set, |l| for (gate, x) in gate.chunks_mut(l.width()).zip(x.chunks(l.width())) {
        let mut x = load_padded(l, x);
        if activation == Activation::Clamped {
            x = l.add(l.max(l.min(x, l.splat(Activation::CLAMP)), l.splat(-Activation::CLAMP)), l.splat(1.0));
        }
        store_partial(l, l.mul(activate(l, activation, load_padded(l, gate)), x), gate);
    });
}

#[inline(always)]
pub(super) fn activate<L: Lanes>(l: L, activation: Activation, x: L::Floats) -> L::Floats {
    match activation {
        Activation::Sigmoid => sigmoid(l, x),
        Activation::Silu => l.mul(x, sigmoid(l, x)),
        Activation::Clamped => {
            let x = l.min(x, l.splat(Activation::CLAMP));
            l.mul(x, sigmoid(l, l.mul(x, l.splat(Activation::CLAMPED_SLOPE))))
        }
        Activation::Gelu => {
            // (1 + tanh(y)) / 2 is sigmoid(2y), and this is 2 * sqrt(2 / pi).
            const SLOPE: f32 = std::f32::consts::FRAC_2_SQRT_PI * std::f32::consts::SQRT_2;
            l.mul(x, sigmoid(l, l.mul(x, l.fma(l.mul(x, x), l.splat(0.044_715 * SLOPE), l.splat(SLOPE)))))
        }
    }
}

/// Adds `factor * x` to `out`.
pub fn add_scaled(set: InstructionSet, factor: f32, x: &[f32], out: &mut [f32]) {
    with_lanes!(set, |l| for (out, x) in out.chunks_mut(l.width()).zip(x.chunks(l.width())) {
        store_partial(l, l.fma(load_padded(l, x), l.splat(factor), load_padded(l, out)), out);
    });
}

/// Replaces `x` with `cap * tanh(x / cap)`.
pub fn soft_cap(set: InstructionSet, cap: f32, x: &mut [f32]) {
    with_lanes!(set, |l| for x in x.chunks_mut(l.width()) {
        let half_tanh = l.add(sigmoid(l, l.mul(load_padded(l, x), l.splat(2.0 / cap))), l.splat(-0.5));
        store_partial(l, l.mul(half_tanh, l.splat(2.0 * cap)), x);
    });
}

/// Appends the rotation for `position`: the cosines, and then the sines, of its angle at each frequency.
pub fn push_rotation(frequencies: &[f32], position: f32, rotations: &mut Vec<f32>) {
    rotations.extend(frequencies.iter().map(|frequency| libm::cosf(position * frequency)));
    rotations.extend(frequencies.iter().map(|frequency| libm::sinf(position * frequency)));
}

/// Rotates the first `rotation.len()` dimensions of each head, pairing one half of them with the other.
pub fn rotate(row: &mut [f32], head_dim: usize, rotation: &[f32]) {
    let (cosines, sines) = rotation.split_at(rotation.len() / 2);
    for head in row.chunks_exact_mut(head_dim) {
        let (firsts, seconds) = head.split_at_mut(cosines.len());
        for ((a, b), (cos, sin)) in firsts.iter_mut().zip(seconds).zip(cosines.iter().zip(sines)) {
            (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
        }
    }
}
