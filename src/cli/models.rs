//! `retake models`: the catalog, and what is downloaded.

use super::flags::Flags;
use super::{startup, terminal};
use crate::Result;
use crate::models::{self, CatalogEntry};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the catalog, and which models are downloaded
    List,
    /// Download a model, with its draft model [default: the default model]
    Pull { name: Option<String> },
    /// Remove a downloaded model from the hub's cache, with its converted weights
    Rm { name: String },
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<()> {
    match command.unwrap_or(Command::List) {
        Command::List => list(flags),
        Command::Pull { name } => {
            let mut options = flags.options(None)?;
            options.model = name.unwrap_or(options.model);
            let path = models::pull(&options)?.display().to_string();
            flags.form().report(json!({ "type": "ok", "path": path }), terminal::harmless(&path))
        }
        Command::Rm { name } => {
            models::remove(&name, Some(&startup::home()?))?;
            flags.form().report(json!({ "type": "ok" }), format_args!("removed {name}"))
        }
    }
}

fn list(flags: &Flags) -> Result<()> {
    let catalog = models::catalog();
    if !flags.json {
        return terminal::line(terminal::table(
            ["name", "repository", ">download", "here", "drafted by", ""],
            catalog.iter().map(cells),
        ));
    }
    for entry in catalog {
        terminal::json(&json!({
            "type": "model",
            "name": entry.name,
            "repository": entry.repository,
            "download_mb": entry.download_mb,
            "downloaded": entry.is_downloaded,
            "draft_model": entry.draft_model,
        }))?;
    }
    Ok(())
}

fn cells(entry: &CatalogEntry) -> [String; 6] {
    let size = entry.download_mb.map_or_else(String::new, |size| format!("{size} MB"));
    let here = if entry.is_downloaded { "yes" } else { "" };
    let draft_model = entry.draft_model.unwrap_or_default();
    [entry.name.into(), entry.repository.into(), size, here.into(), draft_model.into(), entry.note.into()]
}
