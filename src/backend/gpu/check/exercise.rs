//! One operation on random rows, written once for any back end.

use crate::backend::{Activation, Attention, Backend, Experts, MatrixId, Recurrence, RopeId, VectorId};
use crate::error::Result;
use crate::step::Span;
use std::ops::Range;

/// Rows come from matrices, as embeddings do. Those of the first are `x`.
#[derive(Clone, Debug)]
pub struct Exercise {
    pub x: MatrixId,
    pub operation: Operation,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Embed,
    Norm(VectorId),
    Add(MatrixId),
    AddBias(VectorId),
    Scale(f32),
    SoftCap(f32),
    Gate(Activation, MatrixId),
    GateRows(MatrixId),
    Columns(Range<usize>),
    /// Through all three at once, of whose results one is taken.
    Project {
        matrices: [MatrixId; 3],
        taken: usize,
    },
    ProjectOnto {
        sum: MatrixId,
        matrix: MatrixId,
    },
    Consult {
        experts: Experts,
        scores: MatrixId,
    },
    Attend {
        attention: Attention,
        rope: Option<RopeId>,
        sinks: Option<VectorId>,
        keys: MatrixId,
        values: MatrixId,
    },
    Recur {
        layer: Recurrence,
        a: MatrixId,
        b: MatrixId,
    },
}

/// Takes gates from -1 to 1 past where any activation is clamped or flat.
const GATE_SPREAD: f32 = 12.0;

impl Exercise {
    pub fn forward<B: Backend>(&self, backend: &mut B, spans: &[Span]) -> Result<Option<B::Rows>> {
        let result = self.apply(backend, spans)?;
        backend.wanted(spans, &result).map(Some)
    }

    fn apply<B: Backend>(&self, backend: &mut B, spans: &[Span]) -> Result<B::Rows> {
        let x = backend.embed(spans, self.x)?;
        match self.operation {
            Operation::Embed => Ok(x),
            Operation::Norm(weight) => backend.norm(&x, weight, 1e-2),
            Operation::Add(y) => {
                let y = backend.embed(spans, y)?;
                backend.add(x, &y)
            }
            Operation::AddBias(bias) => backend.add_bias(x, bias),
            Operation::Scale(factor) => backend.scale(x, factor),
            Operation::SoftCap(cap) => backend.soft_cap(x, cap),
            Operation::Gate(activation, gated) => {
                let gated = backend.embed(spans, gated)?;
                let gated = backend.scale(gated, GATE_SPREAD)?;
                let gates = backend.scale(x, GATE_SPREAD)?;
                backend.gate(activation, gates, &gated)
            }
            Operation::GateRows(gates) => {
                let gates = backend.embed(spans, gates)?;
                backend.gate_rows(&gates, x)
            }
            Operation::Columns(ref columns) => backend.columns(&x, columns.clone()),
            Operation::Project { matrices, taken } => {
                Ok(backend.project(&x, matrices)?.into_iter().nth(taken).expect("it is one of the three"))
            }
            Operation::ProjectOnto { sum, matrix } => {
                let [sum] = backend.project(&x, [sum])?;
                backend.project_onto(sum, &x, matrix)
            }
            Operation::Consult { ref experts, scores } => {
                let scores = backend.embed(spans, scores)?;
                backend.consult(experts, &scores, &x)
            }
            Operation::Attend { attention, rope, sinks, keys, values } => {
                let keys = backend.embed(spans, keys)?;
                let values = backend.embed(spans, values)?;
                backend.store(spans, attention.section, rope, keys, &values)?;
                backend.attend(spans, attention, rope, sinks, x)
            }
            Operation::Recur { ref layer, a, b } => {
                let a = backend.embed(spans, a)?;
                let a = backend.scale(a, GATE_SPREAD)?;
                let b = backend.embed(spans, b)?;
                backend.recur(spans, layer, x, &a, &b)
            }
        }
    }
}
