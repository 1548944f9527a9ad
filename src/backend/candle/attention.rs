//! Attention in one shape: a tile of queries against a chunk of positions, with the chunks merged in order.
//!
//! Positions past a sequence's end are read from the page of zeros, so a page's junk tail never enters a sum.

use super::Candle;
use crate::backend::Attention;
use crate::error::Result;
use crate::step::{PAGE_TOKENS, Span, with_rows};
use candle_core::{D, DType, Tensor};
use std::collections::HashMap;

/// Added to a score to hide it. It is finite, so a chunk that a row can't see at all still merges as nothing.
const HIDDEN: f32 = -1e30;

/// The step's tiles for each window size. All layers with that window share them.
pub type Plans = HashMap<usize, Vec<Tile>>;

pub struct Tile {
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

impl Candle {
    /// The step's output rows, in pieces.
    pub(super) fn attend_tiles(
        &mut self,
        spans: &[Span],
        attention: Attention,
        queries: &Tensor,
    ) -> Result<Vec<Tensor>> {
        if !self.plans.contains_key(&attention.window) {
            let plan = self.plan(spans, attention.window)?;
            self.plans.insert(attention.window, plan);
        }
        let (heads, dim, rows) = (attention.section.heads, attention.section.head_dim, self.tile_rows());
        let mut pieces = Vec::new();
        for tile in &self.plans[&attention.window] {
            // [K/V head][its query heads and the tile's rows][dimension]
            let queries = queries.index_select(&tile.rows, 0)?.reshape((rows, (), dim))?.transpose(0, 1)?;
            let queries = queries.affine(attention.scale.into(), 0.0)?.reshape((heads, (), dim))?;
            let mut partials = tile.chunks.iter().map(|chunk| weigh(self.arena(attention.section), chunk, &queries));
            let first = partials.next().expect("a query sees its own position")?;
            let merged = partials.try_fold(first, |merged, next| merged.merge(&next?))?;
            let out = merged.mixed.broadcast_div(&merged.total)?.reshape(((), rows, dim))?.transpose(0, 1)?;
            pieces.push(out.narrow(0, 0, tile.count)?.reshape((tile.count, ()))?);
        }
        Ok(pieces)
    }

    fn plan(&self, spans: &[Span], window: usize) -> Result<Vec<Tile>> {
        let (device, tiling) = (&self.weights.target.device, self.weights.target.tiling);
        let mut tiles = Vec::new();
        for (span, rows) in with_rows(spans) {
            for first in (0..rows.len()).step_by(tiling.rows) {
                let count = tiling.rows.min(rows.len() - first);
                let padded = || (0..tiling.rows).map(move |row| first + row.min(count - 1));
                let seen = (span.start + first + 1).saturating_sub(window)..span.start + first + count;
                let chunk = |index: usize| {
                    let positions = index * tiling.chunk..(index + 1) * tiling.chunk;
                    let arena_row = |at: usize| match seen.contains(&at) {
                        true => (self.first_row(span.pages[at / PAGE_TOKENS]) + at % PAGE_TOKENS) as u32,
                        false => 0,
                    };
                    let mask = padded().map(|row| span.start + row).flat_map(|own| {
                        positions.clone().map(move |at| if at <= own && own - at < window { 0.0 } else { HIDDEN })
                    });
                    let mask = Tensor::from_iter(mask, device)?.reshape((tiling.rows, tiling.chunk))?;
                    Ok(Chunk { arena_rows: Tensor::from_iter(positions.map(arena_row), device)?, mask })
                };
                let chunks =
                    (seen.start / tiling.chunk..seen.end.div_ceil(tiling.chunk)).map(chunk).collect::<Result<_>>()?;
                let rows = Tensor::from_iter(padded().map(|row| (rows.start + row) as u32), device)?;
                tiles.push(Tile { rows, count, chunks });
            }
        }
        Ok(tiles)
    }
}

fn weigh(arena: &Tensor, chunk: &Chunk, queries: &Tensor) -> Result<Partial> {
    let ((heads, _, dim), (rows, positions)) = (queries.dims3()?, chunk.mask.dims2()?);
    // [keys or values][head][position][dimension]
    let both = arena.index_select(&chunk.arena_rows, 0)?.reshape((positions, 2, heads, dim))?;
    let both = both.permute((1, 2, 0, 3))?.to_dtype(DType::F32)?.contiguous()?;
    let scores = queries.matmul(&both.get(0)?.t()?)?.reshape(((), rows, positions))?;
    let scores = scores.broadcast_add(&chunk.mask)?.reshape((heads, (), positions))?;
    let peak = scores.max_keepdim(D::Minus1)?;
    let weights = scores.broadcast_sub(&peak)?.exp()?;
    Ok(Partial { peak, total: weights.sum_keepdim(D::Minus1)?, mixed: weights.matmul(&both.get(1)?)? })
}

impl Partial {
    fn merge(&self, next: &Self) -> Result<Self> {
        let peak = self.peak.maximum(&next.peak)?;
        let (old, new) = (self.peak.sub(&peak)?.exp()?, next.peak.sub(&peak)?.exp()?);
        let blend = |a: &Tensor, b: &Tensor| a.broadcast_mul(&old)?.add(&b.broadcast_mul(&new)?);
        Ok(Self { total: blend(&self.total, &next.total)?, mixed: blend(&self.mixed, &next.mixed)?, peak })
    }
}
