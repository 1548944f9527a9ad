//! The innermost part of a matrix product: one block of weights against some rows' blocks of inputs.

use super::format::{BLOCK, Format};
use super::lanes::{Eight, LANES, Lanes, ROUNDER, largest, load_padded};
use super::unit::{Abreast, Factors, Unit, block_factors, word_of_block};
use std::array::from_fn;

/// Where a dot starts if no code but 0 means 0.
const PLAIN_START: i32 = ROUNDER.to_bits() as i32;

/// One row's block of inputs: quantized, or for float weights eight values as they are.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Input {
    codes: [[i8; 4]; 8],
    scale: f32,
    /// For each part of a block: where its dot starts, or the bits of what a format's minimum is multiplied by.
    terms: [i32; 2],
}

/// Fills `inputs`, `[block][row]`, from `rows`, starting at their block `first`.
#[inline(always)]
pub fn prepare<'a, L: Eight>(
    l: L,
    format: Format,
    rows: impl ExactSizeIterator<Item = &'a [f32]>,
    first: usize,
    inputs: &mut [Input],
) {
    let count = rows.len();
    let unit = (!format.is_float()).then(|| Unit::of(format));
    for (index, row) in rows.enumerate() {
        for (block, input) in (first..).zip(inputs[index..].iter_mut().step_by(count)) {
            let Some(unit) = unit else {
                input.codes = bytemuck::cast(l.to_array(load_padded(l, &row[row.len().min(block * LANES)..])));
                continue;
            };
            let values = &row[block * BLOCK..];
            *input = match values.first_chunk() {
                Some(whole) => quantize(l, unit, whole),
                None => quantize(l, unit, &from_fn(|i| values.get(i).copied().unwrap_or(0.0))),
            };
        }
    }
}

/// The scale bounds the sum of each pair as well as each value, which is what [`Lanes::dot`] asks of its inputs.
#[inline(always)]
fn quantize<L: Eight>(l: L, unit: Unit, values: &[f32; BLOCK]) -> Input {
    let (mut vectors, mut peak) = ([l.splat(0.0); 4], l.splat(0.0));
    for (i, x) in vectors.iter_mut().enumerate() {
        *x = l.load(&values[i * LANES..]);
        peak = l.max(peak, l.max(l.abs(*x), l.abs(l.add(*x, l.swap_pairs(*x)))));
    }
    let peak = largest(l, peak);
    let inverse = l.splat(if peak > 1e-30 { 127.0 / peak } else { 0.0 });
    for x in &mut vectors {
        *x = l.mul(*x, inverse);
    }
    let (codes, scale) = (l.to_i8(vectors), peak / 127.0);
    let [low, high] = l.half_sums(codes);
    let term = |sum: i32| match unit.has_minimum() {
        true => (-scale * sum as f32).to_bits() as i32,
        false => PLAIN_START - unit.zero * sum,
    };
    let terms = if unit.has_halves() { [term(low), term(high)] } else { [term(low + high), 0] };
    Input { codes: bytemuck::cast(codes), scale, terms }
}

/// A block of the panels of `V` vectors, unpacked into registers.
pub trait Block<L: Lanes, const V: usize> {
    fn add_to<const R: usize>(&self, l: L, inputs: &[Input; R], sums: &mut [[L::Floats; V]; R]);
}

pub struct CodeBlock<L: Lanes, const BITS: usize, const HALVES: bool, const V: usize> {
    codes: [[L::Bytes; V]; 8],
    factors: [Factors<L::Floats>; V],
    /// Each scale times `-ROUNDER`, which is exact, and takes `ROUNDER` back out of a dot as it is scaled.
    offsets: [[L::Floats; 2]; V],
    has_minimum: bool,
}

impl<L: Lanes, const BITS: usize, const HALVES: bool, const V: usize> CodeBlock<L, BITS, HALVES, V> {
    /// Block `index` of each vector's unit.
    #[inline(always)]
    pub fn read(l: L, unit: Unit, units: [Abreast; V], index: usize) -> Self {
        let mut read = Self {
            codes: [[l.load_bytes(|_| &[0; 32]); V]; 8],
            factors: [Factors { scales: [l.splat(0.0); 2], minimums: [l.splat(0.0); 2] }; V],
            offsets: [[l.splat(0.0); 2]; V],
            has_minimum: unit.has_minimum(),
        };
        for (vector, header) in units.into_iter().enumerate() {
            let block = header.part(unit.block_at(index), unit.block_bytes());
            let factors = block_factors(l, unit, header, block);
            read.factors[vector] = factors;
            let [first, second] = factors.scales;
            read.offsets[vector] = [l.mul(first, l.splat(-ROUNDER)), l.mul(second, l.splat(-ROUNDER))];
            for (word, codes) in read.codes.iter_mut().enumerate() {
                codes[vector] = word_of_block(l, unit, block, word);
            }
        }
        read
    }

    /// Adds the part of the block that one scale covers: `N` groups of codes.
    #[inline(always)]
    fn add_part<const R: usize, const N: usize>(
        &self,
        l: L,
        part: usize,
        inputs: &[Input; R],
        sums: &mut [[L::Floats; V]; R],
    ) {
        let codes = &self.codes[part * N..][..N];
        let dots = l.dot::<BITS, R, V>(
            codes,
            from_fn(|row| &inputs[row].codes[part * N..][..N]),
            from_fn(|row| if self.has_minimum { &PLAIN_START } else { &inputs[row].terms[part] }),
        );
        for ((sums, dots), input) in sums.iter_mut().zip(dots).zip(inputs) {
            for (vector, sum) in sums.iter_mut().enumerate() {
                let Factors { scales, minimums } = &self.factors[vector];
                if self.has_minimum {
                    *sum = l.fma(minimums[part], l.splat(f32::from_bits(input.terms[part] as u32)), *sum);
                }
                let scaled = l.fma(dots[vector], scales[part], self.offsets[vector][part]);
                *sum = l.fma(scaled, l.splat(input.scale), *sum);
            }
        }
    }
}

impl<L: Lanes, const BITS: usize, const HALVES: bool, const V: usize> Block<L, V> for CodeBlock<L, BITS, HALVES, V> {
    #[inline(always)]
    fn add_to<const R: usize>(&self, l: L, inputs: &[Input; R], sums: &mut [[L::Floats; V]; R]) {
        if HALVES {
            self.add_part::<R, 4>(l, 0, inputs, sums);
            self.add_part::<R, 4>(l, 1, inputs, sums);
        } else {
            self.add_part::<R, 8>(l, 0, inputs, sums);
        }
    }
}

/// Eight inputs are summed in order, and then added to the output.
pub struct FloatBlock<L: Lanes, const V: usize>([[L::Floats; V]; LANES]);

impl<L: Lanes, const V: usize> FloatBlock<L, V> {
    #[inline(always)]
    pub fn read(l: L, format: Format, blocks: [Abreast; V]) -> Self {
        let mut weights = [[l.splat(0.0); V]; LANES];
        for (i, weights) in weights.iter_mut().enumerate() {
            for (weight, block) in weights.iter_mut().zip(blocks) {
                *weight = match format {
                    Format::F16 => l.load_f16(block.at(16 * i)),
                    Format::BF16 => l.load_bf16(block.at(16 * i)),
                    _ => l.load_f32(block.at(32 * i)),
                };
            }
        }
        Self(weights)
    }
}

impl<L: Lanes, const V: usize> Block<L, V> for FloatBlock<L, V> {
    #[inline(always)]
    fn add_to<const R: usize>(&self, l: L, inputs: &[Input; R], sums: &mut [[L::Floats; V]; R]) {
        let mut parts = [[l.splat(0.0); V]; R];
        for (i, weights) in self.0.iter().enumerate() {
            for (parts, input) in parts.iter_mut().zip(inputs) {
                for (part, &weight) in parts.iter_mut().zip(weights) {
                    *part = l.fma(weight, l.splat(bytemuck::cast(input.codes[i])), *part);
                }
            }
        }
        for (sum, &part) in sums.as_flattened_mut().iter_mut().zip(parts.as_flattened()) {
            *sum = l.add(*sum, part);
        }
    }
}
