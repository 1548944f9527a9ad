//! The innermost part of a matrix product: one block of weights against some rows' blocks of inputs.

use super::format::{BLOCK, Format};
use super::lanes::{LANES, Lanes, ROUNDER, at, largest, load_padded};
use super::pack::{Unit, block_factors, from_planes};
use std::array::from_fn;

const PREFETCH_BYTES: usize = 1536;

/// One row's block of inputs: quantized, or for float weights eight values as they are.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Input {
    codes: [[i8; 4]; 8],
    scale: f32,
    /// Where the dot starts (for Q6_K, each half's). For formats with a minimum, the second is the bits of its factor.
    starts: [i32; 2],
}

/// Fills `inputs`, `[block][row]`, from rows of `width` values.
#[inline(always)]
pub fn prepare<L: Lanes>(l: L, format: Format, rows: &[f32], width: usize, inputs: &mut [Input]) {
    let count = rows.len() / width;
    for (index, row) in rows.chunks_exact(width).enumerate() {
        for (block, input) in inputs[index..].iter_mut().step_by(count).enumerate() {
            if format.is_float() {
                input.codes = bytemuck::cast(l.to_array(load_padded(l, &row[width.min(block * LANES)..])));
            } else {
                *input = quantize(l, Unit::of(format), &row[block * BLOCK..]);
            }
        }
    }
}

/// The scale bounds the sum of each pair as well as each value, which is what [`Lanes::dot`] asks of its inputs.
#[inline(always)]
fn quantize<L: Lanes>(l: L, unit: Unit, values: &[f32]) -> Input {
    let (mut vectors, mut peak) = ([l.splat(0.0); 4], l.splat(0.0));
    for (i, x) in vectors.iter_mut().enumerate() {
        *x = load_padded(l, &values[values.len().min(i * LANES)..]);
        peak = l.max(peak, l.max(l.abs(*x), l.abs(l.add(*x, l.swap_pairs(*x)))));
    }
    let peak = largest(l, peak);
    let inverse = l.splat(if peak > 1e-30 { 127.0 / peak } else { 0.0 });
    for x in &mut vectors {
        *x = l.mul(*x, inverse);
    }
    let (codes, scale) = (l.to_i8(vectors), peak / 127.0);
    let sum = |half: &[i8]| i32::from(half.iter().map(|&code| i16::from(code)).sum::<i16>());
    let (low, high) = (sum(&codes[..16]), sum(&codes[16..]));
    let start = |sum: i32| ROUNDER.to_bits() as i32 - unit.zero * sum;
    let starts = match unit {
        Unit { bits: 6, .. } => [start(low), start(high)],
        _ => [start(low + high), (-scale * (low + high) as f32).to_bits() as i32],
    };
    Input { codes: bytemuck::cast(codes), scale, starts }
}

/// A block of a panel, unpacked into registers.
pub trait Block<L: Lanes> {
    fn add_to<const R: usize>(&self, l: L, inputs: &[Input; R], sums: &mut [L::Floats; R]);
}

#[inline(always)]
fn prefetch_after<L: Lanes>(l: L, bytes: &[u8]) {
    for line in 0..bytes.len().div_ceil(64) {
        l.prefetch(bytes.as_ptr().wrapping_add(PREFETCH_BYTES + 64 * line));
    }
}

pub struct CodeBlock<L: Lanes, const BITS: usize> {
    codes: [L::Bytes; 8],
    factors: [L::Floats; 2],
    /// Each factor times `-ROUNDER`, which is exact, and takes `ROUNDER` back out of a dot as it is scaled.
    offsets: [L::Floats; 2],
    has_minimum: bool,
}

impl<L: Lanes, const BITS: usize> CodeBlock<L, BITS> {
    /// `header` is the whole unit that the block is in.
    #[inline(always)]
    pub fn read(l: L, unit: Unit, header: &[u8], block: &[u8]) -> Self {
        prefetch_after(l, if unit.blocks == 1 { header } else { block });
        let factors = block_factors(l, unit, header, block);
        let offsets = [l.mul(factors[0], l.splat(-ROUNDER)), l.mul(factors[1], l.splat(-ROUNDER))];
        Self { codes: from_planes(l, BITS, &block[unit.planes_at..]), factors, offsets, has_minimum: unit.zero == 0 }
    }

    /// Adds the part of the block that one factor covers: `N` vectors of codes.
    #[inline(always)]
    fn add_part<const R: usize, const N: usize>(
        &self,
        l: L,
        part: usize,
        inputs: &[Input; R],
        sums: &mut [L::Floats; R],
    ) {
        let codes = &self.codes[part * N..][..N];
        let dots = l.dot::<BITS, R>(
            codes,
            from_fn(|row| &inputs[row].codes[part * N..][..N]),
            from_fn(|row| &inputs[row].starts[part]),
        );
        for ((sum, dot), input) in sums.iter_mut().zip(dots).zip(inputs) {
            if self.has_minimum {
                *sum = l.fma(self.factors[1], l.splat(f32::from_bits(input.starts[1] as u32)), *sum);
            }
            *sum = l.fma(l.fma(dot, self.factors[part], self.offsets[part]), l.splat(input.scale), *sum);
        }
    }
}

impl<L: Lanes, const BITS: usize> Block<L> for CodeBlock<L, BITS> {
    #[inline(always)]
    fn add_to<const R: usize>(&self, l: L, inputs: &[Input; R], sums: &mut [L::Floats; R]) {
        if BITS == 6 {
            self.add_part::<R, 4>(l, 0, inputs, sums);
            self.add_part::<R, 4>(l, 1, inputs, sums);
        } else {
            self.add_part::<R, 8>(l, 0, inputs, sums);
        }
    }
}

/// Eight inputs are summed in order, and then added to the output.
pub struct FloatBlock<L: Lanes>([L::Floats; LANES]);

impl<L: Lanes> FloatBlock<L> {
    #[inline(always)]
    pub fn read(l: L, format: Format, block: &[u8]) -> Self {
        prefetch_after(l, block);
        let mut weights = [l.splat(0.0); LANES];
        for (i, weight) in weights.iter_mut().enumerate() {
            *weight = match format {
                Format::F16 => l.load_f16(at(block, 16 * i)),
                Format::BF16 => l.load_bf16(at(block, 16 * i)),
                _ => l.load(&bytemuck::cast(*at::<u8, 32>(block, 32 * i))),
            };
        }
        Self(weights)
    }
}

impl<L: Lanes> Block<L> for FloatBlock<L> {
    #[inline(always)]
    fn add_to<const R: usize>(&self, l: L, inputs: &[Input; R], sums: &mut [L::Floats; R]) {
        let mut parts = [l.splat(0.0); R];
        for (i, &weight) in self.0.iter().enumerate() {
            for (part, input) in parts.iter_mut().zip(inputs) {
                *part = l.fma(weight, l.splat(bytemuck::cast(input.codes[i])), *part);
            }
        }
        for (sum, part) in sums.iter_mut().zip(parts) {
            *sum = l.add(*sum, part);
        }
    }
}
