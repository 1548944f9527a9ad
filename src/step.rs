//! The contract between the engine and a model. Each side knows this file and not the other.

use crate::error::Result;
use std::ops::Range;
use std::sync::Arc;

pub use crate::kernels::aligned::Aligned;
pub use crate::kernels::page::PAGE_TOKENS;

pub type Token = u32;

/// A model on a device.
pub trait Runner: Send {
    fn slots(&mut self) -> &mut dyn Slots;

    /// Writes the rows' K/V, advances the states, and replaces `logits` with those of the wanted rows, in order.
    ///
    /// `abandon` is asked between layers. If it says yes, or the step fails, the spans' states are spoilt.
    fn step(&mut self, spans: &[Span], abandon: &dyn Fn() -> bool, logits: &mut Vec<f32>) -> Result<()>;

    /// The content of page `index` of a sequence of `len` positions once `erased` is cut out and later keys are
    /// rotated to their new positions.
    fn shifted_page(&mut self, pages: &[Slot], len: usize, erased: Range<usize>, index: usize) -> Result<Bytes>;
}

/// One sequence's rows in a step.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub tokens: &'a [Token],
    /// The position of the first token.
    pub start: usize,
    /// The sequence's pages from position 0. Those that the rows fall in belong to it alone.
    pub pages: &'a [Slot],
    pub state: Option<Slot>,
    /// How many of the last rows need logits.
    pub wanted: usize,
}

impl Span<'_> {
    pub fn positions(&self) -> Range<usize> {
        self.start..self.start + self.tokens.len()
    }
}

/// Each span with its rows in the step.
pub fn with_rows<'a>(spans: &'a [Span<'a>]) -> impl Iterator<Item = (&'a Span<'a>, Range<usize>)> {
    spans.iter().scan(0, |next_row, span| {
        let rows = *next_row..*next_row + span.tokens.len();
        *next_row = rows.end;
        Some((span, rows))
    })
}

pub fn row_count(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.tokens.len()).sum()
}

/// The spans of a step's first `count` rows, and those of the rest.
pub fn split_rows<'a>(spans: &[Span<'a>], mut count: usize) -> (Vec<Span<'a>>, Vec<Span<'a>>) {
    let mut first = Vec::new();
    let mut rest = Vec::new();
    for span in spans {
        let (before, after) = span.tokens.split_at(count.min(span.tokens.len()));
        count -= before.len();
        let wanted_after = span.wanted.min(after.len());
        if !before.is_empty() {
            first.push(Span { tokens: before, wanted: span.wanted - wanted_after, ..*span });
        }
        if !after.is_empty() {
            rest.push(Span { tokens: after, start: span.start + before.len(), wanted: wanted_after, ..*span });
        }
    }
    (first, rest)
}

/// The step's rows that need logits.
pub fn wanted_rows<'a>(spans: &'a [Span<'a>]) -> impl Iterator<Item = usize> {
    with_rows(spans).flat_map(|(span, rows)| rows.end - span.wanted..rows.end)
}

/// Rows of a step that fall in one page.
pub struct PageWrite {
    pub page: Slot,
    /// The first row's place in the page.
    pub first: usize,
    pub rows: Range<usize>,
}

/// Where the K/V of all the step's rows goes.
pub fn page_writes<'a>(spans: &'a [Span<'a>]) -> impl Iterator<Item = PageWrite> {
    with_rows(spans).flat_map(|(span, rows)| {
        let positions = span.positions();
        let row_of = move |position: usize| rows.start + position - span.start;
        let indices = positions.start / PAGE_TOKENS..positions.end.div_ceil(PAGE_TOKENS);
        indices.map(move |index| {
            let start = positions.start.max(index * PAGE_TOKENS);
            let end = positions.end.min((index + 1) * PAGE_TOKENS);
            PageWrite { page: span.pages[index], first: start % PAGE_TOKENS, rows: row_of(start)..row_of(end) }
        })
    })
}

/// A place in the device's memory that holds one page or one recurrent state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub u32);

impl Slot {
    pub fn at(index: usize) -> Self {
        Self(u32::try_from(index).expect("there are fewer than 2^32 slots"))
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Every layer's keys and values for up to [`PAGE_TOKENS`] positions.
    Page,
    /// Every recurrent layer's state at one position.
    State,
}

/// A slot's content, off the device.
pub type Bytes = Arc<Aligned<u8>>;

/// The size of each layer's part of a slot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotSizes {
    pub page_layers: Vec<usize>,
    /// Empty unless the model is recurrent.
    pub state_layers: Vec<usize>,
}

impl SlotSizes {
    pub fn layers(&self, kind: Kind) -> &[usize] {
        match kind {
            Kind::Page => &self.page_layers,
            Kind::State => &self.state_layers,
        }
    }

    pub fn bytes(&self, kind: Kind) -> u64 {
        self.layers(kind).iter().sum::<usize>() as u64
    }

    pub fn is_recurrent(&self) -> bool {
        !self.state_layers.is_empty()
    }
}

/// A device's memory for pages and states.
pub trait Slots {
    /// A new page holds junk. A new state is that of an empty sequence.
    fn allocate(&mut self, kind: Kind) -> Result<Slot>;
    fn free(&mut self, slot: Slot);
    fn duplicate(&mut self, slot: Slot) -> Result<Slot>;
    /// A page's positions from `used` on come out as zeros, since they may hold another sequence's K/V.
    fn export(&mut self, slot: Slot, used: usize) -> Result<Bytes>;
    fn import(&mut self, kind: Kind, bytes: Bytes) -> Result<Slot>;
}
