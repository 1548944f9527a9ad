//! The command line: arguments, printing and exit codes. Results go to standard output, all else to standard error.

mod args;

pub(crate) mod batch;
mod bench;
mod cache;
mod chat;
pub(crate) mod flags;
mod outcome;

pub(crate) mod input;
pub(crate) mod interrupt;
mod models;

mod run;
mod score;

mod serve;
pub(crate) mod sessions;
pub(crate) mod startup;
pub(crate) mod terminal;

mod views;
pub(crate) mod wording;

use crate::error::{ErrorKind, Result};
use crate::platform::signals;
use crate::verify;
use args::{Arguments, Command};
use clap::{CommandFactory, Parser};
use std::process::ExitCode;

/// Whether all of a command's checks and rows succeeded.
pub(crate) type Passed = bool;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    signals::survive_file_size_limit();
    match dispatch(Arguments::parse()).map_err(|cause| cause.worded(wording::flag)) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(cause) if cause.kind() == ErrorKind::Closed => ExitCode::SUCCESS,
        Err(cause) if cause.kind() == ErrorKind::Interrupted => ExitCode::from(signals::INTERRUPTED_EXIT_CODE),
        Err(cause) => {
            terminal::error(&cause);
            ExitCode::from(if cause.kind() == ErrorKind::Setting { 2 } else { 1 })
        }
    }
}

fn dispatch(Arguments { command, chat, flags }: Arguments) -> Result<Passed> {
    ensure!(
        command.is_none() || chat == chat::Args::default(),
        error!(Setting, "put -s, --continue and --ephemeral after their command")
    );
    match command.unwrap_or(Command::Chat(chat)) {
        Command::Chat(args) => return Ok(chat::run(&args, &flags)? == outcome::Outcome::Passed),
        Command::Batch(args) => return Ok(batch::run(&args, &flags)? == outcome::Outcome::Passed),
        Command::Verify(args) => return verify::run(&args, &flags),
        Command::Cache { command } => return Ok(cache::run(command, &flags)? == outcome::Outcome::Passed),
        Command::Run(args) => run::run(&args, &flags)?,
        Command::Score(args) => score::run(&args, &flags)?,
        Command::Bench(args) => bench::run(&args, &flags)?,
        Command::Serve(args) => serve::run(args, &flags)?,
        Command::Sessions { command } => sessions::run(command, &flags)?,
        Command::Models { command } => models::run(command, &flags)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "retake", &mut script);
            terminal::write(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(true)
}
