//! Products of rows with packed matrices.
//!
//! Each output walks its inputs in order: an exact integer dot for each block, then a fused multiply-add. A block of
//! weights is unpacked once and met by every row of a tile. The tile's shape decides only what is done side by side.

use super::InstructionSet;
use super::block::{Input, prepare};
use super::format::BLOCK;
use super::lanes::{LANES, Lanes};
use super::pack::{Packed, Shape};
use super::pool::{Disjoint, Pool};
use super::tile::{TILE_ROWS, Tile, strip_panels};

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

    // An item of work is one tile of rows with one strip, and the strips of all matrices are counted in one run.
    let strip_panels = with_lanes!(set, |l| strip_panels(l));
    let strip_counts = matrices.map(|matrix| matrix.shape.panels().div_ceil(strip_panels));
    let all_strips: usize = strip_counts.iter().sum();
    let grain = GRAIN.div_ceil(strip_panels * LANES * shape.inputs * count.clamp(1, TILE_ROWS));
    pool.run(count.div_ceil(TILE_ROWS) * all_strips, grain, |mut items| {
        while !items.is_empty() {
            let tile = items.start / all_strips;
            let rows = tile * TILE_ROWS..count.min((tile + 1) * TILE_ROWS);
            let inputs = &inputs[rows.start * blocks..rows.end * blocks];

            let (index, first) = matrix_and_strip(&strip_counts, items.start % all_strips);
            let strips = first..strip_counts[index].min(first + items.len());
            items.start += strips.len();
            Tile { matrix: matrices[index], strips, rows, inputs, out: &outs[index] }.run(set);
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
            with_lanes!(set, |l| prepare(l.eight(), shape.format, rows, shape.inputs, inputs));
        });
        inputs
    }
}

/// How many [`Input`]s one row becomes.
fn row_blocks(shape: Shape) -> usize {
    let block_inputs = if shape.format.is_float() { LANES } else { BLOCK };
    shape.padded_inputs() / block_inputs
}

/// Finds a strip that is counted over all the matrices.
fn matrix_and_strip(strip_counts: &[usize], mut strip: usize) -> (usize, usize) {
    let mut index = 0;
    while strip >= strip_counts[index] {
        strip -= strip_counts[index];
        index += 1;
    }
    (index, strip)
}
