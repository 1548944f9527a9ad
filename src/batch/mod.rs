//! `retake batch`: runs a file of prompts together, and writes the replies in the input's order.

mod delimited;
mod file;
mod output;
mod pump;
mod row;
mod table;
mod workbook;

#[cfg(fuzzing)]
pub use file::parse_every_way;

use crate::Runtime;
use crate::cli::flags::Flags;
use crate::cli::terminal::{self, counted};
use crate::cli::{Passed, interrupt};
use crate::error::{ErrorKind, Result};
use file::{Format, Source};
use output::Output;
use pump::{Pump, Totals};
use row::{Ask, Row};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[derive(clap::Args, Default)]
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
    #[command(flatten)]
    reading: Reading,
}

/// How rows are found in the input.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct Reading {
    /// [default: by the file's extension, or its content]
    #[arg(long, value_enum)]
    format: Option<Format>,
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
}

pub fn run(args: &Args, flags: &Flags) -> Result<Passed> {
    flags.settings(Default::default())?;
    let source = Source::open(&args.file, &args.reading)?;
    let survey = source.survey()?;
    args.output.iter().try_for_each(|path| output::check_destination(path, &args.file, args.resume || args.force))?;
    let started = flags.start(None)?;

    let (mut rows, mut settings) = (source.rows()?, started.preset.settings.clone());
    let mut totals = Totals::default();
    let mut output = match &args.output {
        None => Output::standard(),
        Some(path) => {
            let setup = format!(
                "{:?} {:?} {settings:?} {} {}",
                args.reading,
                started.preset.system,
                started.runtime.fingerprint(),
                started.runtime.context()
            );
            let mut identity = output::Identity::new(source.hash()?, &setup, settings.clone().dated().date);
            let output = if args.resume && path.exists() {
                Output::resume(path, &mut identity, &survey.columns, &mut rows, &mut totals)?
            } else {
                Output::create(path, &identity, &survey.columns)?
            };
            settings.date = identity.date;
            output
        }
    };

    interrupt::catch();
    let (began, resumed) = (Instant::now(), totals.rows);
    let bar = (args.output.is_some() || terminal::width().is_none())
        .then(|| terminal::bar("running", survey.rows as u64, "{pos}/{len} rows").with_position(resumed as u64));
    bar.iter().for_each(|bar| bar.reset_eta());
    let outcome = Pump::new(&started, settings.dated()).run(rows, &mut totals, |row, records| {
        bar.iter().for_each(|bar| bar.inc(1));
        output.write(row, records)
    });
    drop(bar);
    match &outcome {
        Err(cause) if cause.kind() == ErrorKind::Interrupted && args.output.is_some() => {
            terminal::note(format_args!(
                "interrupted after {} of {} rows; add --resume to finish",
                totals.rows, survey.rows
            ));
        }
        Err(_) => {}
        Ok(()) => summarize(&started.runtime, &totals, resumed, began.elapsed())?,
    }
    outcome.map(|()| totals.failed == 0)
}

fn summarize(runtime: &Runtime, totals: &Totals, resumed: usize, elapsed: Duration) -> Result<()> {
    let timings = runtime.status()?.timings;
    let phase = |name: &str, time: Duration, tokens: usize| {
        format!("{name} {:.2} s ({:.0} tokens/s)", time.as_secs_f64(), tokens as f64 / time.as_secs_f64().max(1e-9))
    };
    let earlier = if resumed > 0 { format!(", {resumed} of them done earlier") } else { String::new() };
    terminal::note(format_args!(
        "{} in {:.2} s{earlier}; {} failed",
        counted(totals.rows, "row"),
        elapsed.as_secs_f64(),
        totals.failed
    ));
    terminal::note(format_args!(
        "tokens: {} prompt, {} reused, {} generated",
        totals.prompt_tokens, totals.cached_tokens, totals.generated_tokens
    ));
    let phases = [
        phase("prefill", timings.prefill, timings.prefill_tokens),
        phase("decode", timings.decode, timings.generated_tokens),
        phase("sampling", timings.sampling, timings.generated_tokens),
    ];
    terminal::note(phases.join(", "));
    Ok(())
}

/// Every question in a file, in order.
pub fn read_prompts(path: &Path) -> Result<Vec<String>> {
    let questions = |row: Result<Row>| match row?.ask? {
        Ask { turns, .. } if !turns.is_empty() => Ok(turns),
        Ask { messages, .. } => Ok(messages
            .into_iter()
            .filter(|message| message.role == crate::Role::User)
            .map(|message| message.content)
            .collect()),
    };
    Ok(Source::open(path, &Reading::default())?.rows()?.map(questions).collect::<Result<Vec<_>>>()?.concat())
}
