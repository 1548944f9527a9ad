//! Random operations on sequences, with every answer compared with a cold run of a plain list of tokens.

use super::judge::{Expect, Judge};
use super::stage::{Progress, Stage, Verdict};
use crate::runtime::probe;
use crate::{Result, Runtime, Sequence};

const LONGEST: usize = 200;
const MOST_SEQUENCES: usize = 4;
const MOST_REPLY_TOKENS: usize = 6;
const HOME: &str = "fuzz";

/// Stops at the first failure. The stage's text then has an operation on each line.
pub fn run(judge: &mut Judge, count: usize, seed: u64) -> Result<()> {
    judge.settings.max_tokens = judge.settings.max_tokens.map(|limit| limit.min(MOST_REPLY_TOKENS));
    let mut walk = Walk::new(judge, seed)?;
    let mut log = Vec::new();
    // The walk ends on one more answer, so that every operation has been checked.
    while log.len() <= count && !walk.has_failed() {
        log.push(if log.len() == count { walk.answer(judge)? } else { walk.operate(judge)? });
        judge.forget_cold_answers();
        judge.report(Progress::Operations(log.len().min(count)))?;
    }
    let answers = &walk.answers;
    judge.stages.push(Stage {
        name: format!("{} operations, {} answers, seed {seed}", log.len().min(count), answers.len()),
        result: Verdict::of(!walk.has_failed()),
        cached_tokens: answers.iter().map(|stage| stage.cached_tokens).sum(),
        computed_tokens: answers.iter().map(|stage| stage.computed_tokens).sum(),
        total_ms: answers.iter().map(|stage| stage.total_ms).sum(),
        cold_ms: answers.iter().map(|stage| stage.cold_ms).sum(),
        largest_difference: answers.iter().filter_map(|stage| stage.largest_difference).max_by(f32::total_cmp),
        text: if walk.has_failed() { log.join("\n") } else { String::new() },
    });
    Ok(())
}

struct Walk {
    random: fastrand::Rng,
    runtime: Runtime,
    /// The last is the current one.
    sequences: Vec<Tracked>,
    alphabet: Vec<u32>,
    longest: usize,
    answers: Vec<Stage>,
}

/// A sequence, and the tokens that it should hold.
struct Tracked {
    sequence: Sequence,
    expected: Vec<u32>,
}

impl Walk {
    fn new(judge: &Judge, seed: u64) -> Result<Self> {
        let runtime = judge.runtime_in(HOME)?;
        Ok(Self {
            random: fastrand::Rng::with_seed(seed),
            sequences: vec![Tracked { sequence: judge.sequence(&runtime), expected: Vec::new() }],
            alphabet: runtime.tokenize("The quick brown fox, 12 of them, jumps over the lazy dog.")?,
            longest: LONGEST.min(runtime.context() / 2),
            answers: Vec::new(),
            runtime,
        })
    }

    fn has_failed(&self) -> bool {
        self.answers.last().is_some_and(Stage::failed)
    }

    fn tokens(&mut self, count: usize) -> Vec<u32> {
        (0..count).map(|_| self.alphabet[self.random.usize(..self.alphabet.len())]).collect()
    }

    fn current(&mut self) -> &mut Tracked {
        self.sequences.last_mut().expect("there is always a sequence")
    }

    /// Does one operation, and describes it.
    fn operate(&mut self, judge: &mut Judge) -> Result<String> {
        let len = self.current().expected.len();
        let start = self.random.usize(..=len);
        let count = self.random.usize(1..=self.longest.div_ceil(4));
        let end = self.random.usize(start..=len);
        let tokens = self.tokens(count);
        let other = self.random.usize(..self.sequences.len());
        let choice = if len > self.longest { 0 } else { self.random.u8(..16) };
        let Tracked { sequence, expected } = self.current();
        Ok(match choice {
            0..=2 => {
                expected.drain(start..end);
                sequence.erase(start..end)?;
                format!("erase {start}..{end}")
            }
            3 => {
                expected.truncate(end);
                sequence.truncate(end)?;
                format!("truncate to {end}")
            }
            4..=7 => {
                expected.extend(&tokens);
                sequence.append(&tokens)?;
                format!("append {tokens:?}")
            }
            8 => {
                let fork = Tracked { sequence: sequence.fork(), expected: expected.clone() };
                self.sequences.push(fork);
                self.sequences.drain(..self.sequences.len().saturating_sub(MOST_SEQUENCES));
                "fork".into()
            }
            9 => {
                self.sequences[other..].rotate_left(1);
                format!("switch to sequence {other}")
            }
            10 if count.is_multiple_of(4) => {
                expected.clear();
                sequence.reset();
                "reset".into()
            }
            10 => self.restart(judge, count)?,
            _ => self.answer(judge)?,
        })
    }

    /// Moves to a new runtime on the same scratch home, with another budget, chunk size and thread count.
    fn restart(&mut self, judge: &Judge, step_tokens: usize) -> Result<String> {
        let threads = self.random.usize(1..=3);
        let budget = self.random.bool().then_some(0);
        self.runtime.flush();
        self.runtime = judge.runtime_with(|options| {
            options.home = Some(judge.home(HOME));
            options.step_tokens = step_tokens;
            options.threads = Some(threads);
            options.cache_bytes = budget;
        })?;
        for Tracked { sequence, expected } in &mut self.sequences {
            *sequence = judge.sequence(&self.runtime);
            probe::push(sequence, expected);
        }
        Ok(format!("restart with chunks of {step_tokens}, {threads} threads and a budget of {budget:?}"))
    }

    fn answer(&mut self, judge: &mut Judge) -> Result<String> {
        let question = self.tokens(1);
        let Tracked { sequence, expected } = self.current();
        let mut stage = judge.try_question(sequence, expected, &question, Expect::Same)?;
        expected.extend(&question);
        expected.extend(&sequence.tokens()[expected.len().min(sequence.len())..]);
        let mut description = format!("append {question:?} and answer");
        if let Some(fault) = probe::inconsistency(&self.runtime)? {
            stage.result = Verdict::Fail;
            description += &format!(": {fault}");
        }
        self.answers.push(stage);
        Ok(description)
    }
}
