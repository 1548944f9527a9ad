//! Products of rows with packed matrices.
//!
//! Each output walks its inputs in order: an exact integer dot for each block, then a fused multiply-add. A block of
//! weights is unpacked once and met by every row of a tile. The tile's shape decides only what is done side by side.

use super::InstructionSet;
use super::block::{Block, CodeBlock, FloatBlock, Input, prepare};
use super::format::{BLOCK, Format};
use super::lanes::{LANES, Lanes, store_partial};
use super::pack::{Packed, Shape, Unit};
use super::pool::{Disjoint, Pool};
use std::ops::Range;

/// Rows that meet a block of weights together. Their inputs stay in the second-level cache.
const TILE_ROWS: usize = 32;
/// The least work, in multiply-adds, that is worth a hand-off.
const GRAIN: usize = 32 * 1024;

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
    assert!(matrices.iter().all(|other| other.shape.format == shape.format && other.shape.inputs == shape.inputs));
    let count = rows.len() / shape.inputs;
    let blocks = row_blocks(shape);
    let inputs = scratch.prepare(set, pool, shape, rows);
    let outs = outs.map(Disjoint::new);

    // An item of work is one tile of rows with one panel, and the panels of all matrices are counted in one run.
    let all_panels: usize = matrices.iter().map(|matrix| matrix.shape.panels()).sum();
    let grain = GRAIN.div_ceil(LANES * shape.inputs * count.clamp(1, TILE_ROWS));
    pool.run(count.div_ceil(TILE_ROWS) * all_panels, grain, |mut items| {
        while !items.is_empty() {
            let tile = items.start / all_panels;
            let rows = tile * TILE_ROWS..count.min((tile + 1) * TILE_ROWS);
            let inputs = &inputs[rows.start * blocks..rows.end * blocks];

            let (index, first) = matrix_and_panel(&matrices, items.start % all_panels);
            let matrix = matrices[index];
            let panels = first..matrix.shape.panels().min(first + items.len());
            items.start += panels.len();
            Tile { matrix, panels, rows, inputs, out: &outs[index] }.run(set);
        }
    });
}

impl Scratch {
    fn prepare(&mut self, set: InstructionSet, pool: &mut Pool, shape: Shape, rows: &[f32]) -> &[Input] {
        let blocks = row_blocks(shape);
        let len = rows.len() / shape.inputs * blocks;
        if self.0.len() < len {
            self.0.resize(len, Input::default());
        }
        let inputs = &mut self.0[..len];
        pool.each(inputs, TILE_ROWS * blocks, 1, |tile, inputs| {
            let rows = &rows[tile * TILE_ROWS * shape.inputs..][..inputs.len() / blocks * shape.inputs];
            with_lanes!(set, |l| prepare(l, shape.format, rows, shape.inputs, inputs));
        });
        inputs
    }
}

/// How many [`Input`]s one row becomes.
fn row_blocks(shape: Shape) -> usize {
    let block_inputs = if shape.format.is_float() { LANES } else { BLOCK };
    shape.padded_inputs() / block_inputs
}

/// Finds a panel that is counted over all the matrices.
fn matrix_and_panel(matrices: &[Packed], mut panel: usize) -> (usize, usize) {
    let mut index = 0;
    while panel >= matrices[index].shape.panels() {
        panel -= matrices[index].shape.panels();
        index += 1;
    }
    (index, panel)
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
        for index in self.panels.clone() {
            let (panel, mut inputs, mut sums) = (self.matrix.panel(index), self.inputs, [l.splat(0.0); ROWS]);
            let sums = &mut sums[..if ROWS == 1 { 1 } else { self.rows.len() }];
            if format.is_float() {
                for block in panel.chunks_exact(LANES * BITS) {
                    meet(l, &FloatBlock::read(l, format, block), &mut inputs, sums);
                }
            } else {
                let unit = Unit::of(format);
                for header in panel.chunks_exact(unit.bytes()) {
                    for block in header[unit.header_bytes..].chunks_exact(unit.block_bytes()) {
                        meet(l, &CodeBlock::<L, BITS>::read(l, unit, header, block), &mut inputs, sums);
                    }
                }
            }
            let columns = index * LANES..outputs.min((index + 1) * LANES);
            for (row, &sum) in self.rows.clone().zip(&*sums) {
                // SAFETY: the pool gives each pair of a tile and a panel to one thread.
                let out = unsafe { self.out.slice(row * outputs + columns.start..row * outputs + columns.end) };
                store_partial(l, sum, out);
            }
        }
    }
}

/// Takes each row's next inputs, and adds the block's share to its sum. Rows that go side by side hide latency.
#[inline(always)]
fn meet<L: Lanes>(l: L, block: &impl Block<L>, all_inputs: &mut &[Input], sums: &mut [L::Floats]) {
    let inputs;
    (inputs, *all_inputs) = all_inputs.split_at(sums.len());
    let ((fours, inputs), (four_sums, sums)) = (inputs.as_chunks::<4>(), sums.as_chunks_mut::<4>());
    for (inputs, sums) in fours.iter().zip(four_sums) {
        block.add_to(l, inputs, sums);
    }
    if let (Some(inputs), Some(sums)) = (inputs.first_chunk::<2>(), sums.first_chunk_mut()) {
        block.add_to(l, inputs, sums);
    }
    if let (1, Some(input), Some(sum)) = (inputs.len() % 2, inputs.last_chunk::<1>(), sums.last_chunk_mut()) {
        block.add_to(l, input, sum);
    }
}
