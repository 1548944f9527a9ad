//! `retake chat`: opening a chat, and leaving it.

mod changes;
mod commands;
mod completion;
mod conversation;
mod editor;
mod external;
mod forget;
mod looks;
mod quotes;
mod repl;
mod replies;
mod results;
mod set;
mod syntax;
mod takes;

use super::conclusion::Conclusion;
use super::flags::Flags;
use super::startup::{self, Started};
use super::{interrupt, terminal};
use crate::{Chat, ChatInfo, Chats, Result};
use editor::Editor;
use repl::Repl;
use std::io::IsTerminal;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "chat")]
pub struct Args {
    /// Open or create a saved chat of this name
    #[arg(short, long, value_name = "NAME")]
    session: Option<String>,
    /// Reopen the latest chat
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    resume: bool,
    /// Write nothing of this chat to disk
    #[arg(long, conflicts_with_all = ["session", "resume"])]
    ephemeral: bool,
    /// Don't compute the coming prefix between messages
    #[arg(long, hide_short_help = true)]
    no_background: bool,
}

pub fn run(args: &Args, flags: &Flags) -> Result<Conclusion> {
    let chats = if args.ephemeral { Chats::in_memory()? } else { startup::home()?.chats()? };
    let saved = find_saved(args, &chats)?;
    let started = flags.start(saved.as_ref().and_then(|saved| saved.model.as_ref()))?;
    let name = saved.map(|saved| saved.name).or(args.session.clone());
    let chat = open(&started, &chats, name.as_deref(), flags)?;

    let is_terminal = std::io::stdin().is_terminal();
    let editor = if is_terminal { Some(Editor::new(chats.clone(), commands::syntaxes())?) } else { None };
    let mut repl = Repl::new(chat, chats, editor, flags.form());
    repl.prepares = !args.no_background;
    interrupt::catch();
    let ended = repl.converse();

    // It may have been removed since the last line.
    let _ = repl.chat.sync();
    let saved_as = repl.chat.name().map(str::to_owned);
    let is_discarded = name.is_none() && repl.chat.discard_if_unused().unwrap_or(false);
    if let Some(name) = saved_as.filter(|_| is_terminal && !is_discarded) {
        let quoted = shlex::try_quote(&name).unwrap_or_default();
        terminal::note(format_args!("saved; reopen it with `retake -s {quoted}`"));
    }
    ended?;
    Ok(repl.conclusion)
}

fn find_saved(args: &Args, chats: &Chats) -> Result<Option<ChatInfo>> {
    if let Some(name) = &args.session {
        return chats.find(name);
    }
    if !args.resume {
        return Ok(None);
    }
    let latest = chats.latest()?;
    ensure!(latest.is_some(), error!(Request, "there is no chat to continue").with_hint("start one with `retake`"));
    Ok(latest)
}

/// Flags that are given replace what a saved chat had.
fn open(Started { runtime, preset, .. }: &Started, chats: &Chats, name: Option<&str>, flags: &Flags) -> Result<Chat> {
    let mut chat = Chat::open_in(runtime, chats, name, preset)?;
    chat.reopen_with(flags.settings(chat.settings())?)?;
    let system = preset.system.as_deref();
    if system.is_some() && system != chat.history().transcript().system {
        chat.set_system(system)?;
    }
    Ok(chat)
}
