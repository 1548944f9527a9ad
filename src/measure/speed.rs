//! Prefill and decode speed, of this runtime and of stock candle-transformers.

use crate::runtime::probe::{self, Reference};
use crate::{Error, Event, Goal, Prompt, Reply, Request, Result, Runtime, Settings, Storing};
use std::ops::ControlFlow;
use std::time::Instant;

/// The sizes of a benchmark. All but `runs` are in tokens.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// The prompt to read.
    pub prefill: usize,
    /// The reply to generate.
    pub decode: usize,
    /// How much is in the context before either begins.
    pub depth: usize,
    /// How many runs to take the median of.
    pub runs: usize,
}

/// Tokens a second.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Speed {
    /// Reading a prompt.
    pub prefill: f64,
    /// Generating.
    pub decode: f64,
}

/// Bytes a second.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Bandwidth {
    /// What decoding reads.
    pub used: f64,
    /// What the runtime's threads can read from memory, at best.
    pub ceiling: f64,
}

impl Default for Workload {
    fn default() -> Self {
        Self { prefill: 512, decode: 128, depth: 0, runs: 3 }
    }
}

/// The runtime's median speeds. Only the depth is reused, and nothing is drafted.
pub fn speed(runtime: &Runtime, work: Workload, mut on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Speed> {
    work.check(runtime)?;
    let mut options = runtime.options().clone();
    options.cache = true;
    options.drafts = false;
    options.cache_bytes = Some(0);
    options.disk_cache_bytes = 0;
    let runtime = probe::sibling(runtime, options)?;

    let depth = filler(&runtime, work.depth, 0);
    let mut holding_depth = None;
    if !depth.is_empty() {
        let mut request = greedy_request(depth.clone());
        request.goal = Goal::Prefill;
        request.hold = true;
        holding_depth.insert(runtime.submit(request)?).watch(&mut on_event)?;
    }
    let mut generate = |fresh: usize, variant: usize, count: usize| -> Result<Reply> {
        let mut request = greedy_request([&depth[..], &filler(&runtime, fresh, variant)].concat());
        request.settings.max_tokens = Some(count);
        let reply = runtime.submit(request)?.watch(&mut on_event)?;
        ensure!(reply.token_ids.len() == count, Error::interrupted());
        Ok(reply)
    };
    // This touches every weight once.
    generate(1, 0, 1)?;
    let mut runs = Vec::new();
    for run in 0..work.runs {
        let read = generate(work.prefill, 2 * run + 1, 1)?;
        let written = generate(1, 2 * run + 2, work.decode + 1)?;
        let prefill = (read.prompt_tokens - read.cached_tokens) as f64 * 1000.0 / read.first_token_ms;
        runs.push(Speed { prefill, decode: written.decode_tps() });
    }
    Ok(medians(&runs))
}

/// The same for stock candle-transformers, on the runtime's checkpoint. It runs on the CPU unless the runtime's device
/// is one of candle's.
pub fn reference_speed(runtime: &Runtime, work: Workload) -> Result<Speed> {
    work.check(runtime)?;
    let mut reference = probe::reference(runtime)?;
    reference.feed(&[0])?;
    let depth = filler(runtime, work.depth, 0);
    let mut runs = Vec::new();
    for _ in 0..work.runs {
        let prefill = reference_rate(&mut reference, &depth, &filler(runtime, work.prefill, 1), work.prefill)?;
        let decode = reference_rate(&mut reference, &depth, &filler(runtime, work.decode, 1), 1)?;
        runs.push(Speed { prefill, decode });
    }
    Ok(medians(&runs))
}

/// Measures the memory, to compare with what decoding at this speed reads. Only our CPU kernels can tell.
pub fn bandwidth(runtime: &Runtime, work: Workload, speed: Speed) -> Option<Bandwidth> {
    let traffic = probe::traffic(runtime)?;
    let mean_positions = (work.depth + work.decode / 2) as u64;
    let step_bytes = traffic.weight_bytes + traffic.position_bytes * mean_positions;
    Some(Bandwidth { used: speed.decode * step_bytes as f64, ceiling: probe::memory_bandwidth(runtime) })
}

impl Workload {
    fn check(&self, runtime: &Runtime) -> Result<()> {
        let needed = self.depth.saturating_add(self.prefill.max(self.decode)).saturating_add(2);
        ensure!(needed <= runtime.context(), probe::too_long(runtime, needed));
        ensure!(
            ![self.prefill, self.decode, self.runs].contains(&0),
            error!(Setting, "the workload has nothing to measure")
                .with_hint("give at least one token of each kind, and one run")
        );
        Ok(())
    }
}

/// Tokens that mean nothing. Two variants differ from the first on.
fn filler(runtime: &Runtime, count: usize, variant: usize) -> Vec<u32> {
    let size = probe::vocabulary(runtime);
    (0..count).map(|index| ((100 + variant + index * 7919) % size) as u32).collect()
}

fn greedy_request(tokens: Vec<u32>) -> Request {
    let mut request = Request::new(Prompt::tokens(tokens), &Settings::default());
    request.settings.sampling.temperature = 0.0;
    request.storing = Storing::Never;
    probe::ignore_end_tokens(&mut request);
    request
}

/// The reference can't be cut back, so it reads the depth again each time.
fn reference_rate(reference: &mut Reference, depth: &[u32], tokens: &[u32], at_once: usize) -> Result<f64> {
    reference.reset();
    if !depth.is_empty() {
        reference.feed(depth)?;
    }
    let started = Instant::now();
    for chunk in tokens.chunks(at_once) {
        reference.feed(chunk)?;
    }
    Ok(tokens.len() as f64 / started.elapsed().as_secs_f64())
}

fn medians(runs: &[Speed]) -> Speed {
    let median = |of: fn(&Speed) -> f64| {
        let mut values: Vec<f64> = runs.iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
    };
    Speed { prefill: median(|run| run.prefill), decode: median(|run| run.decode) }
}
