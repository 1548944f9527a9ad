//! How a pass's queries go through attention: in batches of rows whose partial results fit in the workspace, and
//! within those in tiles.

use crate::backend::gpu::program::Program;
use crate::backend::gpu::shaders::TILE_QUERIES;
use crate::kernels::attention::CHUNK;
use crate::step::{Span, with_rows};
use std::ops::Range;
use std::sync::Arc;

/// All of a layer that its batches depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BatchShape {
    /// The query heads that share a K/V head.
    pub sharing: usize,
    pub window: usize,
    /// Of a row's partial results for one chunk.
    pub chunk_words: usize,
}

pub struct Batch {
    pub rows: Range<usize>,
    /// The most that one row sees.
    pub row_chunks: usize,
    /// The most that one tile sees.
    pub tile_chunks: usize,
    pub tiles_at: u32,
    pub tile_count: usize,
}

impl BatchShape {
    /// Writes each batch's tiles to the table.
    pub fn cut(self, spans: &[Span], room_words: usize, program: &mut Program) -> Arc<[Batch]> {
        let seen: Vec<_> = spans.iter().flat_map(Span::positions).map(|position| self.chunks_seen(position)).collect();
        let mut batches = Vec::new();
        let mut start = 0;
        while start < seen.len() {
            let end = start + fitting(&seen[start..], room_words / self.chunk_words);
            batches.push(self.batch(spans, &seen, start..end, program));
            start = end;
        }
        batches.into()
    }

    fn chunks_seen(self, position: usize) -> Range<usize> {
        (position + 1).saturating_sub(self.window) / CHUNK..position / CHUNK + 1
    }

    /// A tile's queries are all of one sequence.
    fn batch(self, spans: &[Span], seen: &[Range<usize>], rows: Range<usize>, program: &mut Program) -> Batch {
        let mut tiles = Vec::new();
        let mut tile_chunks = 0;
        for (_, own) in with_rows(spans) {
            let queries = own.start.max(rows.start) * self.sharing..own.end.min(rows.end) * self.sharing;
            for first in queries.clone().step_by(TILE_QUERIES) {
                let count = TILE_QUERIES.min(queries.end - first);
                tiles.push([first as u32, count as u32]);
                let [first_row, last_row] = [first, first + count - 1].map(|query| query / self.sharing);
                tile_chunks = tile_chunks.max(seen[last_row].end - seen[first_row].start);
            }
        }
        Batch {
            row_chunks: seen[rows.clone()].iter().map(Range::len).max().unwrap_or(0),
            rows,
            tile_chunks,
            tile_count: tiles.len(),
            tiles_at: program.tell(tiles.into_flattened()),
        }
    }
}

/// How many of the first rows have room for their chunks, if each takes as much as the largest. It is at least one.
fn fitting(seen: &[Range<usize>], room_chunks: usize) -> usize {
    let mut largest = 0;
    let too_many = seen.iter().enumerate().position(|(index, chunks)| {
        largest = chunks.len().max(largest);
        (index + 1) * largest > room_chunks
    });
    too_many.unwrap_or(seen.len()).max(1)
}
