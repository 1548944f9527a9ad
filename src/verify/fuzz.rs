//! Random operations on sequences, with every answer compared with a cold run of a plain list of tokens.

use super::judge::{Expect, Judge, Row, Verdict};
use crate::cli::terminal;
use crate::error::Result;
use crate::{Runtime, Sequence};

const LONGEST: usize = 200;
const MOST_SEQUENCES: usize = 4;

pub fn run(judge: &mut Judge, count: usize, seed: u64) -> Result<()> {
    let shown = std::mem::replace(&mut judge.shown, false);
    judge.settings.max_tokens = judge.settings.max_tokens.map(|limit| limit.min(6));
    let mut walk = Walk::new(judge, seed)?;
    let (bar, mut log) = (terminal::bar("fuzzing", count as u64, "{pos}/{len}"), Vec::new());
    // The walk ends on an answer, so that every operation has been checked.
    while (log.len() <= count) && !judge.rows.last().is_some_and(Row::failed) {
        log.push(if log.len() == count { walk.answer(judge)? } else { walk.step(judge)? });
        judge.forget_cold_answers();
        bar.inc(1);
    }
    drop(bar);

    let answers = std::mem::take(&mut judge.rows);
    let failed = answers.iter().any(Row::failed);
    let text = if failed {
        format!("{}\nreplay this with --fuzz {} --seed {seed}", log.join("\n"), log.len().min(count))
    } else {
        String::new()
    };
    if failed && shown {
        terminal::line(&text)?;
    }
    judge.rows.push(Row {
        stage: format!("{} operations, {} answers, seed {seed}", log.len().min(count), answers.len()),
        result: Verdict::from(!failed),
        cached_tokens: answers.iter().map(|row| row.cached_tokens).sum(),
        computed_tokens: answers.iter().map(|row| row.computed_tokens).sum(),
        total_ms: answers.iter().map(|row| row.total_ms).sum(),
        cold_ms: answers.iter().map(|row| row.cold_ms).sum(),
        largest_difference: answers.iter().filter_map(|row| row.largest_difference).max_by(f32::total_cmp),
        text,
    });
    Ok(())
}

struct Walk {
    random: fastrand::Rng,
    runtime: Runtime,
    /// Each with the tokens that it should hold. The last is the current one.
    sequences: Vec<(Sequence, Vec<u32>)>,
    alphabet: Vec<u32>,
    longest: usize,
}

impl Walk {
    fn new(judge: &Judge, seed: u64) -> Result<Self> {
        let runtime = judge.runtime(Some("fuzz"), |_| {})?;
        let alphabet = runtime.tokenize("The quick brown fox, 12 of them, jumps over the lazy dog.")?;
        let (sequences, longest) = (vec![(judge.sequence(&runtime), Vec::new())], LONGEST.min(runtime.context() / 2));
        Ok(Self { random: fastrand::Rng::with_seed(seed), runtime, sequences, alphabet, longest })
    }

    fn tokens(&mut self, count: usize) -> Vec<u32> {
        (0..count).map(|_| self.alphabet[self.random.usize(..self.alphabet.len())]).collect()
    }

    fn current(&mut self) -> &mut (Sequence, Vec<u32>) {
        self.sequences.last_mut().expect("there is always a sequence")
    }

    /// Does one operation, and describes it.
    fn step(&mut self, judge: &mut Judge) -> Result<String> {
        let len = self.current().1.len();
        let (start, count) = (self.random.usize(..=len), self.random.usize(1..=self.longest.div_ceil(4)));
        let (end, tokens, other) =
            (self.random.usize(start..=len), self.tokens(count), self.random.usize(..self.sequences.len()));
        let choice = if len > self.longest { 0 } else { self.random.u8(..16) };
        let (sequence, expected) = self.current();
        Ok(match choice {
            0..=2 => {
                expected.drain(start..end);
                sequence.erase(start..end).map(|()| format!("erase {start}..{end}"))?
            }
            3 => {
                expected.truncate(end);
                sequence.truncate(end).map(|()| format!("truncate to {end}"))?
            }
            4..=7 => {
                expected.extend(&tokens);
                sequence.append(&tokens).map(|_| format!("append {tokens:?}"))?
            }
            8 => {
                let fork = (sequence.fork(), expected.clone());
                self.sequences.push(fork);
                self.sequences.drain(..self.sequences.len().saturating_sub(MOST_SEQUENCES));
                "fork".into()
            }
            9 => {
                self.sequences[other..].rotate_left(1);
                format!("switch to sequence {other}")
            }
            10 if count % 4 == 0 => {
                expected.clear();
                sequence.reset();
                "reset".into()
            }
            10 => self.restart(judge, count)?,
            _ => self.answer(judge)?,
        })
    }

    /// Moves to a new runtime on the same scratch folder, with another budget, chunk size and thread count.
    fn restart(&mut self, judge: &Judge, step_tokens: usize) -> Result<String> {
        let (threads, budget) = (self.random.usize(1..=3), self.random.bool().then_some(0));
        self.runtime.flush()?;
        self.runtime = judge.runtime(Some("fuzz"), |options| {
            (options.step_tokens, options.threads, options.cache_bytes) = (step_tokens, Some(threads), budget)
        })?;
        for (sequence, expected) in &mut self.sequences {
            *sequence = judge.sequence(&self.runtime);
            sequence.push(expected);
        }
        Ok(format!("restart with chunks of {step_tokens}, {threads} threads and a budget of {budget:?}"))
    }

    fn answer(&mut self, judge: &mut Judge) -> Result<String> {
        let question = self.tokens(1);
        let (sequence, expected) = self.current();
        judge.ask("", sequence, expected, &question, Expect::Same)?;
        expected.extend(&question);
        expected.extend(&sequence.tokens()[expected.len().min(sequence.len())..]);
        let integrity = self.runtime.check()?;
        judge.rows.last_mut().filter(|_| integrity.is_err()).into_iter().for_each(|row| row.result = Verdict::Fail);
        Ok(format!(
            "append {question:?} and answer{}",
            integrity.err().map_or(String::new(), |fault| format!(": {fault}"))
        ))
    }
}
