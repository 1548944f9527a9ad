//! One step: schedule, run, sample, commit.

use super::active::Active;
use super::core::Core;
use crate::error::{ErrorKind, Result, Setting};
use crate::step::Span;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

impl Core {
    pub(super) fn step(&mut self) {
        self.end_where(Active::is_cancelled);
        self.admit();
        let started = Instant::now();
        self.plan();
        self.timings.sampling += started.elapsed();
        self.reserve();
        let outcome = self.run();
        self.commit(outcome);
    }

    fn run(&mut self) -> Result<()> {
        let scheduled = || self.running.iter().filter(|(active, _)| !active.rows.is_empty());
        let spans: Vec<Span> = scheduled()
            .map(|(active, trail)| Span {
                tokens: &active.rows,
                start: active.computed,
                pages: trail.pages(),
                state: trail.state(),
                wanted: active.wanted(),
            })
            .collect();
        if spans.is_empty() {
            return Ok(());
        }
        let unwanted =
            |active: &Active| active.is_cancelled() || (active.job.background && self.unseen.load(Relaxed) > 0);
        let started = Instant::now();
        self.runner.step(&spans, &|| scheduled().all(|(active, _)| unwanted(active)), &mut self.logits)?;

        // One NaN anywhere in a row's pass spreads to all of its logits.
        let row_len = (self.logits.len() / spans.iter().map(|span| span.wanted).sum::<usize>().max(1)).max(1);
        let finite = self.logits.iter().step_by(row_len).all(|logit| !logit.is_nan());
        ensure!(
            finite,
            error!(Model, "the model computed NaN, so its weights are damaged or overflow this type")
                .with_hint(phrase!["get the model again, or use ", Setting::Dtype, " f32"])
        );

        let (timings, elapsed) = (&mut self.timings, started.elapsed());
        let rows: usize = spans.iter().map(|span| span.tokens.len()).sum();
        let prompt_rows: usize =
            scheduled().filter(|(active, _)| active.generated() == 0).map(|(active, _)| active.rows.len()).sum();
        timings.prefill += elapsed.mul_f64(prompt_rows as f64 / rows as f64);
        timings.decode += elapsed.mul_f64((rows - prompt_rows) as f64 / rows as f64);
        timings.prefill_tokens += prompt_rows;
        match rows {
            1 if timings.single_row.is_zero() => timings.single_row = elapsed,
            1 => timings.single_row = (3 * timings.single_row + elapsed) / 4,
            8.. => {
                timings.long_row = elapsed / rows as u32;
                self.cache.stats_mut().timed_tokens += rows as u64;
                self.cache.stats_mut().timed_seconds += elapsed.as_secs_f64();
            }
            _ => {}
        }
        Ok(())
    }

    fn commit(&mut self, outcome: Result<()>) {
        let (slots, mut logits) = (self.runner.slots(), &self.logits[..]);
        let wanted: usize =
            self.running.iter().filter(|(active, _)| !active.rows.is_empty()).map(|(active, _)| active.wanted()).sum();
        let vocabulary = logits.len() / wanted.max(1);
        for (active, trail) in self.running.iter_mut().filter(|(active, _)| !active.rows.is_empty()) {
            if outcome.is_err() {
                self.cache.settle(slots, trail, false);
                continue;
            }
            let (started, snapshot, generated) = (Instant::now(), active.next_snapshot(), active.generated());
            let real_rows = active.absorb(
                logits.split_off(..active.wanted() * vocabulary).expect("each wanted row has logits"),
                &mut self.sampler,
            );
            self.timings.sampling += started.elapsed();
            self.timings.generated_tokens += active.generated() - generated;

            // A page simply ignores a wrong draft. A state can't, so it goes back, and the right rows run again.
            let keep = real_rows == active.rows.len() || !self.cache.is_recurrent();
            self.cache.settle(slots, trail, keep);
            active.computed += if keep { real_rows } else { 0 };
            let keys = &active.keys[..active.computed];
            self.cache.commit(slots, trail, keys);
            let at_edge = self.cache.is_recurrent() && snapshot == Some(active.computed);
            let prompt_is_awaited =
                generated == 0 && active.generated() > 0 && !self.waiting.is_empty() && !self.cache.is_recurrent();
            if at_edge || prompt_is_awaited {
                self.cache.snapshot(slots, trail, keys);
            }
        }
        let failure = outcome.err().filter(|cause| cause.kind() != ErrorKind::Interrupted);
        for index in (0..self.running.len()).rev() {
            let active = &self.running[index].0;
            match (&failure, active.finish) {
                (Some(cause), _) if !active.rows.is_empty() => self.end(index, Err(cause.clone())),
                (_, Some(finish)) => self.end(index, Ok(finish)),
                _ => {}
            }
        }
    }
}
