//! `retake cache`: named prefixes, the K/V files, and replaying traces to size a cache.

mod files;
mod prefixes;
mod replay;

use super::conclusion::Conclusion;
use super::flags::Flags;
use super::startup;
use crate::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show lookups, hits, evictions, time saved and bytes on disk
    Stats,
    /// List named prefixes
    List,
    /// Compute a system prompt ahead of time, for --prefix NAME. Give it with --system-file or --system
    Add(prefixes::AddArgs),
    /// Remove a named prefix and its K/V files
    Rm { name: String },
    /// Read every layer of every K/V file, and name the damaged ones
    Check,
    /// Remove damaged K/V files, and evict down to --disk-cache-size
    Prune(files::PruneArgs),
    /// Run the real tree and policy over a trace, with no model
    Replay(replay::Args),
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<Conclusion> {
    let home = startup::home()?;
    match command.unwrap_or(Command::Stats) {
        Command::Check => return files::check(&home, flags),
        Command::Stats => files::stats(&home, flags)?,
        Command::Prune(args) => files::prune(&home, &args, flags)?,
        Command::List => prefixes::list(&home, flags)?,
        Command::Add(args) => prefixes::add(args, flags)?,
        Command::Rm { name } => prefixes::remove(&home, &name, flags)?,
        Command::Replay(args) => replay::run(&args, flags)?,
    }
    Ok(Conclusion::Passed)
}
