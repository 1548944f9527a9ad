//! Runs a trial's exercises on the CPU, and on the GPU in steps of each size that takes another way through a shader.

use super::exercise::Exercise;
use super::specimen::Specimen;
use super::trial::{Trial, VOCABULARY};
use crate::backend::gpu::backend::Gpu;
use crate::backend::gpu::device::Device;
use crate::backend::gpu::room::Demand;
use crate::backend::gpu::shaders::Abilities;
use crate::backend::{Backend, in_passes};
use crate::error::Result;
use crate::step::{Kind, PAGE_TOKENS, Slot, Slots, Span, Token};
use std::sync::Arc;

/// How a sequence's rows are dealt into steps.
#[derive(Clone, Copy)]
struct Steps {
    rows: usize,
    /// The rows of another sequence, which come before them in each step.
    neighbours: usize,
}

/// As a reply is decoded alone, and as it is with drafts and beside another.
const SMALL_STEPS: [Steps; 2] = [Steps { rows: 1, neighbours: 0 }, Steps { rows: 5, neighbours: 2 }];

pub fn first_fault(device: &Arc<Device>, abilities: Abilities, trial: Trial) -> Result<Option<String>> {
    let mut specimen = Specimen::new();
    let exercises = trial.exercises(&mut specimen)?;
    let placed = specimen.place(device, abilities, 1)?;
    let rows = trial.rows();
    let tokens: Vec<Token> = (0..rows).map(|row| (row * 7 % VOCABULARY) as Token).collect();

    for (number, exercise) in (1..).zip(&exercises) {
        let demand = Demand { rows, context: rows };
        let mut gpu = Gpu::new(&placed.on_gpu, &placed.layout, demand, |gpu, spans| exercise.forward(gpu, spans))?;
        let at_once = Steps { rows, neighbours: 0 };
        let expected = results(&mut placed.cpu(), exercise, &tokens, at_once)?;
        let together = results(&mut gpu, exercise, &tokens, at_once)?;
        if !is_near(&together, &expected, trial.tolerance()) {
            return Ok(Some(format!("its results differ from the CPU's ({trial:?}, exercise {number})")));
        }
        for steps in SMALL_STEPS {
            if results(&mut gpu, exercise, &tokens, steps)? != together {
                return Ok(Some(format!(
                    "a row's result depends on the rows beside it ({trial:?}, exercise {number})"
                )));
            }
        }
    }
    Ok(None)
}

/// For one new sequence.
fn results<B: Backend>(backend: &mut B, exercise: &Exercise, tokens: &[Token], steps: Steps) -> Result<Vec<f32>> {
    let (pages, state) = new_sequence(backend.slots(), tokens.len())?;
    let (other_pages, other_state) = new_sequence(backend.slots(), tokens.len())?;
    let mut out = Vec::new();
    for (index, own) in tokens.chunks(steps.rows).enumerate() {
        let start = index * steps.neighbours;
        let neighbour =
            Span { tokens: &tokens[..steps.neighbours], start, pages: &other_pages, state: other_state, wanted: 0 };
        let own = Span { tokens: own, start: index * steps.rows, pages: &pages, state, wanted: own.len() };
        let spans: &[Span] = if steps.neighbours > 0 { &[neighbour, own] } else { &[own] };
        in_passes(backend, spans, &|| false, &mut out, |backend, spans| exercise.forward(backend, spans))?;
    }
    for slot in pages.into_iter().chain(other_pages).chain(state).chain(other_state) {
        backend.slots().free(slot);
    }
    Ok(out)
}

fn new_sequence(slots: &mut dyn Slots, len: usize) -> Result<(Vec<Slot>, Option<Slot>)> {
    let pages = (0..len.div_ceil(PAGE_TOKENS)).map(|_| slots.allocate(Kind::Page)).collect::<Result<_>>()?;
    Ok((pages, Some(slots.allocate(Kind::State)?)))
}

/// A NaN is near nothing.
fn is_near(found: &[f32], expected: &[f32], tolerance: f32) -> bool {
    let largest = expected.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    let is_close = |(found, expected): (&f32, &f32)| (found - expected).abs() <= tolerance * largest;
    found.len() == expected.len() && found.iter().zip(expected).all(is_close)
}
