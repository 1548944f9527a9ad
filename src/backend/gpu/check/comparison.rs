//! Runs a trial's exercises on the CPU, and on the GPU both with all rows at once and with one at a time.

use super::exercise::Exercise;
use super::specimen::Specimen;
use super::trial::{Trial, VOCABULARY};
use crate::backend::gpu::backend::Gpu;
use crate::backend::gpu::device::Device;
use crate::backend::gpu::room::Demand;
use crate::backend::gpu::shaders::Abilities;
use crate::backend::{Backend, in_passes};
use crate::error::Result;
use crate::step::{Kind, PAGE_TOKENS, Span, Token};
use std::sync::Arc;

pub fn first_fault(device: &Arc<Device>, abilities: Abilities, trial: Trial) -> Result<Option<String>> {
    let mut specimen = Specimen::new();
    let exercises = trial.exercises(&mut specimen)?;
    let placed = specimen.place(device, abilities, 1)?;
    let rows = trial.rows();
    let tokens: Vec<Token> = (0..rows).map(|row| (row * 7 % VOCABULARY) as Token).collect();

    for (number, exercise) in (1..).zip(&exercises) {
        let demand = Demand { rows, context: rows };
        let mut gpu = Gpu::new(&placed.on_gpu, &placed.layout, demand, |gpu, spans| exercise.forward(gpu, spans))?;
        let expected = results(&mut placed.cpu(), exercise, &tokens, rows)?;
        let together = results(&mut gpu, exercise, &tokens, rows)?;
        if !is_near(&together, &expected, trial.tolerance()) {
            return Ok(Some(format!("its results differ from the CPU's ({trial:?}, exercise {number})")));
        }
        if results(&mut gpu, exercise, &tokens, 1)? != together {
            return Ok(Some(format!("a row's result depends on the rows beside it ({trial:?}, exercise {number})")));
        }
    }
    Ok(None)
}

/// For one new sequence, taken this many rows to a step.
fn results<B: Backend>(backend: &mut B, exercise: &Exercise, tokens: &[Token], step_rows: usize) -> Result<Vec<f32>> {
    let slots = backend.slots();
    let pages = tokens.chunks(PAGE_TOKENS).map(|_| slots.allocate(Kind::Page)).collect::<Result<Vec<_>>>()?;
    let state = Some(slots.allocate(Kind::State)?);
    let mut out = Vec::new();
    for (start, tokens) in (0..).step_by(step_rows).zip(tokens.chunks(step_rows)) {
        let span = Span { tokens, start, pages: &pages, state, wanted: tokens.len() };
        in_passes(backend, &[span], &|| false, &mut out, |backend, spans| exercise.forward(backend, spans))?;
    }
    Ok(out)
}

/// A NaN is near nothing.
fn is_near(found: &[f32], expected: &[f32], tolerance: f32) -> bool {
    let largest = expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= tolerance * largest)
}
