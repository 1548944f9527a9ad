//! Attention in one shape: a tile of queries against a chunk of positions, with the chunks merged in order.
//!
//! Positions past a sequence's end are read from the page of zeros, so a page's junk tail never enters a sum.

use super::device::Target;
use super::memory::{Memory, ZERO_ROW};
use crate::backend::Attention;
use crate::error::Result;
use crate::step::{PAGE_TOKENS, Span, with_rows};
use candle_core::{D, DType, Tensor};
use std::ops::Range;

/// Added to a score to hide it. It is finite, so a chunk that a row can't see at all still merges as nothing.
const HIDDEN: f32 = -1e30;

/// A step's tiles for one window size. All layers with that window share them.
pub struct Plan {
    tile_rows: usize,
    tiles: Vec<Tile>,
}

/// Consecutive rows of one span.
struct Tile {
    /// The step's rows, padded by repeating the last.
    rows: Tensor,
    count: usize,
    chunks: Vec<Chunk>,
}

struct Chunk {
    arena_rows: Tensor,
    /// `[query][position]`
    mask: Tensor,
}

/// What is known of each query after some chunks.
struct Partial {
    peak: Tensor,
    total: Tensor,
    mixed: Tensor,
}

impl Plan {
    pub fn new(target: &Target, memory: &Memory, spans: &[Span], window: usize) -> Result<Self> {
        let tile_rows = target.tiling.rows;
        let mut tiles = Vec::new();
        for (span, rows) in with_rows(spans) {
            let planner = Planner { target, memory, span, window };
            for (first_row, start) in rows.zip(span.positions()).step_by(tile_rows) {
                let positions = start..span.positions().end.min(start + tile_rows);
                tiles.push(planner.tile(first_row, positions)?);
            }
        }
        Ok(Self { tile_rows, tiles })
    }

    /// The step's output rows, one piece for each tile.
    pub fn attend(
        &self,
        attention: Attention,
        arena: &Tensor,
        sinks: Option<&Tensor>,
        queries: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let heads = attention.section.heads;
        let dim = attention.section.head_dim;
        let mut pieces = Vec::new();
        for tile in &self.tiles {
            let queries = queries.index_select(&tile.rows, 0)?.reshape((self.tile_rows, (), dim))?;
            // [K/V head][its query heads and the tile's rows][dimension]
            let queries = queries.transpose(0, 1)?.affine(attention.scale.into(), 0.0)?.reshape((heads, (), dim))?;

            let (first, later) = tile.chunks.split_first().expect("a query sees its own position");
            let mut merged = first.weigh(arena, &queries)?;
            for chunk in later {
                merged = merged.merge(&chunk.weigh(arena, &queries)?)?;
            }

            if let Some(sinks) = sinks {
                let peak = sinks.unsqueeze(1)?.repeat((1, self.tile_rows))?.reshape(merged.peak.shape())?;
                merged =
                    merged.merge(&Partial { total: peak.ones_like()?, mixed: merged.mixed.zeros_like()?, peak })?;
            }

            let out = merged.mixed.broadcast_div(&merged.total)?;
            let out = out.reshape(((), self.tile_rows, dim))?.transpose(0, 1)?; // [row][query head][dimension]
            pieces.push(out.narrow(0, 0, tile.count)?.reshape((tile.count, ()))?);
        }
        Ok(pieces)
    }
}

/// Makes the tiles of one span.
struct Planner<'a> {
    target: &'a Target,
    memory: &'a Memory,
    span: &'a Span<'a>,
    window: usize,
}

impl Planner<'_> {
    fn tile(&self, first_row: usize, queries: Range<usize>) -> Result<Tile> {
        let chunk_len = self.target.tiling.chunk;
        let seen = self.seen(&queries);
        let mut chunks = Vec::new();
        for index in seen.start / chunk_len..seen.end.div_ceil(chunk_len) {
            chunks.push(self.chunk(&queries, index * chunk_len..(index + 1) * chunk_len)?);
        }
        let rows = self.padded(first_row..first_row + queries.len()).map(|row| row as u32);
        Ok(Tile { rows: Tensor::from_iter(rows, &self.target.device)?, count: queries.len(), chunks })
    }

    fn chunk(&self, queries: &Range<usize>, positions: Range<usize>) -> Result<Chunk> {
        let Target { device, tiling, .. } = self.target;
        let mut mask = Vec::with_capacity(tiling.rows * tiling.chunk);
        for query in self.padded(queries.clone()) {
            let visible = self.seen(&(query..query + 1));
            mask.extend(positions.clone().map(|position| if visible.contains(&position) { 0.0 } else { HIDDEN }));
        }
        let mask = Tensor::from_vec(mask, (tiling.rows, tiling.chunk), device)?;

        let seen = self.seen(queries);
        let arena_row = |position: usize| if seen.contains(&position) { self.arena_row(position) } else { ZERO_ROW };
        let arena_rows = Tensor::from_iter(positions.map(|position| arena_row(position) as u32), device)?;
        Ok(Chunk { arena_rows, mask })
    }

    /// The positions that any of the queries at these positions sees.
    fn seen(&self, queries: &Range<usize>) -> Range<usize> {
        (queries.start + 1).saturating_sub(self.window)..queries.end
    }

    fn arena_row(&self, position: usize) -> usize {
        self.memory.first_row(self.span.pages[position / PAGE_TOKENS]) + position % PAGE_TOKENS
    }

    /// Fills a tile by repeating the last of `items`.
    fn padded(&self, items: Range<usize>) -> impl Iterator<Item = usize> {
        (0..self.target.tiling.rows).map(move |row| (items.start + row).min(items.end - 1))
    }
}

impl Chunk {
    fn weigh(&self, arena: &Tensor, queries: &Tensor) -> Result<Partial> {
        let (heads, _, dim) = queries.dims3()?;
        let (rows, positions) = self.mask.dims2()?;
        let both = arena.index_select(&self.arena_rows, 0)?.reshape((positions, 2, heads, dim))?;
        let both = both.permute((1, 2, 0, 3))?.to_dtype(DType::F32)?.contiguous()?;
        let keys = both.get(0)?; // [head][position][dimension]
        let values = both.get(1)?;

        let scores = queries.matmul(&keys.t()?)?.reshape(((), rows, positions))?;
        let scores = scores.broadcast_add(&self.mask)?.reshape((heads, (), positions))?;
        let peak = scores.max_keepdim(D::Minus1)?;
        let weights = scores.broadcast_sub(&peak)?.exp()?;
        Ok(Partial { peak, total: weights.sum_keepdim(D::Minus1)?, mixed: weights.matmul(&values)? })
    }
}

impl Partial {
    fn merge(&self, next: &Self) -> Result<Self> {
        let peak = self.peak.maximum(&next.peak)?;
        let old_factor = self.peak.sub(&peak)?.exp()?;
        let new_factor = next.peak.sub(&peak)?.exp()?;
        let blend = |old: &Tensor, new: &Tensor| old.broadcast_mul(&old_factor)?.add(&new.broadcast_mul(&new_factor)?);
        Ok(Self { total: blend(&self.total, &next.total)?, mixed: blend(&self.mixed, &next.mixed)?, peak })
    }
}
