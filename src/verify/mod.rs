//! `retake verify`: every kind of rollback, compared logit by logit with independent cold runs.
//! It works on runtimes of its own and in a scratch folder, so the user's cache and chats stay as they are.

mod fuzz;
mod judge;
mod stages;
#[cfg(test)]
mod tests;

pub use judge::{Row, table};

use crate::cli::flags::Flags;
use crate::cli::startup;
use crate::cli::{Passed, batch, interrupt, terminal};
use crate::error::Result;
use crate::runtime::{Request, Session, Store, Storing, fresh_seed};
use crate::{Chat, Options, Quant, Runtime, Settings};
use judge::{Expect, Judge};
use serde_json::json;
use std::path::PathBuf;

const SCRIPT: &str = include_str!("../../prompts/demo.txt");
const SYSTEM: &str = "You are a helpful assistant. Answer in one sentence.";
const REPLY_TOKENS: usize = 24;

#[derive(clap::Args)]
#[group(id = "verify")]
pub struct Args {
    /// A file of three or more prompts, in any format that `batch` reads [default: a built-in script]
    prompts: Option<PathBuf>,
    /// Check this saved chat instead
    #[arg(short, long, value_name = "NAME", conflicts_with = "prompts")]
    session: Option<String>,
    /// Run N random operations instead, chosen by --seed
    #[arg(long, value_name = "N", conflicts_with_all = ["prompts", "session"], value_parser = clap::value_parser!(u32).range(1..))]
    fuzz: Option<u32>,
    /// Also compare with stock candle-transformers
    #[arg(long)]
    reference: bool,
}

pub fn run(args: &Args, flags: &Flags) -> Result<Passed> {
    let prompts = args.prompts.as_deref().map_or_else(
        || Ok(SCRIPT.lines().map(String::from).collect()),
        |path| batch::open(path, Default::default())?.questions(),
    )?;
    ensure!(
        prompts.len() >= 3,
        error!(Request, "the file has {}", terminal::counted(prompts.len(), "prompt")).with_hint("give three or more")
    );
    if prompts.len() > 4 {
        terminal::note(format_args!("the stages use the first three prompts and the last, of {}", prompts.len()));
    }
    let session =
        args.session.as_ref().map(|name| Session::open(&startup::home()?.store_to_read()?, name)).transpose()?;
    let system = flags.system()?.unwrap_or_else(|| SYSTEM.into());
    flags.settings(Settings::default())?;
    let runtime = Runtime::open(Options {
        cache: true,
        disk_cache_bytes: 0,
        ..flags.options(
            session.as_ref().and_then(|session| crate::SavedModel::of_setup(session.summary().setup.clone())).as_ref(),
        )?
    })?;
    let reference = args.reference.then(|| crate::runtime::probe::reference(&runtime)).transpose()?;
    interrupt::catch();

    let mut settings = Settings { seed: Some(0), max_tokens: Some(REPLY_TOKENS), ..runtime.settings().dated() };
    settings.sampling.temperature = 0.0;
    let mut judge = Judge::new(&runtime, flags.settings(settings)?, !flags.json)?;
    match (session, args.fuzz) {
        (Some(session), _) => check_saved(&mut judge, session)?,
        (_, Some(count)) => fuzz::run(&mut judge, count as usize, flags.reply.seed.unwrap_or_else(fresh_seed))?,
        _ => stages::run(&mut judge, &system, &prompts)?,
    }
    if let Some(reference) = reference {
        let unquantized =
            Runtime::open(Options { quant: Quant::None, cache: false, home: None, ..runtime.options().clone() })?;
        stages::compare_with_reference(&mut judge, &unquantized, reference, &system, &prompts[0])?;
    }

    let (rows, failed) = (&judge.rows, judge.rows.iter().filter(|row| row.failed()).count());
    let verdict = if failed == 0 {
        "Every stage passed".into()
    } else {
        format!("{} failed", terminal::counted(failed, "stage"))
    };
    rows.iter().filter(|_| flags.json).try_for_each(terminal::json)?;
    let text = format!("\n{}\n\n{verdict}, on {}.", table(rows), runtime.device());
    flags.form().report(
        json!({ "type": "verdict", "passed": failed == 0, "stages": rows.len(), "failed": failed, "device": runtime.device() }),
        text,
    )?;
    Ok(failed == 0)
}

/// Compares what a chat's own runtime would answer next with a cold run.
pub fn check_live(chat: &Chat) -> Result<Row> {
    let mut judge =
        Judge::new(chat.runtime(), Settings { seed: Some(0), max_tokens: Some(8), ..chat.settings() }, false)?;
    let stage = if chat.is_approximate() { "this chat, shifted: expected to differ" } else { "this chat" };
    ask_chat(&mut judge, chat, stage, if chat.is_approximate() { Expect::Difference } else { Expect::Same })?;
    Ok(judge.rows.remove(0))
}

fn ask_chat(judge: &mut Judge, chat: &Chat, stage: &str, expect: Expect) -> Result<()> {
    let prompt = crate::runtime::Prompt { tokens: chat.prompt_for("Go on.")?.tokens, ..Default::default() };
    let tokens = prompt.tokens.ids.clone();
    let request = Request { storing: Storing::Never, keep_logits: true, ..Request::new(prompt, &judge.settings) };
    let answer = chat.runtime().finish(request, |_| interrupt::flow())?;
    judge.compare(stage, &tokens, answer, expect)
}

/// Rolls a copy of a saved chat back and forth.
fn check_saved(judge: &mut Judge, session: Session) -> Result<()> {
    let runtime = judge.runtime(None, |_| {})?;
    let saved = Chat::resume(&runtime, session);
    let (mut chat, turns) =
        (Chat::create(&runtime, &Store::in_memory()?, None, &saved.settings(), &saved.messages())?, saved.turns());
    ensure!(turns > 0, error!(Request, "that chat has no turns").with_hint("send a message in it first"));
    chat.rewind(turns / 2)?;
    chat.recompute(|_| interrupt::flow())?;
    chat.undo()?;
    chat.recompute(|_| interrupt::flow())?;
    ask_chat(judge, &chat, "the whole chat, read in two parts", Expect::Reuse)?;
    let middle = turns.div_ceil(2);
    chat.erase(middle..=middle)?;
    ask_chat(judge, &chat, &format!("erase turn {middle}"), Expect::Same)?;
    chat.undo()?;
    ask_chat(judge, &chat, "undo that", Expect::Reuse)
}
