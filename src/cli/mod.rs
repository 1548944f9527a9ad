//! The command line: arguments, printing and exit codes. Results go to standard output, all else to standard error.
//!
//! It does nothing that a user of the library can't.

mod args;
mod batch;
mod bench;
mod browse;
mod cache;
mod chat;
mod conclusion;
mod devices;
mod flags;
mod guidance;
mod input;
mod interrupt;
mod models;
mod run;
mod saved;
mod score;
mod serve;
mod sessions;
mod startup;
mod terminal;
mod verify;
mod views;
mod wording;

use crate::platform::{self, signals};
use crate::{ErrorKind, Result};
use args::{Arguments, Command};
use clap::CommandFactory;
use conclusion::Conclusion;
use std::process::ExitCode;

const WRONG_USAGE: u8 = 2;
const LOST_MAP: &str = "\nerror: a file of the model's weights was cut short or became unreadable while in use; \
                        saved chats are intact, so check the disk and start again\n";

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    platform::quieten_gpu_drivers();
    signals::survive_file_size_limit();
    signals::explain_lost_maps(LOST_MAP);
    let cause = match dispatch(Arguments::read()) {
        Ok(Conclusion::Passed) => return ExitCode::SUCCESS,
        Ok(Conclusion::Failed) => return ExitCode::FAILURE,
        Err(cause) => cause.worded(wording::flag),
    };
    match cause.kind() {
        ErrorKind::Closed => ExitCode::SUCCESS,
        ErrorKind::Interrupted => ExitCode::from(signals::INTERRUPTED_EXIT_CODE),
        kind => {
            terminal::error(&cause);
            if kind == ErrorKind::Setting { ExitCode::from(WRONG_USAGE) } else { ExitCode::FAILURE }
        }
    }
}

fn dispatch(Arguments { command, chat, flags }: Arguments) -> Result<Conclusion> {
    ensure!(
        command.is_none() || chat == chat::Args::default(),
        error!(Setting, "put -s, --continue and --ephemeral after their command")
    );
    ensure!(
        flags.model.model.len() <= 1 || matches!(command, Some(Command::Serve(_))),
        error!(Setting, "only `retake serve` takes several models").with_hint("give --model once")
    );
    if let Some(Command::Sessions { .. } | Command::Cache { .. } | Command::Models { .. }) = command {
        startup::finish_forgetting();
    }
    match command.unwrap_or(Command::Chat(chat)) {
        Command::Chat(args) => return chat::run(&args, &flags),
        Command::Batch(args) => return batch::run(&args, &flags),
        Command::Verify(args) => return verify::run(&args, &flags),
        Command::Cache { command } => return cache::run(command, &flags),
        Command::Run(args) => run::run(&args, &flags)?,
        Command::Score(args) => score::run(&args, &flags)?,
        Command::Bench(args) => bench::run(&args, &flags)?,
        Command::Serve(args) => serve::run(args, flags)?,
        Command::Sessions { command } => sessions::run(command, &flags)?,
        Command::Models { command } => models::run(command, &flags)?,
        Command::Devices => devices::run(&flags)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "retake", &mut script);
            terminal::write(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Conclusion::Passed)
}
