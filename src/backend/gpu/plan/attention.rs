//! Writing K/V to pages, and attending to it there: `shaders/attention/`.

use super::arena::Rows;
use super::batches::BatchShape;
use super::planner::{Planner, sweeps};
use crate::backend::gpu::pool::Shelf;
use crate::backend::gpu::shaders::{Shader, words};
use crate::backend::{Attention, RopeId, Section, VectorId};
use crate::step::Span;
use bytemuck::{Pod, Zeroable};

/// Attention multiplies floats, of which one takes about as long as this many codes.
const FLOAT_COST: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Heads {
    first: u32,
    dim: u32,
    padded_dim: u32,
    page_words: u32,
    head_words: u32,
    key_scales_at: u32,
    values_at: u32,
    value_scales_at: u32,
    rotations_at: u32,
    rotated_dim: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Partials {
    at: u32,
    first_row: u32,
    chunks: u32,
    query_heads: u32,
    head_dim: u32,
    window: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StoreArgs {
    heads: Heads,
    keys_at: u32,
    values_at: u32,
    width: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct AttendArgs {
    heads: Heads,
    partials: Partials,
    queries_at: u32,
    tiles_at: u32,
    sharing: u32,
    scale: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MergeArgs {
    partials: Partials,
    out_at: u32,
    sinks_at: u32,
}

impl Planner {
    pub fn store(&mut self, section: Section, shelves: &[Shelf], rope: Option<RopeId>, keys: &Rows, values: &Rows) {
        for shelf in shelves {
            let heads = self.heads(section, shelf, rope);
            let args = StoreArgs { heads, keys_at: keys.at, values_at: values.at, width: keys.width as u32 };
            let grid = [head_count(section, shelf), keys.count, 1];
            self.program.push(Shader::Store(section.format), Some(&shelf.writing), args, grid);
        }
    }

    pub fn attend(
        &mut self,
        spans: &[Span],
        attention: Attention,
        shelves: &[Shelf],
        rope: Option<RopeId>,
        sinks: Option<VectorId>,
        queries: &Rows,
    ) -> Rows {
        let Attention { section, query_heads, scale, window } = attention;
        let sharing = query_heads / section.heads;
        // A partial result is a value, a peak and a total.
        let chunk_words = query_heads * (section.head_dim + 2);
        self.chunk_words = self.chunk_words.max(chunk_words);
        self.work.each_position += (2 * queries.width * FLOAT_COST) as f64;

        let out = self.rows(queries.of, queries.width);
        let shape = BatchShape { sharing, window, chunk_words };
        let room_words = self.room.partial_words;
        let batches =
            self.batches.entry(shape).or_insert_with(|| shape.cut(spans, room_words, &mut self.program)).clone();
        for batch in batches.iter() {
            let partials = Partials {
                at: self.room.partials_at() as u32,
                first_row: batch.rows.start as u32,
                chunks: batch.row_chunks as u32,
                query_heads: query_heads as u32,
                head_dim: section.head_dim as u32,
                window: u32::try_from(window).unwrap_or(u32::MAX),
            };
            for shelf in shelves {
                let args = AttendArgs {
                    heads: self.heads(section, shelf, rope),
                    partials,
                    queries_at: queries.at,
                    tiles_at: batch.tiles_at,
                    sharing: sharing as u32,
                    scale,
                };
                let grid = [batch.tile_count, batch.tile_chunks, head_count(section, shelf)];
                self.program.push(Shader::Attend(section.format), Some(&shelf.reading), args, grid);
            }
            let args = MergeArgs { partials, out_at: out.at, sinks_at: self.vector_at(sinks) };
            self.program.push(Shader::Merge, None, args, [sweeps(out.width), batch.rows.len(), 1]);
        }
        out.is_prepared.set(true);
        out
    }

    fn heads(&self, section: Section, shelf: &Shelf, rope: Option<RopeId>) -> Heads {
        let parts = section.part_bytes();
        Heads {
            first: ((shelf.part.start - section.offset) / section.head_bytes()) as u32,
            dim: section.head_dim as u32,
            padded_dim: section.padded_dim() as u32,
            page_words: words(shelf.part.len()),
            head_words: words(section.head_bytes()),
            key_scales_at: words(parts.keys),
            values_at: words(parts.keys + parts.key_scales),
            value_scales_at: words(parts.keys + parts.key_scales + parts.values),
            rotations_at: rope.map_or(0, |rope| self.places.rotations_at[rope.0]),
            rotated_dim: rope.map_or(0, |rope| self.layout.ropes[rope.0].rotated_dim() as u32),
        }
    }
}

fn head_count(section: Section, shelf: &Shelf) -> usize {
    shelf.part.len() / section.head_bytes()
}
