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
use std::ops::Range;

/// The least work, in multiply-adds, that is worth a hand-off.
const GRAIN: usize = 16 * 1024;
/// The same for preparing inputs, in blocks.
const PREPARE_GRAIN: usize = 256;
/// The weights that meet every tile of rows before the next are read. They stay in the second-level cache meanwhile.
const BAND_BYTES: usize = 128 * 1024;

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

    // An item of work is one tile of rows with one strip. Items are `[strip][tile]`, over the strips of all matrices.
    let tiles = count.div_ceil(TILE_ROWS);
    let strip_panels = with_lanes!(set, |l| strip_panels(l));
    let strip_counts = matrices.map(|matrix| matrix.shape.panels().div_ceil(strip_panels));
    let all_strips: usize = strip_counts.iter().sum();
    let band_strips = if tiles > 1 { BAND_BYTES.div_ceil(strip_panels * shape.panel_bytes()) } else { all_strips };
    let grain = GRAIN.div_ceil(strip_panels * LANES * shape.inputs * count.clamp(1, TILE_ROWS));
    pool.run(all_strips * tiles, grain, |mut items| {
        while !items.is_empty() {
            let (index, first) = matrix_and_strip(&strip_counts, items.start / tiles);
            let first_tile = items.start % tiles;
            let own_tiles = first_tile..tiles.min(first_tile + items.len());
            let whole_strips = if own_tiles.len() == tiles { band_strips.min(items.len() / tiles) } else { 1 };
            let strips = first..strip_counts[index].min(first + whole_strips);
            items.start += strips.len() * own_tiles.len();
            for rows in own_tiles.map(|tile| tile_rows(tile, count)) {
                let inputs = &inputs[rows.start * blocks..rows.end * blocks];
                let tile = Tile { matrix: matrices[index], strips: strips.clone(), rows, inputs, out: &outs[index] };
                // SAFETY: the pool gives each pair of a tile and a strip to one thread.
                unsafe { tile.run(set) };
            }
        }
    });
}

impl Scratch {
    fn prepare(&mut self, set: InstructionSet, pool: &mut Pool, shape: Shape, rows: &[f32]) -> &[Input] {
        let blocks = row_blocks(shape);
        let count = rows.len() / shape.inputs;
        if self.0.len() < count * blocks {
            self.0.resize(count * blocks, Input::default());
        }
        let inputs = Disjoint::new(&mut self.0);
        // An item of work is one block of one tile's rows.
        let grain = PREPARE_GRAIN / count.clamp(1, TILE_ROWS);
        pool.run(count.div_ceil(TILE_ROWS) * blocks, grain, |items| {
            for (tile, own) in stretches(items, blocks) {
                let tile = tile_rows(tile, count);
                let place = |block: usize| tile.start * blocks + block * tile.len();
                // SAFETY: each item has its own place, and goes to one thread.
                let inputs = unsafe { inputs.slice(place(own.start)..place(own.end)) };
                let rows = &rows[tile.start * shape.inputs..tile.end * shape.inputs];
                with_lanes!(set, |l| prepare(l.eight(), shape.format, rows, shape.inputs, own.start, inputs));
            }
        });
        &self.0[..count * blocks]
    }
}

fn tile_rows(tile: usize, count: usize) -> Range<usize> {
    tile * TILE_ROWS..count.min((tile + 1) * TILE_ROWS)
}

/// Cuts `items` at each multiple of `len`. Gives each stretch's index, and the items' places within it.
fn stretches(items: Range<usize>, len: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let indices = items.start / len..items.end.div_ceil(len);
    indices.map(move |index| (index, items.start.saturating_sub(index * len)..len.min(items.end - index * len)))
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
