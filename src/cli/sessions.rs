//! `retake sessions`: saved chats. None of this needs a model.

use super::flags::Flags;
use super::startup;
use super::views;
use super::{input, terminal};
use crate::error::Result;
use crate::runtime::{Session, Setup, Store};
use crate::{Message, Role, Settings, wire};
use serde_json::json;
use std::path::PathBuf;

const IMPORT_LIMIT_BYTES: usize = 256 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List saved chats, the latest first
    List,
    /// Show a chat's current branch
    Show { name: String },
    /// Print a chat as OpenAI-style messages, or as Markdown
    Export {
        name: String,
        #[arg(long, default_value = "json", value_parser = ["json", "markdown", "md"])]
        format: String,
        /// A branch or mark other than the current branch
        #[arg(long, value_name = "NAME")]
        branch: Option<String>,
    },
    /// Make a chat from OpenAI-style messages
    Import {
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
    },
    /// Remove chats for good, with their K/V files
    Rm {
        #[arg(required = true)]
        names: Vec<String>,
    },
}

pub fn run(command: Option<Command>, flags: &Flags) -> Result<()> {
    let home = startup::home()?;
    match command.unwrap_or(Command::List) {
        Command::List => list(&home.store_to_read()?, flags.json),
        Command::Show { name } => {
            let session = Session::open(&home.store_to_read()?, &name)?;
            let transcript = session.history().transcript();
            flags.form().report(views::history_record(&transcript), views::history(&transcript, 0))
        }
        Command::Export { name, format, branch } => {
            let session = Session::open(&home.store_to_read()?, &name)?;
            let messages = session
                .history()
                .version(branch.as_deref().unwrap_or(session.history().branch()))?
                .transcript
                .messages();
            if format == "json" {
                return terminal::write(&(wire::export_json(&messages) + "\n"));
            }
            let text = wire::export_markdown(&name, &messages);
            terminal::write(&if terminal::width().is_some() { terminal::harmless(&text) } else { text })
        }
        Command::Import { file, name, named, force } => {
            let mut messages = read_messages(&file)?;
            if let Some(system) = flags.system()? {
                messages.retain(|message| message.role != Role::System);
                messages.insert(0, Message::new(Role::System, system));
            }
            // What the flags leave alone comes from the model, when the chat is opened.
            let (mut settings, usual) =
                (json!(flags.settings(Settings::default())?.dated()), json!(Settings::default()));
            settings
                .as_object_mut()
                .into_iter()
                .for_each(|settings| settings.retain(|key, value| *value != usual[key]));
            let stem = file.file_stem().and_then(|stem| stem.to_str()).filter(|&stem| stem != "-").map(String::from);
            let (store, name, options) = (home.store()?, name.or(named).or(stem), flags.options(None)?);
            let replaced = name.as_ref().map(|name| store.find(name)).transpose()?.flatten();
            let setup = Setup {
                model: if flags.model.model.is_some() { options.model } else { String::new() },
                quant: options.quant.to_string(),
                context: options.context.map(|context| context as u32),
            };
            let session =
                Session::create(&store, name.as_deref(), &setup, settings, &messages, startup::if_taken(force))?;
            replaced.map(|old| home.remove_kv_of(old.owner)).transpose()?;
            let name = &session.summary().name;
            let text = format!("imported {} as {name}", terminal::counted(messages.len(), "message"));
            flags.form().report(json!({ "type": "ok", "name": name }), text)
        }
        Command::Rm { names } => {
            let store = home.store_to_read()?;
            for session in names.iter().map(|name| store.get(name)).collect::<Result<Vec<_>>>()? {
                home.remove_kv_of(session.owner)?;
                store.remove(&session)?;
                flags
                    .form()
                    .report(json!({ "type": "ok", "name": session.name }), format_args!("removed {}", session.name))?;
            }
            Ok(())
        }
    }
}

fn list(store: &Store, as_json: bool) -> Result<()> {
    let mut rows = Vec::new();
    for summary in store.sessions()? {
        // One damaged chat mustn't hide the others.
        let session = Session::open(store, &summary.name).inspect_err(|cause| terminal::warn(cause)).ok();
        let transcript = session.as_ref().map(|session| session.history().transcript()).unwrap_or_default();
        let updated = jiff::Timestamp::from_millisecond(summary.updated_ms).unwrap_or_default();
        if as_json {
            terminal::json(
                &json!({ "type": "session", "name": summary.name, "turns": transcript.turns.len(), "model": summary.setup.model, "updated": updated.to_string() }),
            )?;
        }
        let opening =
            terminal::excerpt(transcript.turns.first().and_then(|turn| turn.question).unwrap_or_default(), 36);
        let updated = jiff::tz::TimeZone::system().to_datetime(updated).strftime("%Y-%m-%d %H:%M").to_string();
        rows.push([
            summary.name,
            transcript.turns.len().to_string(),
            updated,
            terminal::harmless(short_model_name(&summary.setup.model)),
            opening,
        ]);
    }
    if rows.is_empty() {
        terminal::note("there are no saved chats yet");
    }
    if as_json || rows.is_empty() {
        Ok(())
    } else {
        terminal::line(terminal::table(["name", ">turns", "updated", "model", "begins"], rows))
    }
}

/// A path is shown by its last part.
pub fn short_model_name(name: &str) -> &str {
    if name.starts_with('/') { name.trim_end_matches('/').rsplit('/').next().unwrap_or(name) } else { name }
}

fn read_messages(file: &std::path::Path) -> Result<Vec<Message>> {
    wire::import_json(&file.display().to_string(), &input::read_up_to(file, IMPORT_LIMIT_BYTES)?)
}
