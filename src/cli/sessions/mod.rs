//! `retake sessions`: saved chats. None of this needs a model.

use super::flags::Flags;
use super::terminal::{self, counted};
use super::{input, startup, views, wording};
use crate::{ChatInfo, Chats, Found, History, Hit, Import, Message, Query, Result, Role, SavedModel, Settings, wire};
use serde_json::json;
use std::path::PathBuf;

const ABOUT_CHARS: usize = 120;
const IMPORT_LIMIT_BYTES: usize = 256 << 20;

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
    /// Print a chat as OpenAI-style messages, or as Markdown
    Export(ExportArgs),
    /// Make a chat from OpenAI-style messages
    Import(ImportArgs),
    /// Remove chats for good, with their K/V files
    Rm {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct ExportArgs {
    name: String,
    #[arg(long, default_value = "json", value_parser = ["json", "markdown", "md"])]
    format: String,
    /// A branch or mark other than the current branch
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// A JSON file, or - for standard input
    file: PathBuf,
    /// [default: the file's name]
    name: Option<String>,
    /// The same as NAME
    #[arg(short = 's', long = "name", value_name = "NAME", conflicts_with = "name")]
    named: Option<String>,
    /// Replace a chat of that name
    #[arg(long)]
    force: bool,
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<()> {
    match command.unwrap_or(Command::List) {
        Command::List => list(&startup::existing_chats()?, flags),
        Command::Show { name } => {
            let history = startup::existing_chats()?.read(&name)?;
            flags.form().report(views::history_record(&history.transcript()), views::history(&history, 0))
        }
        Command::Search { text } => {
            for hit in search(&startup::existing_chats()?, &text.join(" "))? {
                if flags.json { terminal::json(&views::hit_record(&hit)) } else { terminal::line(views::hit(&hit)) }?;
            }
            Ok(())
        }
        Command::Rename { old, new } => {
            startup::existing_chats()?.rename(&old, &new)?;
            let text = terminal::harmless(&format!("renamed {old} to {new}"));
            flags.form().report(json!({ "type": "ok", "name": new }), text)
        }
        Command::Export(args) => export(&args),
        Command::Import(args) => import(args, flags),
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
        terminal::note("no branch or mark of any chat has that text");
    }
    Ok(hits)
}

fn export(args: &ExportArgs) -> Result<()> {
    let history = startup::existing_chats()?.read(&args.name)?;
    let messages = history.version(args.branch.as_deref().unwrap_or(history.branch()))?.transcript.messages();
    if args.format == "json" {
        return terminal::write(&(wire::export_json(&messages) + "\n"));
    }
    let text = wire::export_markdown(&args.name, &messages);
    let is_terminal = terminal::width().is_some();
    terminal::write(&if is_terminal { terminal::harmless(&text) } else { text })
}

fn import(args: ImportArgs, flags: &Flags) -> Result<()> {
    let text = input::read_up_to(&args.file, IMPORT_LIMIT_BYTES)?;
    let mut messages = wire::import_json(&args.file.display().to_string(), &text)?;
    if let Some(system) = flags.system()? {
        messages.retain(|message| message.role != Role::System);
        messages.insert(0, Message::new(Role::System, system));
    }
    let stem = args.file.file_stem().and_then(|stem| stem.to_str()).filter(|&stem| stem != "-");
    let settings = flags.settings(Settings::default())?;
    let options = flags.options(None)?;
    let how = Import {
        name: args.name.or(args.named).or(stem.map(String::from)),
        if_taken: startup::if_taken(args.force),
        model: flags.model.model.first().cloned().map(|name| SavedModel {
            name,
            quant: options.quant,
            kv_type: options.kv_type,
            context: options.context,
        }),
        settings,
    };
    let name = startup::home()?.chats()?.import(&messages, &how)?.name;
    let text = format!("imported {} as {name}", counted(messages.len(), "message"));
    flags.form().report(json!({ "type": "ok", "name": name }), text)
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
