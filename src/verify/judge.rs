//! Comparing an answer with a cold run's. No comparison has a tolerance.

use super::stage::{Progress, Stage, Verdict};
use crate::runtime::probe::{self, Evidence};
use crate::{Error, FinishReason, Home, Options, Origin, Prompt, Request, Result, Runtime, Sequence, Settings};
use std::collections::HashMap;
use std::ops::ControlFlow;

/// The limit of a reply, unless the settings have one.
pub const REPLY_TOKENS: usize = 24;

pub struct Judge<'a> {
    base: Runtime,
    /// It shares the weights and nothing else, reuses nothing and drafts nothing.
    cold: Runtime,
    cold_answers: HashMap<Vec<u32>, Evidence>,
    scratch: tempfile::TempDir,
    on_progress: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    pub settings: Settings,
    pub stages: Vec<Stage>,
}

/// What must hold of an answer. All but the last ask for the cold run's very bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Same,
    Reuse,
    FromDisk,
    NoReuse,
    Difference,
}

impl<'a> Judge<'a> {
    pub fn new(
        base: &Runtime,
        mut settings: Settings,
        on_progress: &'a mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self> {
        settings.max_tokens.get_or_insert(REPLY_TOKENS);
        let mut options = base.options().clone();
        options.cache = false;
        options.drafts = false;
        #[cfg(test)]
        probe::plant(&mut options, None);
        Ok(Self {
            base: base.clone(),
            cold: probe::sibling(base, options)?,
            cold_answers: HashMap::new(),
            scratch: tempfile::tempdir()
                .map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), cause))?,
            on_progress,
            // Without these, two runs would differ by chance.
            settings: settings.seeded().dated(),
            stages: Vec::new(),
        })
    }

    /// A scratch home of this name.
    pub fn home(&self, name: &str) -> Home {
        Home::at(self.scratch.path().join(name))
    }

    /// A fresh runtime with an empty cache.
    pub fn runtime(&self) -> Result<Runtime> {
        self.runtime_with(|_| {})
    }

    /// The same with the K/V files of a scratch home.
    pub fn runtime_in(&self, home: &str) -> Result<Runtime> {
        self.runtime_with(|options| options.home = Some(self.home(home)))
    }

    pub fn runtime_with(&self, change: impl FnOnce(&mut Options)) -> Result<Runtime> {
        fresh_sibling(&self.base, change)
    }

    /// A fresh runtime on a reply's own model, which is loaded unless it is the one being verified.
    pub fn runtime_for(&self, origin: &Origin) -> Result<Runtime> {
        let own = self.base.saved_model();
        let is_loaded = origin.fingerprint == self.base.fingerprint() || origin.model == own;
        let loaded = if is_loaded { Ok(self.base.clone()) } else { self.base.open_beside(&origin.model) };
        let base = match loaded {
            // Its files are in another place on this machine.
            Err(_) if origin.model.short_name() == own.short_name() => self.base.clone(),
            outcome => outcome?,
        };
        fresh_sibling(&base, |options| options.context = origin.model.context)
    }

    pub fn sequence(&self, runtime: &Runtime) -> Sequence {
        let mut sequence = Sequence::new(runtime);
        sequence.settings = self.settings.clone();
        sequence
    }

    pub fn request(&self, prompt: Prompt) -> Request {
        Request::new(prompt, &self.settings)
    }

    /// Gives the caller a chance to stop.
    pub fn flow(&mut self) -> ControlFlow<()> {
        (self.on_progress)(Progress::Waiting)
    }

    pub fn report(&mut self, progress: Progress) -> Result<()> {
        ensure!((self.on_progress)(progress).is_continue(), Error::interrupted());
        Ok(())
    }

    pub fn record(&mut self, stage: Stage) -> Result<()> {
        self.report(Progress::Compared(&stage))?;
        self.stages.push(stage);
        Ok(())
    }

    /// Adds `question` to a sequence that should hold `before`, and records how its answer compares.
    pub fn ask(
        &mut self,
        name: &str,
        sequence: &mut Sequence,
        before: &[u32],
        question: &[u32],
        expect: Expect,
    ) -> Result<()> {
        let stage = self.try_question(sequence, before, question, expect)?;
        self.record(Stage { name: name.into(), ..stage })
    }

    /// The same, recording nothing.
    pub fn try_question(
        &mut self,
        sequence: &mut Sequence,
        before: &[u32],
        question: &[u32],
        expect: Expect,
    ) -> Result<Stage> {
        probe::push(sequence, question);
        let answer = probe::generate(sequence, self.settings.max_tokens.unwrap_or(REPLY_TOKENS))?;
        self.compare(&[before, question].concat(), answer, expect)
    }

    pub fn compare(&mut self, prompt: &[u32], answer: Evidence, expect: Expect) -> Result<Stage> {
        if !self.cold_answers.contains_key(prompt) {
            let cold = probe::answer(&self.cold.clone(), self.request(Prompt::tokens(prompt)), |_| self.flow())?;
            ensure!(cold.reply.finish_reason != FinishReason::Interrupted, Error::interrupted());
            self.cold_answers.insert(prompt.into(), cold);
        }
        self.report(Progress::Waiting)?;
        Ok(judged(answer, &self.cold_answers[prompt], expect))
    }

    pub fn forget_cold_answers(&mut self) {
        self.cold_answers.clear();
    }
}

fn fresh_sibling(base: &Runtime, change: impl FnOnce(&mut Options)) -> Result<Runtime> {
    let mut options = base.options().clone();
    options.cache = true;
    options.cache_bytes = None;
    options.home = None;
    options.disk_cache_bytes = u64::MAX;
    // Files are damaged on purpose.
    options.on_notice(|_| {});
    change(&mut options);
    probe::sibling(base, options)
}

fn judged(answer: Evidence, cold: &Evidence, expect: Expect) -> Stage {
    let is_same = answer.reply.token_ids == cold.reply.token_ids && bits(&answer).eq(bits(cold));
    let largest_difference = largest_difference(&answer, cold);
    let reply = answer.reply;
    let passed = match expect {
        Expect::Same => is_same,
        Expect::Reuse => is_same && reply.cached_tokens > 0,
        Expect::FromDisk => is_same && reply.disk_tokens > 0,
        Expect::NoReuse => is_same && reply.cached_tokens == 0,
        Expect::Difference => !is_same && reply.approximate,
    };
    Stage {
        name: String::new(),
        result: Verdict::of(passed),
        cached_tokens: reply.cached_tokens,
        computed_tokens: reply.prompt_tokens - reply.cached_tokens,
        total_ms: reply.total_ms,
        cold_ms: cold.reply.total_ms,
        largest_difference,
        text: if reply.text.is_empty() { reply.reasoning.unwrap_or_default() } else { reply.text },
    }
}

fn bits(evidence: &Evidence) -> impl Iterator<Item = u32> {
    evidence.logits.iter().flatten().map(|logit| logit.to_bits())
}

/// Once the tokens part, later logits answer different questions, and are left out.
fn largest_difference(one: &Evidence, other: &Evidence) -> Option<f32> {
    let same_tokens = one.reply.token_ids.iter().zip(&other.reply.token_ids).take_while(|(a, b)| a == b).count();
    let rows = one.logits.iter().zip(&other.logits).take(same_tokens + 1);
    rows.flat_map(|(a, b)| a.iter().zip(b)).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp)
}
