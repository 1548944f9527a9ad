//! `retake sessions export`, and the forms that a chat can be written in.

use crate::cli::startup;
use crate::cli::terminal::{self, counted};
use crate::{Archive, Result, wire};

#[derive(clap::Args)]
#[group(id = "export")]
pub struct Args {
    name: String,
    #[arg(long, default_value = "json")]
    format: Format,
    /// A branch or mark other than the current branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One branch, as OpenAI-style messages
    Json,
    /// One branch, as a document
    #[value(alias = "md")]
    Markdown,
    /// The whole chat, with its branches, marks, seeds and settings
    Retake,
}

pub fn run(args: &Args) -> Result<()> {
    let chats = startup::existing_chats()?;
    if args.format == Format::Retake {
        ensure!(
            args.branch.is_none(),
            error!(Setting, "--format retake has every branch").with_hint("leave out --branch")
        );
        return terminal::write(&whole(&chats.export(&args.name)?));
    }
    let history = chats.read(&args.name)?;
    let messages = history.version(args.branch.as_deref().unwrap_or(history.branch()))?.transcript.messages();
    if args.format == Format::Json {
        return terminal::write(&(wire::export_json(&messages) + "\n"));
    }
    let text = wire::export_markdown(&args.name, &messages);
    let is_terminal = terminal::width().is_some();
    terminal::write(&if is_terminal { terminal::harmless(&text) } else { text })
}

/// Warns of any text in it that its owner may think is gone.
pub fn whole(archive: &Archive) -> String {
    if archive.hidden() > 0 {
        terminal::warn(format_args!(
            "this has {} that no branch shows, as replies saw it before an erase or an edit; to leave that out, use \
             /forget --hidden first",
            counted(archive.hidden(), "earlier text")
        ));
    }
    wire::export_archive(archive) + "\n"
}
