//! `retake batch`: runs a file of prompts, with a bar and a summary.

use super::conclusion::Conclusion;
use super::flags::Flags;
use super::terminal::{self, counted};
use super::{input, interrupt, views, wording};
use crate::batch::{
    BadRows, Batch, Destination, Existing, Format, Progress, PromptFile, Reading, Score, Totals, UnusedColumn,
};
use crate::{Constraint, ErrorKind, Result, Timings};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const LISTED_CHARS: usize = 600;

#[derive(clap::Args)]
#[group(id = "batch")]
pub struct Args {
    /// The prompts, or - for standard input
    file: PathBuf,
    /// Where to write: CSV for .csv or .tsv, or else JSON Lines [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Finish an output that was interrupted
    #[arg(long, requires = "output")]
    resume: bool,
    /// Overwrite an existing output
    #[arg(long, conflicts_with = "resume")]
    force: bool,
    /// [default: by the file's extension, or its content]
    #[arg(long, value_enum)]
    format: Option<FormatName>,
    /// The column that holds the prompts [default: prompt, question, instruction, input, query or text]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Build each prompt from columns, as in 'Q: {question} A. {A}'
    #[arg(long, value_name = "TEXT", conflicts_with = "column")]
    template: Option<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// In a text file, skip lines that start with #
    #[arg(long)]
    comments: bool,
    /// Treat a text file's lines as the turns of one chat
    #[arg(long)]
    conversation: bool,
    /// Compare each answer with this column, and report the accuracy
    #[arg(long, value_name = "COLUMN")]
    expect: Option<String>,
    /// Run only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    Text,
    Csv,
    Tsv,
    Xlsx,
    Jsonl,
    Json,
}

pub fn run(args: &Args, flags: &Flags) -> Result<Conclusion> {
    flags.check_settings()?;
    let file = open(&args.file, args.reading())?;
    let mut standard_output = io::stdout();
    let destination = match &args.output {
        Some(path) => Destination::File(path, args.existing()),
        None => Destination::Writer(&mut standard_output),
    };
    destination.check(&file)?;
    name_what_is_unused(&file);
    name_bad_rows(file.bad_rows());
    let started = flags.start(None)?;
    let constraint = started.preset.settings.constraint.clone();
    let mut batch = Batch::new(&started.runtime, &file, started.preset, destination)?;
    batch.wording = wording::flag;

    interrupt::catch();
    let began = Instant::now();
    let resumed = batch.rows_done();
    let (totals, score) = run_with_bar(batch, file.row_count(), args)?;
    summarize(&totals, resumed, began.elapsed(), &started.runtime.status()?.timings);
    if let Some(score) = score {
        terminal::summary(views::score(&score, constraint.as_ref().and_then(Constraint::choices).unwrap_or_default()));
    }
    Ok(Conclusion::of(totals.failed))
}

/// No part of a question, and no setting, is passed over in silence.
fn name_what_is_unused(file: &PromptFile) {
    let (settings, others): (Vec<_>, Vec<_>) =
        file.unused_columns().into_iter().partition(|column| column.looks_like_a_setting);
    let listed = |columns: Vec<UnusedColumn>| {
        let names: Vec<String> = columns.iter().map(|column| format!("`{}`", column.name)).collect();
        terminal::excerpt(&names.join(", "), LISTED_CHARS)
    };
    if !settings.is_empty() {
        terminal::warn(format_args!(
            "not taken as a setting, only copied: {}; use a flag, or --template",
            listed(settings)
        ));
    }
    if !others.is_empty() {
        terminal::note(format_args!("not in the prompts, only copied: {}; --template puts columns in", listed(others)));
    }
    if file.has_own_choices() {
        terminal::note("`choices` limits each answer, but isn't in the prompts; --template puts columns in");
    }
}

fn name_bad_rows(bad: &BadRows) {
    if bad.count == 0 {
        return;
    }
    terminal::warn(format_args!("{} will fail, and any others will run", counted(bad.count, "row")));
    for cause in &bad.first_errors {
        terminal::note(cause.clone().worded(wording::flag));
    }
}

/// Also says so if rows above the header are skipped.
pub fn open(path: &Path, reading: Reading) -> Result<PromptFile> {
    let file = if input::is_standard(path) {
        PromptFile::read(path, io::stdin(), reading)?
    } else {
        PromptFile::open(path, reading)?
    };
    if let Some(line) = file.header_under_titles() {
        terminal::note(format_args!("the header is on line {line}; what is above it is skipped"));
    }
    Ok(file)
}

impl Args {
    fn reading(&self) -> Reading {
        let format = self.format.map(|name| match name {
            FormatName::Text => Format::Text,
            FormatName::Csv => Format::Csv,
            FormatName::Tsv => Format::Tsv,
            FormatName::Xlsx => Format::Xlsx,
            FormatName::Jsonl => Format::Jsonl,
            FormatName::Json => Format::Json,
        });
        Reading {
            format,
            column: self.column.clone(),
            template: self.template.clone(),
            sheet: self.sheet.clone(),
            comments: self.comments,
            conversation: self.conversation,
            expect: self.expect.clone(),
            limit: self.limit,
        }
    }

    fn existing(&self) -> Existing {
        if self.resume {
            Existing::Resume
        } else if self.force {
            Existing::Replace
        } else {
            Existing::Refuse
        }
    }
}

fn run_with_bar(batch: Batch, rows: usize, args: &Args) -> Result<(Totals, Option<Score>)> {
    let mut done = batch.rows_done();
    // Records on the terminal show the progress themselves.
    let has_bar = args.output.is_some() || terminal::width().is_none();
    let bar = has_bar.then(|| terminal::bar("running", rows as u64, "{pos}/{len} rows").with_position(done as u64));
    if let Some(bar) = &bar {
        bar.reset_eta();
    }
    let mut score = None;
    let outcome = batch.run(|progress| {
        if let Progress::Scored(whole) = progress {
            score = Some(whole.clone());
        }
        if let Progress::Row { .. } = progress {
            done += 1;
            if let Some(bar) = &bar {
                bar.inc(1);
            }
        }
        interrupt::flow()
    });
    drop(bar);
    if args.output.is_some() && outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Interrupted) {
        terminal::note(format_args!("interrupted after {done} of {rows} rows; add --resume to finish"));
    }
    Ok((outcome?, score))
}

fn summarize(totals: &Totals, resumed: usize, elapsed: Duration, timings: &Timings) {
    let Totals { rows, failed, prompt_tokens, cached_tokens, generated_tokens, .. } = *totals;
    let earlier = if resumed > 0 { format!(", {resumed} of them done earlier") } else { String::new() };
    terminal::note(format_args!(
        "{} in {:.2} s{earlier}; {failed} failed",
        counted(rows, "row"),
        elapsed.as_secs_f64()
    ));
    terminal::note(format_args!(
        "tokens: {prompt_tokens} prompt, {cached_tokens} reused, {generated_tokens} generated"
    ));
    let phase = |name: &str, time: Duration, tokens: usize| {
        let seconds = time.as_secs_f64();
        let has_speed = tokens > 0 && !time.is_zero();
        let speed = if has_speed { format!(" ({:.0} tokens/s)", tokens as f64 / seconds) } else { String::new() };
        format!("{name} {seconds:.2} s{speed}")
    };
    let phases = [
        phase("prefill", timings.prefill, timings.prefill_tokens),
        phase("decode", timings.decode, timings.decoded_tokens),
        phase("sampling", timings.sampling, timings.generated_tokens),
    ];
    terminal::note(phases.join(", "));
}
