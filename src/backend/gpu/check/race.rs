//! Times a GPU against the CPU, on the products that most of a chat's turn goes to.

use super::records::Records;
use super::specimen::Specimen;
use crate::backend::gpu::backend::Gpu;
use crate::backend::gpu::device::Device;
use crate::backend::gpu::room::Demand;
use crate::backend::gpu::shaders::{Abilities, Shader};
use crate::backend::{Backend, Format, MatrixId, in_passes};
use crate::error::Result;
use crate::platform;
use crate::step::{PAGE_TOKENS, Slot, Span};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Instant;

/// Together they take more than nearly any cache holds.
const MATRICES: usize = 30;
const WIDTH: usize = 2048;
/// A turn is taken to have as many tokens in its prompt as in its reply.
const PROMPT_ROWS: usize = 64;
/// The best of these many counts, since the first warms the device up.
const ROUNDS: usize = 3;
/// A round this slow isn't repeated.
const HOPELESS_SECONDS: f64 = 2.0;
/// A GPU must be this much faster, since the CPU gives the same replies on every machine.
const MARGIN: f64 = 1.25;

/// The seconds that each took for a token of a prompt and one of a reply.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Race {
    pub gpu_seconds: f64,
    pub cpu_seconds: f64,
}

impl Race {
    pub fn speedup(self) -> f64 {
        self.cpu_seconds / self.gpu_seconds
    }

    pub fn is_won(self) -> bool {
        self.speedup() >= MARGIN
    }
}

/// The CPU runs on all its cores, whatever a runtime's threads, so that they never change the device and its replies.
pub fn race(device: &Arc<Device>, abilities: Abilities, records: &Records) -> Result<Race> {
    let cores = platform::usable_cores();
    let rivals = format!("{} {abilities:?} {} {cores}", device.adapter.identity(), platform::processor_name());
    records.remembered(&format!("race {rivals} {}", Shader::version()), || {
        let mut specimen = Specimen::new();
        let first = specimen.matrix(Format::Q8_0, WIDTH, WIDTH)?;
        let matrices: Vec<MatrixId> = (0..MATRICES).map(|_| specimen.copy_of(first)).collect();
        let placed = specimen.place(device, abilities, cores)?;
        let demand = Demand { rows: PROMPT_ROWS, context: PROMPT_ROWS };
        let mut gpu = Gpu::new(&placed.on_gpu, &placed.layout, demand, |gpu, spans| forward(gpu, spans, &matrices))?;
        Ok(Race { gpu_seconds: seconds(&mut gpu, &matrices)?, cpu_seconds: seconds(&mut placed.cpu(), &matrices)? })
    })
}

fn seconds<B: Backend>(backend: &mut B, matrices: &[MatrixId]) -> Result<f64> {
    let mut seconds = 0.0;
    for rows in [1, PROMPT_ROWS] {
        // Nothing reads or writes the pages.
        let pages = &[Slot(0); PROMPT_ROWS.div_ceil(PAGE_TOKENS)];
        let span = Span { tokens: &[0; PROMPT_ROWS][..rows], start: 0, pages, state: None, wanted: 1 };
        let mut best = f64::INFINITY;
        for _ in 0..ROUNDS {
            let started = Instant::now();
            in_passes(backend, &[span], &|| false, &mut Vec::new(), |backend, spans| {
                forward(backend, spans, matrices)
            })?;
            best = best.min(started.elapsed().as_secs_f64());
            if best > HOPELESS_SECONDS {
                break;
            }
        }
        seconds += best / rows as f64;
    }
    Ok(seconds)
}

fn forward<B: Backend>(backend: &mut B, spans: &[Span], matrices: &[MatrixId]) -> Result<Option<B::Rows>> {
    let x = backend.embed(spans, matrices[0])?;
    let mut sum = backend.embed(spans, matrices[0])?;
    for &matrix in matrices {
        sum = backend.project_onto(sum, &x, matrix)?;
    }
    backend.wanted(spans, &sum).map(Some)
}
