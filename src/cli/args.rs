//! The list of commands. Each command's own arguments are in its file.

use super::flags::Flags;
use super::{batch, bench, cache, chat, models, run, score, serve, sessions, verify};
use clap::{Parser, Subcommand};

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
    /// List, show, export, import and remove saved chats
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
