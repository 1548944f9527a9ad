//! `retake chat`: opening a chat, and leaving it.

mod browsing;
mod changes;
mod commands;
mod completion;
mod conversation;
mod editor;
mod external;
mod forget;
mod looks;
mod model;
mod others;
mod quotes;
mod repl;
mod replies;
mod results;
mod set;
mod sharing;
mod syntax;
mod takes;

use super::conclusion::Conclusion;
use super::flags::Flags;
use super::saved::Which;
use super::{interrupt, startup, terminal};
use crate::{Chats, Result};
use editor::Editor;
use repl::{Left, Repl};
use std::io::IsTerminal;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "chat")]
pub struct Args {
    #[command(flatten)]
    which: Which,
    /// Write nothing of this chat to disk
    #[arg(long, conflicts_with_all = ["session", "resume"])]
    ephemeral: bool,
    /// Don't compute the coming prefix between messages
    #[arg(long, hide_short_help = true)]
    no_background: bool,
}

pub fn run(args: &Args, flags: &Flags) -> Result<Conclusion> {
    let chats = if args.ephemeral { Chats::in_memory()? } else { startup::home()?.chats()? };
    let chat = args.which.open(&chats, flags)?;

    let is_terminal = std::io::stdin().is_terminal();
    let editor = if is_terminal { Some(Editor::new(chats.clone(), commands::syntaxes())?) } else { None };
    let mut repl = Repl::new(chat, chats, editor, flags.form());
    repl.is_named = args.which.is_given();
    repl.is_ephemeral = args.ephemeral;
    repl.date.clone_from(&flags.reply.date);
    repl.prepares = !args.no_background;
    interrupt::catch();
    let ended = repl.converse();

    repl.close_left();
    if let Some(name) = (Left { chat: repl.chat, is_named: repl.is_named }).close().filter(|_| is_terminal) {
        let quoted = shlex::try_quote(&name).unwrap_or_default();
        terminal::note(format_args!("saved; reopen it with `retake -s {quoted}`"));
    }
    ended?;
    Ok(repl.conclusion)
}
