//! `retake sessions`: saved chats. None of this needs a model.

pub mod export;
mod import;

use super::flags::Flags;
use super::terminal;
use super::{startup, views, wording};
use crate::{ChatInfo, Chats, Found, History, Hit, Query, Result, SavedModel};
use serde_json::json;

const ABOUT_CHARS: usize = 120;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List saved chats, the latest first
    List,
    /// Show a chat's current branch
    Show { name: String },
    /// Find a text in all chats and branches, in any letter case
    Search {
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Give a chat another name
    Rename { old: String, new: String },
    /// Print a chat as OpenAI-style messages or Markdown, or whole in retake's own form
    Export(export::Args),
    /// Make chats from an export of retake, ChatGPT or llama.cpp's web UI, or from ShareGPT or OpenAI-style messages
    #[command(after_help = "The flags for the model and for replies are saved with each chat, in place of its own.")]
    Import(import::Args),
    /// Remove chats for good, with their K/V files
    Rm {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<()> {
    match command.unwrap_or(Command::List) {
        Command::List => list(&startup::existing_chats()?, flags),
        Command::Show { name } => {
            let history = startup::existing_chats()?.read(&name)?;
            flags.form().report(views::history_record(&history.transcript()), views::history(&history, 0))
        }
        Command::Search { text } => {
            let hits = search(&startup::existing_chats()?, &text.join(" "))?;
            // A write for each of many thousand lines would take a good part of the time.
            if flags.json {
                terminal::write(&hits.iter().map(|hit| format!("{}\n", views::hit_record(hit))).collect::<String>())
            } else {
                terminal::show(&views::hits(&hits).map(|line| line + "\n").collect::<String>())
            }
        }
        Command::Rename { old, new } => {
            startup::existing_chats()?.rename(&old, &new)?;
            let text = terminal::harmless(&format!("renamed {old} to {new}"));
            flags.form().report(json!({ "type": "ok", "name": new }), text)
        }
        Command::Export(args) => export::run(&args),
        Command::Import(args) => import::run(&args, flags),
        Command::Rm { names } => remove(&names, flags),
    }
}

fn list(chats: &Chats, flags: &Flags) -> Result<()> {
    let all = chats.list()?;
    if all.is_empty() {
        terminal::note("there are no saved chats yet");
        return Ok(());
    }
    let mut rows = Vec::new();
    for ChatInfo { name, model, updated, .. } in all {
        // One damaged chat mustn't hide the others.
        let history = chats.read(&name).inspect_err(|cause| terminal::warn(cause.clone().worded(wording::flag))).ok();
        let transcript = history.as_ref().map(History::transcript).unwrap_or_default();
        let about = transcript.about().unwrap_or_default();
        let updated = jiff::Timestamp::try_from(updated).unwrap_or_default();
        if flags.json {
            terminal::json(&json!({
                "type": "session",
                "name": name,
                "turns": transcript.turns.len(),
                "about": crate::error::excerpt(about, ABOUT_CHARS),
                "model": model.map(|model| model.name).unwrap_or_default(),
                "updated": updated.to_string(),
            }))?;
            continue;
        }
        rows.push([
            name,
            transcript.turns.len().to_string(),
            jiff::tz::TimeZone::system().to_datetime(updated).strftime("%Y-%m-%d %H:%M").to_string(),
            terminal::harmless(model.as_ref().map_or("", SavedModel::short_name)),
            terminal::excerpt(about, ABOUT_CHARS),
        ]);
    }
    if flags.json {
        return Ok(());
    }
    let heading = ["name", ">turns", "updated", "model", "about"];
    terminal::line(terminal::fitted_table(heading, rows))
}

/// Tells of any chat that can't be read, and of finding nothing.
pub fn search(chats: &Chats, text: &str) -> Result<Vec<Hit>> {
    let Found { hits, failures, .. } = chats.search(&Query::new(text)?)?;
    for cause in failures {
        terminal::warn(cause.worded(wording::flag));
    }
    if hits.is_empty() {
        terminal::note("no chat has that text; erased and undone turns aren't searched");
    }
    Ok(hits)
}

/// If one name is wrong, nothing is removed.
fn remove(names: &[String], flags: &Flags) -> Result<()> {
    let chats = startup::existing_chats()?;
    for name in names {
        chats.get(name)?;
    }
    for (index, name) in names.iter().enumerate() {
        if !names[..index].contains(name) {
            chats.remove(name)?;
        }
        flags.form().report(json!({ "type": "ok", "name": name }), format_args!("removed {name}"))?;
    }
    Ok(())
}
