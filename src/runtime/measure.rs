//! Perplexity and speed, of this runtime and of stock candle-transformers.

use super::{Event, Prompt, Request, Runtime, Settings, Storing, Work};
use crate::engine::Sampling;
use crate::error::Result;
use crate::model::reference::Reference;
use crate::step::Token;
use std::ops::ControlFlow;
use std::time::Instant;

/// The sizes of one run of a benchmark, in tokens.
#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub prefill: usize,
    pub decode: usize,
    /// How much is in the context before either begins.
    pub depth: usize,
}

impl Runtime {
    /// The log-probabilities of `tokens`, from the second on, with nothing before them.
    pub(crate) fn score(&self, tokens: &[Token], on_event: impl FnMut(Event) -> ControlFlow<()>) -> Result<Vec<f32>> {
        let settings = Settings { logprobs: Some(0), ..Settings::default() };
        let finished = self.finish(
            Request { work: Work::Score, ..Request::new(Prompt::of_tokens(tokens.into()), &settings) },
            on_event,
        )?;
        if finished.reply.token_ids.len() + 1 < tokens.len() {
            Err(crate::Error::interrupted())
        } else {
            Ok(finished.logprobs)
        }
    }

    /// The bytes of weights, and of K/V for each position, that a step on the CPU reads.
    pub(crate) fn streamed_bytes(&self) -> Option<(u64, u64)> {
        let page_bytes = self.model().sizes().bytes(crate::step::Kind::Page);
        Some((self.model().streamed_bytes()?, page_bytes / crate::step::PAGE_TOKENS as u64))
    }

    /// How many bytes a second this runtime's threads can read from memory, at best.
    pub(crate) fn memory_bandwidth(&self) -> f64 {
        crate::backend::cpu::memory_bandwidth(
            &mut self.host().0.pool.with_threads(self.options().thread_count()).lock(),
        )
    }

    pub(crate) fn reference(&self) -> Result<Reference> {
        self.model().reference()
    }

    fn filler(&self, count: usize, variant: usize) -> impl Iterator<Item = Token> {
        let size = self.model().vocabulary();
        (0..count).map(move |index| ((100 + variant + index * 7919) % size) as Token)
    }

    /// Prefill and decode speeds for each run. Only the depth is reused, and nothing is drafted.
    pub(crate) fn bench(
        &self,
        work: Workload,
        runs: usize,
        mut on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<Vec<[f64; 2]>> {
        let needed = work.depth.saturating_add(work.prefill.max(work.decode)).saturating_add(2);
        if needed > self.context() {
            return Err(self.too_long(needed));
        }
        let runtime = self.sibling_with(|options| {
            (options.cache, options.drafts, options.cache_bytes, options.disk_cache_bytes) = (true, false, Some(0), 0)
        })?;
        let mut run = |fresh: usize, variant: usize, generated: usize| {
            let tokens = self.filler(work.depth, 0).chain(self.filler(fresh, variant)).collect();
            let settings = Settings {
                sampling: Sampling { temperature: 0.0, ..Sampling::default() },
                max_tokens: Some(generated),
                ..Settings::default()
            };
            let work = if generated == 0 { Work::Prefill } else { Work::GenerateAll };
            let settings = if generated == 0 { Settings::default() } else { settings };
            let finished = runtime.finish(
                Request { work, storing: Storing::Never, ..Request::new(Prompt::of_tokens(tokens), &settings) },
                &mut on_event,
            )?;
            if finished.reply.token_ids.len() < generated { Err(crate::Error::interrupted()) } else { Ok(finished) }
        };
        let _depth = (work.depth > 0).then(|| run(0, 0, 0)).transpose()?;
        // This touches every weight once.
        run(1, 0, 1)?;
        let measure = |index: usize| {
            let prefill = run(work.prefill, 2 * index + 1, 1)?.reply;
            let decode = run(1, 2 * index + 2, work.decode + 1)?.reply;
            Ok([
                (prefill.prompt_tokens - prefill.cached_tokens) as f64 * 1000.0 / prefill.first_token_ms,
                decode.decode_tps(),
            ])
        };
        (0..runs).map(measure).collect()
    }

    /// The same for stock candle-transformers, which can't be cut back and so reads the depth again each time.
    pub(crate) fn bench_reference(&self, work: Workload, runs: usize) -> Result<Vec<[f64; 2]>> {
        let mut reference = self.reference()?;
        reference.feed(&[0])?;
        let mut rate = |count: usize, at_once: usize| -> Result<f64> {
            reference.reset();
            if work.depth > 0 {
                reference.feed(&self.filler(work.depth, 0).collect::<Vec<_>>())?;
            }
            let (tokens, started) = (self.filler(count, 1).collect::<Vec<_>>(), Instant::now());
            tokens.chunks(at_once).try_for_each(|tokens| reference.feed(tokens).map(drop))?;
            Ok(count as f64 / started.elapsed().as_secs_f64())
        };
        (0..runs).map(|_| Ok([rate(work.prefill, work.prefill)?, rate(work.decode, 1)?])).collect()
    }
}
