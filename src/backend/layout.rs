//! A model's small weights, and where each layer lies in a page or a state. It is the same on every back end.

use crate::kernels::delta::Delta;
use crate::kernels::page::Section;
use crate::step::SlotSizes;
use std::ops::Range;

/// Everything but the matrices that a back end holds for a model.
#[derive(Debug, Default)]
pub struct Layout {
    pub vectors: Vec<Vec<f32>>,
    /// Each rotary embedding's frequencies.
    pub ropes: Vec<Vec<f32>>,
    /// A page's sections in order, and how their keys were turned.
    pub sections: Vec<(Section, Option<RopeId>)>,
    pub deltas: Vec<Delta>,
}

impl Layout {
    pub fn page_bytes(&self) -> usize {
        self.sections.iter().map(|(section, _)| section.bytes()).sum()
    }

    /// Where a recurrent layer lies in a state, counted in floats.
    pub(super) fn state_range(&self, index: usize) -> Range<usize> {
        let start: usize = self.deltas[..index].iter().map(|delta| delta.state_len()).sum();
        start..start + self.deltas[index].state_len()
    }

    pub fn sizes(&self) -> SlotSizes {
        SlotSizes {
            page_layers: self.sections.iter().map(|(section, _)| section.bytes()).collect(),
            state_layers: self.deltas.iter().map(|delta| 4 * delta.state_len()).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct VectorId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RopeId(pub usize);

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
