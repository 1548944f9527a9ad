//! `retake run`: one reply, alone or as a turn of a saved chat.

use super::flags::Flags;
use super::saved::Which;
use super::startup::{self, Started};
use super::terminal::{self, Live, counted};
use super::{input, interrupt, views};
use crate::{Chat, Error, FinishReason, Message, Prompt, Reply, Result, Runtime, Settings};
use std::io::{BufRead, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

const BETWEEN_PARTS: &str = "\n\n";
const PIPE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(id = "run")]
pub struct Args {
    /// What to ask
    prompt: Vec<String>,
    /// Continue the text as it is, with no chat template; control markers in it are tokens
    #[arg(long, conflicts_with_all = ["session", "resume"])]
    raw: bool,
    #[command(flatten)]
    which: Which,
}

pub fn run(args: &Args, flags: &Flags) -> Result<()> {
    flags.check_settings()?;
    let parts = parts(args)?;
    let reply =
        if args.which.is_given() { take_turn(&args.which, &parts, flags)? } else { reply(args, &parts, flags)? };
    ensure!(reply.finish_reason != FinishReason::Interrupted, Error::interrupted());
    Ok(())
}

fn reply(args: &Args, parts: &[String], flags: &Flags) -> Result<Reply> {
    let Started { runtime, preset, .. } = flags.start(None)?;
    ensure!(
        !args.raw || preset.system.is_none(),
        error!(Setting, "--raw has no system prompt").with_hint("put that text in the prompt")
    );
    let question = parts.join(BETWEEN_PARTS);
    let prompt = if args.raw { Prompt::raw(question) } else { Prompt::question(question) };

    interrupt::catch();
    let mut live = Live::new(flags.form());
    let outcome = runtime.submit(preset.request(prompt))?.watch(|event| live.on(event));
    let reply = live.close().and(outcome)?;
    report(&runtime, &preset.settings, &reply, flags)?;
    Ok(reply)
}

/// One more turn of a saved chat. Piped input before a prompt counts as a file.
fn take_turn(which: &Which, parts: &[String], flags: &Flags) -> Result<Reply> {
    let mut chat = which.open(&startup::home()?.chats()?, flags)?;
    let (question, files) = parts.split_last().expect("the prompt isn't empty");
    let files: Vec<&str> = files.iter().map(String::as_str).collect();

    interrupt::catch();
    let mut live = Live::new(flags.form());
    let outcome = chat.send_with(&files, question, |event| live.on(event));
    let reply = live.close().and(outcome)?;
    warn_if_moved(&chat);
    if reply.dropped_turns > 0 {
        warn_of_dropped_turns(&reply);
    }
    report(chat.runtime(), &chat.settings(), &reply, flags)?;
    Ok(reply)
}

fn report(runtime: &Runtime, settings: &Settings, reply: &Reply, flags: &Flags) -> Result<()> {
    if flags.json {
        terminal::json(reply)?;
    } else if let Some(line) = views::choices_line(reply) {
        terminal::note(line);
    }
    warn_if_cut(runtime, settings, reply);
    Ok(())
}

pub fn warn_if_moved(chat: &Chat) {
    if let Some(branch) = chat.last_turn().and_then(|turn| turn.moved_to.as_ref()) {
        terminal::warn(format_args!(
            "another process changed this chat meanwhile, so this turn is on the branch {branch}"
        ));
    }
}

pub fn warn_of_dropped_turns(reply: &Reply) {
    terminal::warn(format_args!(
        "the context is full, so the model no longer sees the first {}; the chat still has them",
        counted(reply.dropped_turns, "turn")
    ));
}

/// Tells of an end that the user may not expect: that of the context, any before the answer began, or one that leaves
/// it unfit.
pub fn warn_if_cut(runtime: &Runtime, settings: &Settings, reply: &Reply) {
    if reply.finish_reason != FinishReason::Length {
        return;
    }
    let context = runtime.context();
    let tokens = reply.token_ids.len();
    let is_context_full = reply.prompt_tokens + tokens == context;
    if reply.text.is_empty() && reply.reasoning.is_some() {
        let (limit, flag) = if is_context_full {
            (format!("the context of {context} tokens"), "--ctx")
        } else {
            (format!("the limit of {}", counted(tokens, "token")), "--max-tokens")
        };
        terminal::warn(format_args!(
            "reasoning used up {limit}, so there is no answer; raise {flag}, or use --think off"
        ));
    } else if is_context_full {
        terminal::warn(format_args!(
            "the reply stopped at the end of the context ({context} tokens); --ctx sets its size"
        ));
    } else if settings.constraint.is_some() || !settings.tools.is_empty() {
        let unfinished = if settings.constraint.is_some() {
            "so it may not fit"
        } else {
            "so any call that had only begun is left out"
        };
        terminal::warn(format_args!("the reply was cut at the token limit, {unfinished}; raise --max-tokens"));
    }
}

/// Any piped input, and then the arguments.
fn parts(args: &Args) -> Result<Vec<String>> {
    let piped = if std::io::stdin().is_terminal() { String::new() } else { read_piped()? };
    let mut parts = vec![piped, args.prompt.join(" ")];
    parts.retain(|part| !part.trim().is_empty());
    ensure!(
        !parts.is_empty(),
        error!(Setting, "the prompt is empty").with_hint("give some text, as an argument or through a pipe")
    );
    Message::check_text(&parts.join(BETWEEN_PARTS))?;
    Ok(parts)
}

/// A program that starts us may leave a pipe open that it never writes to.
fn read_piped() -> Result<String> {
    let (has_begun, begins) = mpsc::channel::<()>();
    // Without the thread there is only no notice.
    let _ = std::thread::Builder::new().spawn(move || {
        if begins.recv_timeout(PIPE_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            terminal::note("waiting for piped input; if there is none, end the command with </dev/null");
        }
    });
    // A failure shows again when the input is read.
    let _ = std::io::stdin().lock().fill_buf();
    drop(has_begun);
    input::read_text("-".as_ref())
}
