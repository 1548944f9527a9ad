//! `retake cache list`, `add` and `rm`.

use crate::cli::flags::Flags;
use crate::cli::interrupt;
use crate::cli::startup::{self, Started};
use crate::cli::terminal::{self, Live, counted};
use crate::{Home, Message, Prefix, Result, SavedModel};
use serde_json::json;
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
pub struct AddArgs {
    name: String,
    /// 0 to 100; other pages have 35
    #[arg(long, default_value_t = Prefix::DEFAULT_PRIORITY, value_name = "P")]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=100))]
    priority: u8,
    /// When its K/V returns to the default priority, such as 2h. Its text stays
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// Replace a prefix of that name
    #[arg(long)]
    force: bool,
}

pub fn list(home: &Home, flags: &Flags) -> Result<()> {
    let prefixes = home.prefixes()?;
    if prefixes.is_empty() {
        terminal::note("there are no named prefixes; `retake cache add` makes one");
        return Ok(());
    }
    if !flags.json {
        return terminal::line(terminal::table(
            ["name", "model", ">priority", "until", "begins"],
            prefixes.iter().map(cells),
        ));
    }
    for prefix in &prefixes {
        terminal::json(&json!({
            "type": "prefix",
            "name": prefix.name,
            "model": prefix.model.as_ref().map_or("", |model| &model.name),
            "priority": prefix.priority,
            "until": until(prefix),
            "text": prefix.text,
        }))?;
    }
    Ok(())
}

pub fn add(args: AddArgs, flags: &Flags) -> Result<()> {
    let Some(text) = flags.system()? else {
        return Err(error!(Setting, "a prefix needs its text").with_hint("give --system-file or --system"));
    };
    Message::check_text(&text)?;
    // A store that can't be used is found before a model is downloaded.
    startup::home()?.chats()?;
    let Started { runtime, preset, .. } = flags.start_without_drafts()?;
    let mut prefix = Prefix::new(args.name, text);
    prefix.priority = args.priority;
    prefix.until = args.ttl.and_then(|ttl| SystemTime::now().checked_add(ttl));

    interrupt::catch();
    let mut live = Live::new(flags.form());
    let tokens =
        runtime.add_prefix(&prefix, &preset.settings, startup::if_taken(args.force), |event| live.on(event))?;
    live.close()?;
    let name = prefix.name;
    flags.form().report(
        json!({ "type": "ok", "name": name, "tokens": tokens }),
        format_args!("added {name}, {tokens} tokens; use it with --prefix {name}"),
    )
}

pub fn remove(home: &Home, name: &str, flags: &Flags) -> Result<()> {
    let files = home.remove_prefix(name)?;
    flags.form().report(json!({ "type": "ok" }), format_args!("removed {name} and {}", counted(files, "K/V file")))
}

fn cells(prefix: &Prefix) -> [String; 5] {
    [
        prefix.name.clone(),
        terminal::harmless(prefix.model.as_ref().map_or("", SavedModel::short_name)),
        prefix.priority.to_string(),
        until(prefix).unwrap_or_default(),
        terminal::excerpt(&prefix.text, 36),
    ]
}

/// To the second.
fn until(prefix: &Prefix) -> Option<String> {
    let seconds = prefix.until?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    Some(jiff::Timestamp::from_second(seconds.try_into().ok()?).ok()?.to_string())
}
