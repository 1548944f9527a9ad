//! `retake models`: the catalog, and what is downloaded.

use super::flags::Flags;
use super::startup;
use super::terminal;
use crate::error::{Error, Result};
use crate::runtime::catalog::{CATALOG, Source};
use crate::runtime::hub::{self, Hub};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the catalog, and which models are downloaded
    List,
    /// Download a model [default: the default model]
    Pull { name: Option<String> },
    /// Remove a downloaded model from the hub's cache, with its converted weights
    Rm { name: String },
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<()> {
    match command.unwrap_or(Command::List) {
        Command::List => list(flags.json),
        Command::Pull { name } => {
            let options = flags.options(None)?;
            let source = Source::parse(&name.unwrap_or(options.model))?;
            let path =
                Hub { offline: options.offline, observer: options.observer }.fetch(&source)?.display().to_string();
            terminal::report(flags.json, json!({ "type": "ok", "path": path }), terminal::harmless(&path))
        }
        Command::Rm { name } => {
            remove(&name)?;
            terminal::report(flags.json, json!({ "type": "ok" }), format_args!("removed {name}"))
        }
    }
}

fn list(as_json: bool) -> Result<()> {
    let mut entries = CATALOG.iter().map(|entry| (entry, hub::downloaded(entry.repository, None).is_some()));
    if as_json {
        return entries.try_for_each(|(entry, downloaded)| {
            terminal::json(&json!({ "type": "model", "name": entry.name, "repository": entry.repository, "download_mb": entry.download_mb, "downloaded": downloaded }))
        });
    }
    let rows = entries.map(|(entry, downloaded)| {
        let size = entry.download_mb.map_or_else(String::new, |size| format!("{size} MB"));
        [
            entry.name.into(),
            entry.repository.into(),
            size,
            if downloaded { "yes" } else { "" }.into(),
            entry.note.into(),
        ]
    });
    terminal::line(terminal::table(["name", "repository", ">download", "here", ""], rows))
}

fn remove(name: &str) -> Result<()> {
    let Source::Hub { repository, tag } = Source::parse(name)? else {
        return Err(error!(Request, "{name} is your own file or folder, which retake leaves alone")
            .with_hint("remove it yourself"));
    };
    let (folder, path) = (hub::cache_folder(&repository), hub::downloaded(&repository, tag.as_deref()));
    ensure!(
        path.is_some() || (tag.is_none() && folder.exists()),
        error!(Request, "{name} isn't downloaded").with_hint("`retake models` shows what is")
    );
    path.iter().try_for_each(|path| startup::home()?.remove_packed(Some(path)))?;
    let removed = match path.filter(|_| tag.is_some()) {
        // The snapshot's file is a link to the content.
        Some(link) => link.canonicalize().and_then(std::fs::remove_file).map(|()| drop(std::fs::remove_file(link))),
        None => std::fs::remove_dir_all(&folder),
    };
    removed.map_err(|cause| Error::io("remove", &folder, cause))
}
