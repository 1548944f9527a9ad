//! A rotary embedding, and what it does to a head at one position.

use crate::kernels::rowwise::push_rotation;

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    pub frequencies: Vec<f32>,
    /// What the rotated dimensions are also multiplied by.
    pub magnitude: f32,
    pub growth: Option<Growth>,
}

/// Makes later positions larger, by `1 + rate * ln(1 + the whole periods before them)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub rate: f32,
    pub period: usize,
}

impl Rope {
    /// How many dimensions of a head it rotates. One position's rotation has as many floats.
    pub fn rotated_dim(&self) -> usize {
        2 * self.frequencies.len()
    }

    /// Appends the scaled cosines, and then the sines, of a position.
    pub(super) fn push(&self, position: usize, rotations: &mut Vec<f32>) {
        let start = rotations.len();
        push_rotation(&self.frequencies, position as f32, rotations);
        let grown = |Growth { rate, period }| 1.0 + rate * libm::logf((1 + position / period) as f32);
        let factor = self.magnitude * self.growth.map_or(1.0, grown);
        for value in &mut rotations[start..] {
            *value *= factor;
        }
    }
}
