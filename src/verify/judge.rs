//! Comparing an answer with a cold run's, and the table of results. No comparison has a tolerance.

use crate::cli::interrupt;
use crate::cli::terminal::{self, DIM, GREEN, RED};
use crate::error::{Error, Result};
use crate::runtime::{Finished, Prompt, Request};
use crate::{Options, Runtime, Sequence, Settings};
use serde::Serialize;
use std::collections::HashMap;

/// What must hold of an answer. All but the last ask for the cold run's very bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    Same,
    Reuse,
    FromDisk,
    NoReuse,
    Difference,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Pass,
    Fail,
    #[default]
    Skip,
}

impl From<bool> for Verdict {
    fn from(passed: bool) -> Self {
        if passed { Self::Pass } else { Self::Fail }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "type", rename = "stage")]
pub struct Row {
    pub stage: String,
    pub result: Verdict,
    pub cached_tokens: usize,
    pub computed_tokens: usize,
    pub total_ms: f64,
    pub cold_ms: f64,
    /// Absent where the stage has no logits.
    pub largest_difference: Option<f32>,
    pub text: String,
}

impl Row {
    pub fn failed(&self) -> bool {
        self.result == Verdict::Fail
    }
}

pub struct Judge {
    base: Runtime,
    /// It shares the weights and nothing else, reuses nothing and drafts nothing.
    cold: Runtime,
    cold_answers: HashMap<Vec<u32>, Finished>,
    scratch: tempfile::TempDir,
    pub settings: Settings,
    /// Whether replies are printed as they are compared.
    pub shown: bool,
    pub rows: Vec<Row>,
}

impl Judge {
    pub fn new(base: &Runtime, settings: Settings, shown: bool) -> Result<Self> {
        let cold = base.sibling_with(|options| {
            (options.cache, options.drafts) = (false, false);
            #[cfg(test)]
            options.fault.take();
        })?;
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), cause))?;
        Ok(Self { base: base.clone(), cold, cold_answers: HashMap::new(), scratch, settings, shown, rows: Vec::new() })
    }

    pub fn folder(&self, name: &str) -> std::path::PathBuf {
        self.scratch.path().join(name).join("kv")
    }

    /// A fresh runtime with an empty cache, and a scratch folder of this name as its disk tier.
    pub fn runtime(&self, disk: Option<&str>, change: impl FnOnce(&mut Options)) -> Result<Runtime> {
        self.base.sibling_with(|options| {
            (options.home, options.observer, options.cache_bytes) = Default::default();
            (options.scratch_kv, options.disk_cache_bytes) = (disk.map(|name| self.folder(name)), u64::MAX);
            change(options);
        })
    }

    pub fn sequence(&self, runtime: &Runtime) -> Sequence {
        let mut sequence = Sequence::new(runtime);
        sequence.settings = self.settings.clone();
        sequence
    }

    /// Adds `question` to a sequence that should hold `before`, and compares its answer.
    pub fn ask(
        &mut self,
        stage: &str,
        sequence: &mut Sequence,
        before: &[u32],
        question: &[u32],
        expect: Expect,
    ) -> Result<()> {
        sequence.push(question);
        let answer = sequence.generate_with(self.settings.max_tokens.unwrap_or(1), true)?;
        self.compare(stage, &[before, question].concat(), answer, expect)
    }

    pub fn compare(&mut self, stage: &str, prompt: &[u32], answer: Finished, expect: Expect) -> Result<()> {
        if !self.cold_answers.contains_key(prompt) {
            let request =
                Request { keep_logits: true, ..Request::new(Prompt::of_tokens(prompt.into()), &self.settings) };
            self.cold_answers
                .insert(prompt.into(), Finished { lease: None, ..self.cold.finish(request, |_| interrupt::flow())? });
        }
        interrupt::check()?;
        let (cold, reply) = (&self.cold_answers[prompt], answer.reply);
        let bits = |logits: &[Vec<f32>]| logits.iter().flatten().map(|logit| logit.to_bits()).collect::<Vec<_>>();
        let same = reply.token_ids == cold.reply.token_ids && bits(&answer.logits) == bits(&cold.logits);
        // Once the tokens part, later logits answer different questions.
        let comparable = 1 + reply.token_ids.iter().zip(&cold.reply.token_ids).take_while(|(a, b)| a == b).count();
        let pairs = answer.logits.iter().zip(&cold.logits).take(comparable).flat_map(|(a, b)| a.iter().zip(b));
        let passed = match expect {
            Expect::Same => same,
            Expect::Reuse => same && reply.cached_tokens > 0,
            Expect::FromDisk => same && reply.disk_tokens > 0,
            Expect::NoReuse => same && reply.cached_tokens == 0,
            Expect::Difference => !same && reply.approximate,
        };
        let text = if reply.text.is_empty() { reply.reasoning.unwrap_or_default() } else { reply.text };
        if self.shown {
            terminal::line(format_args!("{DIM}{stage}:{DIM:#} {}", terminal::excerpt(&text, 200)))?;
        }
        self.rows.push(Row {
            stage: stage.into(),
            result: passed.into(),
            cached_tokens: reply.cached_tokens,
            computed_tokens: reply.prompt_tokens - reply.cached_tokens,
            total_ms: reply.total_ms,
            cold_ms: cold.reply.total_ms,
            largest_difference: pairs.map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp),
            text,
        });
        Ok(())
    }

    pub fn forget_cold_answers(&mut self) {
        self.cold_answers.clear();
    }
}

pub fn table(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let measured = |text: String| if row.largest_difference.is_some() { text } else { "-".into() };
        let style = if row.failed() { RED } else { GREEN };
        [
            row.stage.clone(),
            measured(row.cached_tokens.to_string()),
            measured(row.computed_tokens.to_string()),
            measured(format!("{:.0}", row.total_ms)),
            measured(format!("{:.0}", row.cold_ms)),
            measured(
                row.largest_difference.filter(|&size| size != 0.0).map_or("0".into(), |size| format!("{size:.2e}")),
            ),
            format!("{style}{}{style:#}", format!("{:?}", row.result).to_uppercase()),
        ]
    };
    terminal::table(
        ["stage", ">reused", ">computed", ">ms", ">cold ms", ">logit diff", "result"],
        rows.iter().map(cells),
    )
}
