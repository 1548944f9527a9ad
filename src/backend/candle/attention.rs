//! Attention in one shape: a tile of queries against a chunk of positions, with the chunks merged in order.
//!
//! Positions past a sequence's end are read from the page of zeros, so a page's junk tail never enters a sum.

use super::device::Target;
use super::memory::{Memory, ZERO_ROW};
use crate::backend::{Attention, Section};
use crate::error::Result;
use crate::step::{PAGE_TOKENS, Span, with_rows};
use candle_core::{D, DType, Tensor};
use std::ops::Range;

/// Added to a score to hide it. It is finite, so a chunk that a row can't see at all still merges as nothing.
const HIDDEN: f32 = -1e30;

/// A step's tiles for one window size. All layers with that window share them.
pub struct Plan {
    tile_rows: usize,
    runs: Vec<Run>,
}

/// One span's tiles, and the chunks that any of them sees. A chunk is gathered from the pages once for them all.
struct Run {
    tiles: Vec<Tile>,
    chunks: Vec<Chunk>,
}

/// Consecutive rows of one span.
struct Tile {
    /// The step's rows, padded by repeating the last.
    rows: Tensor,
    count: usize,
}

struct Chunk {
    arena_rows: Tensor,
    /// For each of the run's tiles.
    sights: Vec<Sight>,
}

/// How much of a chunk a tile's queries see.
enum Sight {
    Nothing,
    /// With a mask to add to the scores, `[query][position]`.
    Part(Tensor),
    All,
}

/// A chunk's K/V. Each is `[head][position][dimension]`.
struct Gathered {
    keys: Tensor,
    values: Tensor,
}

/// What is known of each query after some chunks.
struct Partial {
    peak: Tensor,
    total: Tensor,
    mixed: Tensor,
}

impl Plan {
    pub fn new(target: &Target, memory: &Memory, spans: &[Span], window: usize) -> Result<Self> {
        let runs = with_rows(spans).map(|(span, rows)| Planner { target, memory, span, window }.run(rows));
        Ok(Self { tile_rows: target.tiling.rows, runs: runs.collect::<Result<_>>()? })
    }

    /// The step's output rows, one piece for each tile.
    pub fn attend(
        &self,
        attention: Attention,
        arena: &Tensor,
        sinks: Option<&Tensor>,
        queries: &Tensor,
    ) -> Result<Vec<Tensor>> {
        let dim = attention.section.head_dim;
        let mut pieces = Vec::new();
        for run in &self.runs {
            for (tile, mut merged) in run.tiles.iter().zip(self.weigh(run, attention, arena, queries)?) {
                if let Some(sinks) = sinks {
                    let peak = sinks.unsqueeze(1)?.repeat((1, self.tile_rows))?.reshape(merged.peak.shape())?;
                    let sunk = Partial { total: peak.ones_like()?, mixed: merged.mixed.zeros_like()?, peak };
                    merged = merged.merge(&sunk)?;
                }
                let out = merged.mixed.broadcast_div(&merged.total)?;
                let out = out.reshape(((), self.tile_rows, dim))?.transpose(0, 1)?; // [row][query head][dimension]
                pieces.push(out.narrow(0, 0, tile.count)?.reshape((tile.count, ()))?);
            }
        }
        Ok(pieces)
    }

    /// Takes each of a run's tiles through all the chunks that it sees.
    fn weigh(&self, run: &Run, attention: Attention, arena: &Tensor, queries: &Tensor) -> Result<Vec<Partial>> {
        let Section { heads, head_dim, .. } = attention.section;
        let mut tiles = Vec::new();
        for tile in &run.tiles {
            let own = queries.index_select(&tile.rows, 0)?.reshape((self.tile_rows, (), head_dim))?;
            // [K/V head][its query heads and the tile's rows][dimension]
            let own = own.transpose(0, 1)?.affine(attention.scale.into(), 0.0)?.reshape((heads, (), head_dim))?;
            tiles.push((own, None::<Partial>));
        }

        for chunk in &run.chunks {
            let gathered = chunk.gather(arena, attention.section)?;
            for ((queries, merged), sight) in tiles.iter_mut().zip(&chunk.sights) {
                let next = match sight {
                    Sight::Nothing => continue,
                    Sight::Part(mask) => gathered.weigh(queries, Some(mask))?,
                    Sight::All => gathered.weigh(queries, None)?,
                };
                *merged = Some(match merged {
                    Some(earlier) => earlier.merge(&next)?,
                    None => next,
                });
            }
        }
        Ok(tiles.into_iter().map(|(_, merged)| merged.expect("a query sees its own position")).collect())
    }
}

/// Makes the run of one span.
struct Planner<'a> {
    target: &'a Target,
    memory: &'a Memory,
    span: &'a Span<'a>,
    window: usize,
}

impl Planner<'_> {
    fn run(&self, rows: Range<usize>) -> Result<Run> {
        let chunk_len = self.target.tiling.chunk;
        let seen = self.seen(&self.span.positions());
        let starts = (seen.start - seen.start % chunk_len..seen.end).step_by(chunk_len);
        Ok(Run {
            tiles: self.in_tiles(rows).map(|rows| self.tile(rows)).collect::<Result<_>>()?,
            chunks: starts.map(|start| self.chunk(start..start + chunk_len)).collect::<Result<_>>()?,
        })
    }

    fn tile(&self, rows: Range<usize>) -> Result<Tile> {
        let count = rows.len();
        Ok(Tile { rows: Tensor::from_iter(self.padded(rows).map(|row| row as u32), &self.target.device)?, count })
    }

    fn chunk(&self, positions: Range<usize>) -> Result<Chunk> {
        let seen = self.seen(&self.span.positions());
        let arena_row = |position: usize| if seen.contains(&position) { self.arena_row(position) } else { ZERO_ROW };
        let arena_rows = positions.clone().map(|position| arena_row(position) as u32);
        let sights = self.in_tiles(self.span.positions()).map(|queries| self.sight(queries, &positions));
        Ok(Chunk {
            arena_rows: Tensor::from_iter(arena_rows, &self.target.device)?,
            sights: sights.collect::<Result<_>>()?,
        })
    }

    fn sight(&self, queries: Range<usize>, positions: &Range<usize>) -> Result<Sight> {
        let by_any = self.seen(&queries);
        if positions.end <= by_any.start || by_any.end <= positions.start {
            return Ok(Sight::Nothing);
        }
        if queries.end.saturating_sub(self.window) <= positions.start && positions.end <= queries.start + 1 {
            return Ok(Sight::All);
        }
        let Target { device, tiling, .. } = self.target;
        let mut mask = Vec::with_capacity(tiling.rows * tiling.chunk);
        for query in self.padded(queries) {
            let visible = self.seen(&(query..query + 1));
            mask.extend(positions.clone().map(|position| if visible.contains(&position) { 0.0 } else { HIDDEN }));
        }
        Ok(Sight::Part(Tensor::from_vec(mask, (tiling.rows, tiling.chunk), device)?))
    }

    /// The positions that any of the queries at these positions sees.
    fn seen(&self, queries: &Range<usize>) -> Range<usize> {
        (queries.start + 1).saturating_sub(self.window)..queries.end
    }

    fn arena_row(&self, position: usize) -> usize {
        self.memory.first_row(self.span.pages[position / PAGE_TOKENS]) + position % PAGE_TOKENS
    }

    fn in_tiles(&self, items: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let tile_rows = self.target.tiling.rows;
        items.clone().step_by(tile_rows).map(move |start| start..items.end.min(start + tile_rows))
    }

    /// Fills a tile by repeating the last of `items`.
    fn padded(&self, items: Range<usize>) -> impl Iterator<Item = usize> {
        (0..self.target.tiling.rows).map(move |row| (items.start + row).min(items.end - 1))
    }
}

impl Chunk {
    fn gather(&self, arena: &Tensor, section: Section) -> Result<Gathered> {
        let both = arena.index_select(&self.arena_rows, 0)?.reshape(((), 2, section.heads, section.head_dim))?;
        // A copy moves whole heads, where a conversion would find its way through the strides for each value.
        let both = both.permute((1, 2, 0, 3))?.contiguous()?.to_dtype(DType::F32)?;
        Ok(Gathered { keys: both.get(0)?, values: both.get(1)? })
    }
}

impl Gathered {
    fn weigh(&self, queries: &Tensor, mask: Option<&Tensor>) -> Result<Partial> {
        let mut scores = queries.matmul(&self.keys.t()?)?;
        if let Some(mask) = mask {
            let (rows, positions) = mask.dims2()?;
            scores = scores.reshape(((), rows, positions))?.broadcast_add(mask)?.reshape(scores.shape())?;
        }
        let peak = scores.max_keepdim(D::Minus1)?;
        let weights = scores.broadcast_sub(&peak)?.exp()?;
        Ok(Partial { peak, total: weights.sum_keepdim(D::Minus1)?, mixed: weights.matmul(&self.values)? })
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
