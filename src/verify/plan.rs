//! What to verify, and running that.

use super::judge::{Judge, REPLY_TOKENS};
use super::stage::{Progress, Stage};
use super::{chats, fuzz, reference, replies, stages};
use crate::runtime::probe;
use crate::{History, Result, Runtime, Setting, Settings};
use std::ops::ControlFlow;

const SCRIPT: &str = include_str!("../../prompts/demo.txt");
const SYSTEM: &str = "You are a helpful assistant. Answer in one sentence.";

/// A verification. Start from [`Plan::new`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Plan<'a> {
    /// What is rolled back. By default, the script.
    pub subject: Subject<'a>,
    /// The script's system prompt.
    pub system: String,
    /// The script's prompts. The first three are read unanswered, and the last is asked.
    pub prompts: Vec<String>,
    /// By default, short and greedy.
    pub settings: Settings,
    /// Also compares the first prompt's reply with stock candle-transformers.
    pub reference: bool,
}

/// What a verification rolls back.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// Sequences of the plan's prompts, in every way that retake can.
    Script,
    /// A copy of a saved chat. Then each reply that has an [origin](crate::Turn::origin) is made again from that, which
    /// may load other models.
    Chat(&'a History),
    /// Sequences of random tokens, by random operations.
    Fuzz {
        /// How many.
        operations: usize,
        /// The same seed gives the same operations.
        seed: u64,
    },
}

impl Plan<'_> {
    /// The fewest prompts that a script can have.
    pub const LEAST_PROMPTS: usize = 3;

    /// The built-in script, for this runtime's model.
    pub fn new(runtime: &Runtime) -> Self {
        let mut settings = runtime.settings().dated();
        settings.seed = Some(0);
        settings.max_tokens = Some(REPLY_TOKENS);
        settings.sampling.temperature = 0.0;
        let prompts = SCRIPT.lines().map(String::from).collect();
        Self { subject: Subject::Script, system: SYSTEM.into(), prompts, settings, reference: false }
    }

    /// Runs it on the runtime's weights, device and kernels. `on_progress` stops it by returning `Break`.
    pub fn run(
        &self,
        runtime: &Runtime,
        mut on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Vec<Stage>> {
        ensure!(
            self.prompts.len() >= Self::LEAST_PROMPTS,
            error!(Request, "the script has too few prompts").with_hint("give three or more")
        );
        ensure!(
            !self.settings.is_guided(),
            error!(Setting, "a verification compares free replies").with_hint(phrase![
                "leave out any constraint, ",
                Setting::Tools,
                " and ",
                Setting::ReplyStart
            ])
        );
        // A model that the reference can't read is refused before any stage runs.
        let stock = if self.reference { Some(probe::reference(runtime)?) } else { None };
        let mut judge = Judge::new(runtime, self.settings.clone(), &mut on_progress)?;
        match self.subject {
            Subject::Script => stages::run(&mut judge, &self.system, &self.prompts)?,
            Subject::Chat(history) => {
                chats::check_saved(&mut judge, history)?;
                replies::check(&mut judge, history)?;
            }
            Subject::Fuzz { operations, seed } => fuzz::run(&mut judge, operations, seed)?,
        }
        if let Some(stock) = stock {
            reference::compare(&mut judge, runtime, stock, &self.system, &self.prompts[0])?;
        }
        Ok(judge.stages)
    }
}
