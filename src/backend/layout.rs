//! A model's small weights, and where each layer lies in a page or a state. It is the same on every back end.

use super::rope::Rope;
use crate::kernels::delta::Delta;
use crate::kernels::page::Section;
use crate::step::SlotSizes;
use std::ops::Range;

/// Everything but the matrices that a back end holds for a model.
#[derive(Debug, Default)]
pub struct Layout {
    pub vectors: Vec<Vec<f32>>,
    pub ropes: Vec<Rope>,
    /// The layers that have K/V of their own, in their order in a page.
    pub page_layers: Vec<PageLayer>,
    /// The recurrent layers, in their order in a state.
    pub deltas: Vec<Delta>,
}

impl Layout {
    pub fn page_bytes(&self) -> usize {
        self.sections().map(Section::bytes).sum()
    }

    pub fn sizes(&self) -> SlotSizes {
        SlotSizes {
            page_layers: self.sections().map(Section::bytes).collect(),
            state_layers: self.deltas.iter().map(|delta| size_of::<f32>() * delta.state_len()).collect(),
        }
    }

    pub(super) fn sections(&self) -> impl Iterator<Item = Section> {
        self.page_layers.iter().map(|layer| layer.section)
    }

    /// Zeroes every layer's positions of a page from `first` on.
    pub(super) fn clear_from(&self, page: &mut [u8], first: usize) {
        for section in self.sections() {
            section.clear_from(page, first);
        }
    }

    /// Where a recurrent layer lies in a state, counted in floats.
    pub(super) fn state_range(&self, index: usize) -> Range<usize> {
        let start: usize = self.deltas[..index].iter().map(|delta| delta.state_len()).sum();
        start..start + self.deltas[index].state_len()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PageLayer {
    pub section: Section,
    /// What its keys were rotated by.
    pub rope: Option<RopeId>,
}

#[derive(Clone, Copy, Debug)]
pub struct VectorId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RopeId(pub usize);

/// A recurrent layer's own vectors.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// Which of the layout's recurrent layers this is.
    pub index: usize,
    /// `[tap][channel]`
    pub filter: VectorId,
    /// Each value head's decay rate, which is negative.
    pub rate: VectorId,
    pub bias: VectorId,
}
