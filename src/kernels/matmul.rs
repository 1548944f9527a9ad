//! Products of rows with packed matrices.
//!
//! Each output walks its inputs in order: an exact integer dot for each block, then a fused multiply-add. A block of
//! weights is unpacked into registers once and met by every row of a tile, so one row and many take the same path.

use super::InstructionSet;
use super::format::{BLOCK, Format};
use super::lanes::{LANES, Lanes, at, largest, load_padded, store_partial};
use super::pack::{Packed, Unit, block_factors, from_planes};
use super::pool::{Disjoint, Pool};
use std::ops::Range;

/// Rows that meet a block of weights together. Their inputs stay in the second-level cache.
const TILE_ROWS: usize = 32;
const PREFETCH_BYTES: usize = 1024;
/// The least work, in multiply-adds, that is worth a hand-off.
const GRAIN: usize = 32 * 1024;

/// One row's block of inputs: quantized, or for float weights eight values as they are.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Input {
    codes: [[i8; 4]; 8],
    scale: f32,
    /// What the weights' zero point adds to the dot (for Q6_K, to each half's), or the bits of the factor that
    /// multiplies the weights' minimum.
    bias: [i32; 2],
}

/// Prepared inputs as `[tile][block][row]`, kept between calls.
#[derive(Default)]
pub struct Scratch(Vec<Input>);

/// Computes `out = rows * matrix^T` for each matrix. They share their format and their count of inputs.
pub fn multiply<const N: usize>(
    set: InstructionSet,
    pool: &mut Pool,
    scratch: &mut Scratch,
    rows: &[f32],
    matrices: [Packed; N],
    outs: [&mut [f32]; N],
) {
    let shape = matrices[0].shape;
    assert!(matrices.iter().all(|other| (other.shape.format, other.shape.inputs) == (shape.format, shape.inputs)));
    let count = rows.len() / shape.inputs;
    let blocks = shape.padded_inputs() / if shape.format.is_float() { LANES } else { BLOCK };
    if scratch.0.len() < count * blocks {
        scratch.0.resize(count * blocks, Input::default());
    }
    let inputs = &mut scratch.0[..count * blocks];
    pool.each(inputs, TILE_ROWS * blocks, 1, |tile, inputs| {
        let rows = &rows[tile * TILE_ROWS * shape.inputs..][..inputs.len() / blocks * shape.inputs];
        with_lanes!(set, |l| prepare(l, shape.format, rows, shape.inputs, inputs));
    });

    let panels: usize = matrices.iter().map(|matrix| matrix.shape.panels()).sum();
    let outs = outs.map(Disjoint::new);
    let grain = GRAIN.div_ceil(LANES * shape.inputs * count.clamp(1, TILE_ROWS));
    pool.run(count.div_ceil(TILE_ROWS) * panels, grain, |mut items| {
        while !items.is_empty() {
            let (tile, mut first, mut index) = (items.start / panels, items.start % panels, 0);
            while first >= matrices[index].shape.panels() {
                first -= matrices[index].shape.panels();
                index += 1;
            }
            let panels = first..matrices[index].shape.panels().min(first + items.len());
            items.start += panels.len();
            let rows = tile * TILE_ROWS..count.min((tile + 1) * TILE_ROWS);
            let inputs = &inputs[rows.start * blocks..rows.end * blocks];
            Tile { matrix: matrices[index], panels, rows, inputs, out: &outs[index] }.run(set);
        }
    });
}

#[inline(always)]
fn prepare<L: Lanes>(l: L, format: Format, rows: &[f32], width: usize, inputs: &mut [Input]) {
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
    let bias = match unit {
        Unit { zero: 0, .. } => [(-scale * (low + high) as f32).to_bits() as i32, 0],
        Unit { bits: 6, zero, .. } => [-zero * low, -zero * high],
        Unit { zero, .. } => [-zero * (low + high), 0],
    };
    Input { codes: bytemuck::cast(codes), scale, bias }
}

/// Some panels of a matrix, and the rows that they are applied to.
struct Tile<'a> {
    matrix: Packed<'a>,
    panels: Range<usize>,
    rows: Range<usize>,
    inputs: &'a [Input],
    out: &'a Disjoint<'a, f32>,
}

impl Tile<'_> {
    /// Compiles one copy for each format, and one more for a single row, whose sum then stays in a register.
    fn run(&self, set: InstructionSet) {
        macro_rules! by_format {
            ($($format:ident: $bits:literal),*) => {
                match (self.matrix.shape.format, self.rows.len()) {$(
                    (Format::$format, 1) => with_lanes!(set, |l| self.apply::<_, $bits, 1>(l, Format::$format)),
                    (Format::$format, _) => with_lanes!(set, |l| self.apply::<_, $bits, TILE_ROWS>(l, Format::$format)),
                )*}
            };
        }
        by_format!(F32: 32, F16: 16, BF16: 16, Q8_0: 8, Q4_0: 4, Q5_0: 5, Q4_K: 4, Q5_K: 5, Q6_K: 6);
    }

    #[inline(always)]
    fn apply<L: Lanes, const BITS: usize, const ROWS: usize>(&self, l: L, format: Format) {
        let outputs = self.matrix.shape.outputs;
        for panel in self.panels.clone() {
            let mut sums = [l.splat(0.0); ROWS];
            let sums = &mut sums[..if ROWS == 1 { 1 } else { self.rows.len() }];
            if format.is_float() {
                float_panel::<L, BITS>(l, format, self.matrix.panel(panel), self.inputs, sums);
            } else {
                quantized_panel::<L, BITS>(l, Unit::of(format), self.matrix.panel(panel), self.inputs, sums);
            }
            let columns = panel * LANES..outputs.min((panel + 1) * LANES);
            for (row, &sum) in self.rows.clone().zip(&*sums) {
                // SAFETY: the pool gives each pair of a tile and a panel to one thread.
                let out = unsafe { self.out.slice(row * outputs + columns.start..row * outputs + columns.end) };
                store_partial(l, sum, out);
            }
        }
    }
}

#[inline(always)]
fn prefetch_after<L: Lanes>(l: L, bytes: &[u8]) {
    for line in 0..bytes.len().div_ceil(64) {
        l.prefetch(bytes.as_ptr().wrapping_add(PREFETCH_BYTES + 64 * line));
    }
}

#[inline(always)]
fn quantized_panel<L: Lanes, const BITS: usize>(
    l: L,
    unit: Unit,
    panel: &[u8],
    inputs: &[Input],
    sums: &mut [L::Floats],
) {
    let mut inputs = inputs;
    for header in panel.chunks_exact(unit.bytes()) {
        for block in header[unit.header_bytes..].chunks_exact(unit.block_bytes()) {
            prefetch_after(l, if unit.blocks == 1 { header } else { block });
            let [first, second] = block_factors(l, unit, header, block);
            let codes = from_planes(l, BITS, &block[unit.planes_at..]);
            let rows;
            (rows, inputs) = inputs.split_at(sums.len());
            for (sum, input) in sums.iter_mut().zip(rows) {
                let scale = l.splat(input.scale);
                let term = if BITS == 6 {
                    let low = l.mul(l.dot::<BITS>(&codes[..4], &input.codes[..4], input.bias[0]), first);
                    l.fma(l.dot::<BITS>(&codes[4..], &input.codes[4..], input.bias[1]), second, low)
                } else if unit.zero == 0 {
                    *sum = l.fma(second, l.splat(f32::from_bits(input.bias[0] as u32)), *sum);
                    l.mul(l.dot::<BITS>(&codes, &input.codes, 0), first)
                } else {
                    l.mul(l.dot::<BITS>(&codes, &input.codes, input.bias[0]), first)
                };
                *sum = l.fma(term, scale, *sum);
            }
        }
    }
}

/// Eight inputs at a time are summed in order, and then added to the output.
#[inline(always)]
fn float_panel<L: Lanes, const BITS: usize>(
    l: L,
    format: Format,
    panel: &[u8],
    inputs: &[Input],
    sums: &mut [L::Floats],
) {
    for (block, rows) in panel.chunks_exact(LANES * BITS).zip(inputs.chunks_exact(sums.len())) {
        prefetch_after(l, block);
        let mut weights = [l.splat(0.0); LANES];
        for (i, weight) in weights.iter_mut().enumerate() {
            *weight = match format {
                Format::F16 => l.load_f16(at(block, 16 * i)),
                Format::BF16 => l.load_bf16(at(block, 16 * i)),
                _ => l.load(&bytemuck::cast(*at::<u8, 32>(block, 32 * i))),
            };
        }
        for (sum, input) in sums.iter_mut().zip(rows) {
            let mut part = l.mul(weights[0], l.splat(bytemuck::cast(input.codes[0])));
            for (&weight, &value) in weights.iter().zip(&input.codes).skip(1) {
                part = l.fma(weight, l.splat(bytemuck::cast(value)), part);
            }
            *sum = l.add(*sum, part);
        }
    }
}
