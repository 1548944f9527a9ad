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

/// What a product prepares, kept between calls.
#[derive(Default)]
pub struct Scratch {
    /// `[tile][block][row]`
    inputs: Vec<Input>,
    tiles: Vec<TileRows>,
}

/// Rows that go through the kernel together.
struct TileRows {
    rows: Range<usize>,
    group: usize,
    /// All the tiles of its group.
    siblings: Range<usize>,
}

/// Groups of rows that each have matrices of their own. The outputs of one group follow those of the last.
pub trait Groups<const N: usize>: Sync {
    /// How many rows each has. No group is empty.
    fn sizes(&self) -> impl Iterator<Item = usize>;
    /// They share their format and their count of inputs, and their shapes are the same in every group.
    fn matrices(&self, group: usize) -> [Packed<'_>; N];
    /// A row of inputs, counted through all groups.
    fn row(&self, index: usize) -> &[f32];
}

struct OneGroup<'a, const N: usize> {
    rows: &'a [f32],
    width: usize,
    matrices: [Packed<'a>; N],
}

impl<const N: usize> Groups<N> for OneGroup<'_, N> {
    fn sizes(&self) -> impl Iterator<Item = usize> {
        std::iter::once(self.rows.len() / self.width)
    }

    fn matrices(&self, _: usize) -> [Packed<'_>; N] {
        self.matrices
    }

    #[inline(always)]
    fn row(&self, index: usize) -> &[f32] {
        &self.rows[index * self.width..][..self.width]
    }
}

/// Computes `out = rows * matrix^T` for each matrix. They share their format and their count of inputs.
pub fn multiply<const N: usize>(
    set: InstructionSet,
    pool: &mut Pool,
    scratch: &mut Scratch,
    rows: &[f32],
    matrices: [Packed; N],
    outs: [&mut [f32]; N],
) {
    multiply_groups(set, pool, scratch, &OneGroup { rows, width: matrices[0].shape.inputs, matrices }, outs);
}

/// The same for several groups at once, with no hand-off between them.
pub fn multiply_groups<const N: usize>(
    set: InstructionSet,
    pool: &mut Pool,
    scratch: &mut Scratch,
    groups: &impl Groups<N>,
    outs: [&mut [f32]; N],
) {
    let shapes = groups.matrices(0).map(|matrix| matrix.shape);
    let shape = shapes[0];
    assert!(shapes.iter().all(|other| other.format == shape.format && other.inputs == shape.inputs));
    scratch.cut_into_tiles(groups.sizes());
    scratch.prepare(set, pool, shape, |index| groups.row(index));
    let blocks = row_blocks(shape);
    let outs = outs.map(Disjoint::new);

    // An item of work is one tile with one strip. Items are `[group][strip][tile]`, over the strips of all matrices.
    let strip_panels = with_lanes!(set, |l| strip_panels(l));
    let strip_counts = shapes.map(|shape| shape.panels().div_ceil(strip_panels));
    let all_strips: usize = strip_counts.iter().sum();
    let band_strips = BAND_BYTES.div_ceil(strip_panels * shape.panel_bytes());
    let grain = GRAIN.div_ceil(strip_panels * LANES * shape.inputs * scratch.usual_rows());
    let Scratch { inputs, tiles } = &*scratch;
    pool.run(all_strips * tiles.len(), grain, |mut items| {
        while !items.is_empty() {
            let TileRows { group, siblings, .. } = &tiles[items.start / all_strips];
            let item = items.start - siblings.start * all_strips;
            let siblings = &tiles[siblings.clone()];
            let (index, first) = matrix_and_strip(&strip_counts, item / siblings.len());
            let first_tile = item % siblings.len();
            let own_tiles = &siblings[first_tile..siblings.len().min(first_tile + items.len())];
            let whole_strips = match own_tiles.len() {
                len if len < siblings.len() => 1,
                1 => items.len(),
                len => band_strips.min(items.len() / len),
            };
            let strips = first..strip_counts[index].min(first + whole_strips);
            items.start += strips.len() * own_tiles.len();
            let matrix = groups.matrices(*group)[index];
            assert_eq!(matrix.shape, shapes[index]);
            for TileRows { rows, .. } in own_tiles {
                let inputs = &inputs[rows.start * blocks..rows.end * blocks];
                let tile = Tile { matrix, strips: strips.clone(), rows: rows.clone(), inputs, out: &outs[index] };
                // SAFETY: the pool gives each pair of a tile and a strip to one thread.
                unsafe { tile.run(set) };
            }
        }
    });
}

impl Scratch {
    fn cut_into_tiles(&mut self, group_sizes: impl Iterator<Item = usize>) {
        self.tiles.clear();
        for (group, size) in group_sizes.enumerate() {
            let siblings = self.tiles.len()..self.tiles.len() + size.div_ceil(TILE_ROWS);
            let end = self.row_count() + size;
            for start in (self.row_count()..end).step_by(TILE_ROWS) {
                self.tiles.push(TileRows {
                    rows: start..end.min(start + TILE_ROWS),
                    group,
                    siblings: siblings.clone(),
                });
            }
        }
    }

    fn row_count(&self) -> usize {
        self.tiles.last().map_or(0, |tile| tile.rows.end)
    }

    /// How many rows a tile has, on average.
    fn usual_rows(&self) -> usize {
        self.row_count().checked_div(self.tiles.len()).unwrap_or(1)
    }

    fn prepare<'a>(
        &mut self,
        set: InstructionSet,
        pool: &mut Pool,
        shape: Shape,
        row: impl Fn(usize) -> &'a [f32] + Sync,
    ) {
        let blocks = row_blocks(shape);
        if self.inputs.len() < self.row_count() * blocks {
            self.inputs.resize(self.row_count() * blocks, Input::default());
        }
        let grain = PREPARE_GRAIN / self.usual_rows();
        let inputs = Disjoint::new(&mut self.inputs);
        // An item of work is one block of one tile's rows.
        pool.run(self.tiles.len() * blocks, grain, |items| {
            for (tile, own) in stretches(items, blocks) {
                let tile = &self.tiles[tile].rows;
                let place = |block: usize| tile.start * blocks + block * tile.len();
                // SAFETY: each item has its own place, and goes to one thread.
                let inputs = unsafe { inputs.slice(place(own.start)..place(own.end)) };
                with_lanes!(set, |l| prepare(l.eight(), shape.format, tile.clone().map(&row), own.start, inputs));
            }
        });
    }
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
