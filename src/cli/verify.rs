//! `retake verify`: shows each reply as it is compared, then a table of the stages.

use super::conclusion::Conclusion;
use super::flags::Flags;
use super::terminal::{self, DIM, counted};
use super::{batch, interrupt, startup, views};
use crate::batch::Reading;
use crate::verify::{Plan, Progress, Stage, Subject, Verdict};
use crate::{Result, Runtime};
use serde_json::json;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[group(id = "verify")]
pub struct Args {
    /// A file of three or more prompts, in any format that `batch` reads [default: a built-in script]
    prompts: Option<PathBuf>,
    /// Check this saved chat instead, and make each of its unedited replies again
    #[arg(short, long, value_name = "NAME", conflicts_with = "prompts")]
    session: Option<String>,
    /// Run N random operations instead, chosen by --seed
    #[arg(long, value_name = "N", conflicts_with_all = ["prompts", "session"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    fuzz: Option<u32>,
    /// Also compare with stock candle-transformers
    #[arg(long)]
    reference: bool,
}

pub fn run(args: &Args, flags: &Flags) -> Result<Conclusion> {
    let prompts = args.prompts.as_deref().map(read_prompts).transpose()?;
    let (history, model) = match &args.session {
        Some(name) => {
            let chats = startup::existing_chats()?;
            (Some(chats.read(name)?), chats.get(name)?.model)
        }
        None => (None, None),
    };
    let system = flags.system()?;
    flags.check_settings()?;
    let mut options = flags.options(model.as_ref())?;
    options.disk_cache_bytes = 0;
    let runtime = Runtime::open(options)?;

    let mut plan = Plan::new(&runtime);
    plan.prompts = prompts.unwrap_or(plan.prompts);
    plan.system = system.unwrap_or(plan.system);
    plan.settings = flags.settings(plan.settings)?;
    plan.reference = args.reference;
    if let Some(history) = &history {
        plan.subject = Subject::Chat(history);
    } else if let Some(operations) = args.fuzz {
        let seed = flags.reply.seed.unwrap_or_else(|| fastrand::u32(..).into());
        plan.subject = Subject::Fuzz { operations: operations as usize, seed };
    }
    interrupt::catch();
    let mut stages = run_shown(&plan, &runtime, flags)?;
    if let (Subject::Fuzz { operations, seed }, Some(stage)) = (plan.subject, stages.first_mut())
        && stage.failed()
    {
        let count = stage.text.lines().count().min(operations);
        stage.text += &format!("\nreplay this with --fuzz {count} --seed {seed}");
        if !flags.json {
            terminal::line(&stage.text)?;
        }
    }
    report(&stages, &runtime.device(), flags)
}

fn read_prompts(path: &Path) -> Result<Vec<String>> {
    let prompts = batch::open(path, Reading::default())?.questions()?;
    ensure!(
        prompts.len() >= Plan::LEAST_PROMPTS,
        error!(Request, "the file has {}", counted(prompts.len(), "prompt")).with_hint("give three or more")
    );
    if prompts.len() > Plan::LEAST_PROMPTS + 1 {
        terminal::note(format_args!("the stages use the first three prompts and the last, of {}", prompts.len()));
    }
    Ok(prompts)
}

fn run_shown(plan: &Plan, runtime: &Runtime, flags: &Flags) -> Result<Vec<Stage>> {
    let bar = match plan.subject {
        Subject::Fuzz { operations, .. } => Some(terminal::bar("fuzzing", operations as u64, "{pos}/{len}")),
        _ => None,
    };
    let mut printed = Ok(());
    let stages = plan.run(runtime, |progress| {
        match (progress, &bar) {
            (Progress::Compared(stage), _) if !flags.json => {
                let name = terminal::harmless(&stage.name);
                printed = terminal::line(format_args!("{DIM}{name}:{DIM:#} {}", terminal::excerpt(&stage.text, 200)));
            }
            (Progress::Operations(done), Some(bar)) => bar.set_position(done as u64),
            _ => {}
        }
        if printed.is_err() { ControlFlow::Break(()) } else { interrupt::flow() }
    });
    printed.and(stages)
}

fn report(stages: &[Stage], device: &str, flags: &Flags) -> Result<Conclusion> {
    let failed = stages.iter().filter(|stage| stage.failed()).count();
    if flags.json {
        for stage in stages {
            terminal::json(stage)?;
        }
    }
    let skipped = stages.iter().filter(|stage| stage.result == Verdict::Skip).count();
    let verdict = match (failed, skipped) {
        (0, 0) => "Every stage passed".into(),
        (0, _) => format!("Every stage passed but {skipped} that didn't apply"),
        _ => format!("{} failed", counted(failed, "stage")),
    };
    flags.form().report(
        json!({ "type": "verdict", "passed": failed == 0, "stages": stages.len(), "failed": failed, "device": device }),
        format_args!("\n{}\n\n{verdict}, on {device}.", views::stages(stages)),
    )?;
    Ok(Conclusion::of(failed))
}
