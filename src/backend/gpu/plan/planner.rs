//! What all of a pass's operations share: the room for their rows, and the start of the table.

use super::arena::{Arena, Rows, Whose};
use super::batches::{Batch, BatchShape};
use crate::backend::gpu::memory::place_of;
use crate::backend::gpu::program::{NONE, Program};
use crate::backend::gpu::room::{Needs, Room};
use crate::backend::gpu::shaders::THREADS;
use crate::backend::gpu::watchdog::Work;
use crate::backend::gpu::weights::GpuWeights;
use crate::backend::{Layout, VectorId};
use crate::step::{PAGE_TOKENS, Span, row_count, wanted_rows, with_rows};
use std::collections::HashMap;
use std::sync::Arc;

pub struct Planner {
    pub(super) weights: Arc<GpuWeights>,
    pub(super) layout: Arc<Layout>,
    pub room: Room,
    pub program: Program,
    /// The multiplications so far, and the most that one row has needed for a chunk of attention.
    pub work: Work,
    pub(super) chunk_words: usize,
    pub(super) places: Places,
    /// For each shape of attention layer that this pass has met.
    pub(super) batches: HashMap<BatchShape, Arc<[Batch]>>,
    all: Arena,
    wanted: Arena,
}

/// Where things are in the table.
#[derive(Default)]
pub(super) struct Places {
    /// For each rotary embedding.
    pub rotations_at: Vec<u32>,
    pub wanted_at: u32,
    pub spans_at: u32,
}

impl Planner {
    pub fn new(weights: Arc<GpuWeights>, layout: Arc<Layout>) -> Self {
        Self {
            program: Program::new(weights.device.limits().grid),
            weights,
            layout,
            room: Room::default(),
            work: Work::default(),
            chunk_words: 0,
            places: Places::default(),
            batches: HashMap::new(),
            all: Arena::default(),
            wanted: Arena::default(),
        }
    }

    pub fn begin(&mut self, spans: &[Span]) {
        self.program.clear();
        self.work = Work::default();
        self.batches.clear();
        self.all.begin(0, row_count(spans));
        self.wanted.begin(self.room.wanted_at(), wanted_rows(spans).count());

        self.tell_rows(spans);
        self.tell_rotations(spans);
        self.places.wanted_at = self.program.tell(wanted_rows(spans).map(|row| row as u32));
        let runs = with_rows(spans).flat_map(|(span, rows)| [rows.start, rows.len(), span.state.map_or(0, place_of)]);
        self.places.spans_at = self.program.tell(runs.map(|word| word as u32));
    }

    /// What any row needs, once a pass of one row has been planned.
    pub fn needs(&self, result: Option<&Rows>) -> Needs {
        Needs {
            row_words: self.all.peak_words,
            wanted_words: self.wanted.peak_words,
            result_words: result.map_or(0, Rows::stride),
            chunk_words: self.chunk_words,
            table_words: self.program.table.len(),
        }
    }

    pub(super) fn rows(&mut self, of: Whose, width: usize) -> Rows {
        self.rows_for_each(of, 1, width)
    }

    pub(super) fn rows_for_each(&mut self, of: Whose, each: usize, width: usize) -> Rows {
        match of {
            Whose::All => self.all.take(of, each, width),
            Whose::Wanted => self.wanted.take(of, each, width),
        }
    }

    pub(super) fn vector_at(&self, vector: impl Into<Option<VectorId>>) -> u32 {
        vector.into().map_or(NONE, |vector| self.weights.vector_at(vector))
    }

    /// Each row's token, position and list of pages, and then those lists.
    fn tell_rows(&mut self, spans: &[Span]) {
        let page_count = |span: &Span| span.positions().end.div_ceil(PAGE_TOKENS);
        let mut list_at = 3 * row_count(spans);
        for span in spans {
            for (&token, position) in span.tokens.iter().zip(span.positions()) {
                self.program.tell([token, position as u32, list_at as u32]);
            }
            list_at += page_count(span);
        }
        for span in spans {
            self.program.tell(span.pages[..page_count(span)].iter().map(|&page| place_of(page) as u32));
        }
    }

    /// They are computed here, since a GPU's sines are coarse for large angles.
    fn tell_rotations(&mut self, spans: &[Span]) {
        self.places.rotations_at.clear();
        let mut rotations = Vec::new();
        for rope in &self.layout.ropes {
            for position in spans.iter().flat_map(Span::positions) {
                rope.push(position, &mut rotations);
            }
            self.places.rotations_at.push(self.program.tell(rotations.drain(..).map(f32::to_bits)));
        }
    }
}

/// The workgroups that cover a row, where each thread takes four columns.
pub(super) fn sweeps(width: usize) -> usize {
    width.div_ceil(4 * THREADS)
}
