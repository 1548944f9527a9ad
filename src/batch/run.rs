//! One run of a prompt file.

use super::file::{PromptFile, Rows};
use super::layout::Layout;
use super::marking::{Expectation, Score, check_places};
use super::output::{Destination, Existing, Output};
use super::pump::{Answering, Pump};
use super::resume::Origin;
use super::row::Row;
use crate::{Error, Preset, Reply, Result, Runtime, Wording};
use std::iter::Peekable;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

/// How soon the caller gets a chance to stop.
const TICK: Duration = Duration::from_millis(50);

/// A prompt file that is ready to run. Each row gets the bits that it would get alone.
pub struct Batch<'a> {
    /// How the errors of rows name settings.
    pub wording: Wording,
    runtime: &'a Runtime,
    preset: Preset,
    rows: Peekable<Rows<'a>>,
    output: Option<Output<'a>>,
    totals: Totals,
    /// If the file has a column to compare with.
    score: Option<Score>,
}

/// What happens while a batch runs.
#[non_exhaustive]
pub enum Progress<'a> {
    /// The next row in the file's order is done, and has been written.
    #[non_exhaustive]
    Row {
        /// The row.
        row: &'a Row,
        /// One for each of its turns. Most rows have one.
        replies: &'a [Result<Reply>],
    },
    /// A chance to stop.
    Waiting,
    /// All rows are done, and this is how they compare with [`Reading::expect`](super::Reading::expect).
    Scored(&'a Score),
}

/// What a batch has done. Tokens are counted only for this run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Rows that are done, in an earlier run too.
    pub rows: usize,
    /// How many of those have an error.
    pub failed: usize,
    /// The tokens of all prompts.
    pub prompt_tokens: usize,
    /// How many of those weren't computed.
    pub cached_tokens: usize,
    /// The tokens of all replies.
    pub generated_tokens: usize,
}

impl<'a> Batch<'a> {
    /// Opens the destination. A row's own system prompt and settings replace the preset's.
    pub fn new(
        runtime: &'a Runtime,
        file: &'a PromptFile,
        preset: Preset,
        destination: Destination<'a>,
    ) -> Result<Self> {
        runtime.check_settings(&preset.settings)?;
        check_places(file.highest_place(), &preset.settings)?;
        destination.check(file)?;
        let rows = file.rows()?.peekable();
        let score = file.reading.expect.as_ref().map(|_| Score::default());
        let mut batch =
            Self { wording: |_| None, runtime, preset, rows, output: None, totals: Totals::default(), score };
        match destination {
            Destination::None => {}
            Destination::Writer(out) => {
                batch.output = Some(Output::to_writer(out, Layout::json_lines(file.extras(&batch.preset.settings))));
            }
            Destination::File(path, existing) => batch.open(file, path, existing)?,
        }
        batch.preset.settings = batch.preset.settings.dated();
        Ok(batch)
    }

    /// How many rows a resumed output has already.
    pub fn rows_done(&self) -> usize {
        self.totals.rows
    }

    /// Runs the remaining rows. If `on_progress` returns `Break`, the error's kind is
    /// [`Interrupted`](crate::ErrorKind::Interrupted), and a file can be resumed.
    pub fn run(mut self, mut on_progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Totals> {
        let mut pump = Pump::new(self.runtime, &self.preset);
        while self.rows.peek().is_some() || !pump.is_empty() {
            while pump.has_room()
                && let Some(row) = self.rows.next()
            {
                pump.add(row?);
            }
            pump.wait(TICK);
            while let Some(Answering { row, replies }) = pump.take_answered() {
                let worded = |outcome: Result<Reply>| outcome.map_err(|cause| cause.worded(self.wording));
                let replies: Vec<_> = replies.into_iter().map(worded).collect();
                let is_correct = self.score.as_mut().and_then(|score| mark(score, &row, &replies, &self.preset));
                if let Some(output) = &mut self.output {
                    output.write(&row, &replies, is_correct)?;
                }
                self.totals.count(&replies);
                ensure!(
                    on_progress(Progress::Row { row: &row, replies: &replies }).is_continue(),
                    Error::interrupted()
                );
            }
            ensure!(on_progress(Progress::Waiting).is_continue(), Error::interrupted());
        }
        if let Some(score) = &self.score {
            // There is nothing left to stop.
            let _ = on_progress(Progress::Scored(score));
        }
        Ok(self.totals)
    }

    fn open(&mut self, file: &PromptFile, path: &Path, existing: Existing) -> Result<()> {
        let layout = Layout::of_file(path, &file.carried_columns(), file.extras(&self.preset.settings));
        let mut origin = Origin::new(file, self.runtime, &self.preset)?;
        let is_begun = path.metadata().is_ok_and(|meta| meta.len() > 0);
        self.output = Some(if existing == Existing::Resume && is_begun {
            origin = origin.earlier(path)?;
            let (output, done) = Output::resume(path, layout, &origin, &mut self.rows, &self.preset.settings)?;
            self.totals = Totals { rows: done.rows, failed: done.failed, ..Totals::default() };
            self.score = self.score.take().map(|_| done.score);
            output
        } else {
            Output::create(path, layout, &origin)?
        });
        self.preset.settings.date = origin.date;
        Ok(())
    }
}

/// Counts a row, and says whether its last reply is right, if it has one and expects anything.
fn mark(score: &mut Score, row: &Row, replies: &[Result<Reply>], preset: &Preset) -> Option<bool> {
    let expectation = Expectation::of(row, &preset.settings)?;
    let reply = replies.last()?.as_ref().ok();
    let is_correct = reply.map(|reply| expectation.is_met_by(reply));
    score.count(expectation, reply.map_or("", |reply| &reply.text), is_correct == Some(true));
    is_correct
}

impl Totals {
    fn count(&mut self, replies: &[Result<Reply>]) {
        self.rows += 1;
        self.failed += usize::from(replies.iter().any(Result::is_err));
        for reply in replies.iter().flatten() {
            self.prompt_tokens += reply.prompt_tokens;
            self.cached_tokens += reply.cached_tokens;
            self.generated_tokens += reply.token_ids.len();
        }
    }
}
