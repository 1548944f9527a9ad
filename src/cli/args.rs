//! The list of commands. Each command's own arguments are in its file.

use super::flags::Flags;
use super::terminal::BOLD;
use super::{batch, bench, cache, chat, models, run, score, serve, sessions, verify};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// By task, with the common things first.
const GROUPS: [(&str, &[&str]); 3] = [
    ("Ask a model", &["chat", "run", "batch", "serve"]),
    ("Manage", &["sessions", "models", "cache", "devices", "completions"]),
    ("Check and measure", &["verify", "score", "bench"]),
];

/// Chat with a local model, and undo, edit, erase or branch anything. The cache never changes the answer.
///
/// With no command, starts a chat. Try it with the smallest model: retake -m smollm2-135m
#[derive(Parser)]
#[command(name = "retake", version, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub chat: chat::Args,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Subcommand)]
pub enum Command {
    /// Chat in the terminal, or a line at a time from a pipe
    Chat(chat::Args),
    /// Get one reply. Piped input comes before the prompt
    Run(run::Args),
    /// Run a file of prompts: text, CSV, TSV, xlsx, JSON Lines or JSON
    Batch(batch::Args),
    /// Check rollback against fresh runs, logit by logit
    #[command(visible_alias = "demo")]
    Verify(verify::Args),
    /// Measure the perplexity of a text
    Score(score::Args),
    /// Measure prefill and decode speed, with no prefix reuse and no drafts
    Bench(bench::Args),
    /// Serve the APIs of OpenAI, Anthropic and Ollama over HTTP
    Serve(serve::Args),
    /// List, search, export, import and remove saved chats
    Sessions {
        #[command(subcommand)]
        command: Option<sessions::Command>,
    },
    /// Inspect and manage the prefix cache
    Cache {
        #[command(subcommand)]
        command: Option<cache::Command>,
    },
    /// List, download and remove models
    Models {
        #[command(subcommand)]
        command: Option<models::Command>,
    },
    /// List what --device can take here, and what `auto` would choose
    Devices,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    /// Those of this process. After any help, or a mistake, it exits.
    pub fn read() -> Self {
        Self::from_arg_matches(&with_grouped_help(Self::command()).get_matches()).unwrap_or_else(|cause| cause.exit())
    }
}

/// clap has only one heading for commands, so its list gives way to ours.
fn with_grouped_help(command: clap::Command) -> clap::Command {
    let heading = *command.get_styles().get_header();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        template += &format!("{heading}{title}:{heading:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about).expect("it has a description");
            template += &format!("  {BOLD}{name:13}{BOLD:#}{about}\n");
        }
        template += "\n";
    }
    template +=
        "{all-args}\n\n`retake help COMMAND` tells more of one. In a chat, /help lists what can be done there.\n";
    let is_grouped = |own: &clap::Command| GROUPS.iter().any(|(_, names)| names.contains(&own.get_name()));
    let hide_if_grouped = |own: clap::Command| if is_grouped(&own) { own.hide(true) } else { own };
    command.mut_subcommands(hide_if_grouped).override_usage("retake [OPTIONS] [COMMAND]").help_template(template)
}
