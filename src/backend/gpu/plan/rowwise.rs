//! Operations on each row by itself: `shaders/rows/`. Nearly all leave their rows prepared for a product.

use super::arena::{Rows, Whose};
use super::planner::{Planner, sweeps};
use crate::backend::gpu::program::NONE;
use crate::backend::gpu::shaders::Shader;
use crate::backend::{Activation, VectorId};
use bytemuck::{Pod, Zeroable};
use std::ops::Range;

/// What is done to each value in place.
pub enum Change<'a> {
    Keep,
    Add(&'a Rows),
    AddBias(VectorId),
    Scale(f32),
    SoftCap(f32),
    /// Multiplies by the sigmoid of the row's one value here.
    GateRows(&'a Rows),
    /// Activates, and multiplies by these.
    Gate(Activation, &'a Rows),
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct NormArgs {
    x_at: u32,
    out_at: u32,
    width: u32,
    weight_at: u32,
    piece: u32,
    epsilon: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PointwiseArgs {
    operation: u32,
    x_at: u32,
    width: u32,
    other_at: u32,
    number: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PickArgs {
    x_at: u32,
    x_width: u32,
    out_at: u32,
    width: u32,
    list_at: u32,
}

impl Planner {
    pub fn norm(&mut self, x: &Rows, weight: VectorId, epsilon: f32) -> Rows {
        let piece = self.layout.vectors[weight.0].len();
        let out = self.rows(x.of, x.width);
        let args = NormArgs {
            x_at: x.at,
            out_at: out.at,
            width: x.width as u32,
            weight_at: self.vector_at(weight),
            piece: piece as u32,
            epsilon,
        };
        self.program.push(Shader::Norm, None, args, [x.width / piece, x.count, 1]);
        out.is_prepared.set(piece == x.width);
        out
    }

    pub fn changed(&mut self, x: Rows, change: Change) -> Rows {
        self.change(&x, change);
        x
    }

    pub fn columns(&mut self, x: &Rows, columns: Range<usize>) -> Rows {
        let out = self.rows(x.of, columns.len());
        self.pick(x, columns.start, NONE, out)
    }

    pub fn wanted(&mut self, x: &Rows) -> Rows {
        let out = self.rows(Whose::Wanted, x.width);
        self.pick(x, 0, self.places.wanted_at, out)
    }

    pub(super) fn prepare(&mut self, x: &Rows) {
        if !x.is_prepared.get() {
            self.change(x, Change::Keep);
        }
    }

    fn change(&mut self, x: &Rows, change: Change) {
        // The operations' numbers are the shader's.
        let (operation, other_at, number) = match change {
            Change::Keep => (0, NONE, 0.0),
            Change::Add(other) => (1, other.at, 0.0),
            Change::AddBias(bias) => (2, self.vector_at(bias), 0.0),
            Change::Scale(factor) => (3, NONE, factor),
            Change::SoftCap(cap) => (4, NONE, cap),
            Change::GateRows(gates) => (5, gates.at, 0.0),
            Change::Gate(Activation::Silu, gated) => (6, gated.at, 0.0),
            Change::Gate(Activation::Gelu, gated) => (7, gated.at, 0.0),
            Change::Gate(Activation::Sigmoid, gated) => (8, gated.at, 0.0),
            Change::Gate(Activation::Clamped, gated) => (9, gated.at, 0.0),
        };
        let args = PointwiseArgs { operation, x_at: x.at, width: x.width as u32, other_at, number };
        self.program.push(Shader::Pointwise, None, args, [sweeps(x.width), x.count, 1]);
        x.is_prepared.set(true);
    }

    fn pick(&mut self, x: &Rows, first_column: usize, list_at: u32, out: Rows) -> Rows {
        let x_at = x.at + first_column as u32;
        let args = PickArgs { x_at, x_width: x.width as u32, out_at: out.at, width: out.width as u32, list_at };
        self.program.push(Shader::Pick, None, args, [sweeps(out.width), out.count, 1]);
        out.is_prepared.set(true);
        out
    }
}
