//! `retake sessions import`: naming the chats of a file, and telling what was left out.

use crate::cli::flags::Flags;
use crate::cli::terminal::{self, counted};
use crate::cli::{input, startup, wording};
use crate::wire::{self, Imported};
use crate::{Archive, Chats, Error, ErrorKind, IfTaken, Import, Options, Result, SavedModel};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

const LONGEST_NAME_CHARS: usize = 90;

#[derive(clap::Args)]
#[group(id = "import")]
pub struct Args {
    /// A JSON, JSON Lines or zip file, or - for standard input
    file: PathBuf,
    /// The chat's name, or with several what goes before each title [default: the file's name, or the titles]
    name: Option<String>,
    /// The same as NAME
    #[arg(short = 's', long = "name", value_name = "NAME", conflicts_with = "name")]
    named: Option<String>,
    /// Replace a chat of that name
    #[arg(long)]
    force: bool,
}

/// What the flags ask of every chat.
struct Importer<'a> {
    chats: Chats,
    flags: &'a Flags,
    system: Option<String>,
    if_taken: IfTaken,
}

pub fn run(args: &Args, flags: &Flags) -> Result<()> {
    flags.check_settings()?;
    let mut found = wire::import_chats(&input::name_of(&args.file), &input::read_bytes(&args.file)?)?;
    let given = args.name.as_deref().or(args.named.as_deref());
    let stem = args.file.file_stem().and_then(|stem| stem.to_str()).filter(|&stem| stem != "-");
    let importer = Importer::new(args, flags)?;
    let outcome = match found.len() {
        1 => importer.import_one(found.remove(0)?, given.or(stem)),
        _ => importer.import_all(found, given, stem.unwrap_or("imported")),
    };
    let purged = startup::home()?.finish_forgetting();
    outcome.and(purged.map(drop))
}

impl<'a> Importer<'a> {
    fn new(args: &Args, flags: &'a Flags) -> Result<Self> {
        let system = flags.system()?;
        Ok(Self { chats: startup::home()?.chats()?, flags, system, if_taken: startup::if_taken(args.force) })
    }

    fn import_one(&self, Imported { archive, skipped, .. }: Imported, name: Option<&str>) -> Result<()> {
        let amount = amount(&archive);
        let name = self.restore(archive, name)?;
        note_skipped(&skipped);
        self.flags.form().report(record(&name, &skipped), terminal::harmless(&format!("imported {amount} as {name}")))
    }

    /// One that fails doesn't stop the others, unless the store has failed.
    fn import_all(&self, found: Vec<Result<Imported>>, prefix: Option<&str>, untitled: &str) -> Result<()> {
        let bar = terminal::bar("importing", found.len() as u64, "{pos}/{len}");
        let mut names = Names::default();
        let mut tally = Tally::default();
        for outcome in bar.wrap_iter(found.into_iter()) {
            let added = outcome.and_then(|imported| {
                let name = names.unique(prefix, imported.archive.name().unwrap_or(untitled));
                self.add(imported, name, &mut tally)
            });
            match added {
                Ok(Some(record)) if self.flags.json => bar.suspend(|| terminal::json(&record))?,
                Ok(_) => {}
                Err(cause) if cause.kind() == ErrorKind::Store => return Err(cause),
                Err(cause) => {
                    tally.failed += 1;
                    bar.suspend(|| terminal::warn(cause.worded(wording::flag)));
                }
            }
        }
        drop(bar);
        tally.report(self.flags)
    }

    /// Gives the new chat's record, unless its name is in use.
    fn add(&self, imported: Imported, name: String, tally: &mut Tally) -> Result<Option<Value>> {
        if self.if_taken == IfTaken::Refuse && self.chats.find(&name)?.is_some() {
            tally.taken.push(name);
            return Ok(None);
        }
        self.restore(imported.archive, Some(&name))?;
        tally.imported += 1;
        for (kind, count) in &imported.skipped {
            *tally.skipped.entry(kind).or_default() += count;
        }
        Ok(Some(record(&name, &imported.skipped)))
    }

    /// Returns the new chat's name.
    fn restore(&self, mut archive: Archive, name: Option<&str>) -> Result<String> {
        // The flags have passed on their own.
        let in_the_file = |cause: Error| cause.with_kind(ErrorKind::Request).within("with the file's settings, ");
        archive.set_settings(&self.flags.settings(archive.settings()).map_err(in_the_file)?);
        if let Some(system) = &self.system {
            archive.set_system(system);
        }
        let model = self.model_for(&archive)?;
        let how = Import { name: name.map(Into::into), if_taken: self.if_taken, model, ..Import::default() };
        Ok(self.chats.restore(&archive, &how)?.name)
    }

    /// The archive's with what the flags change, if they change anything.
    fn model_for(&self, archive: &Archive) -> Result<Option<SavedModel>> {
        let given = &self.flags.model;
        let is_changed =
            !given.model.is_empty() || given.quant.is_some() || given.kv_type.is_some() || given.ctx.is_some();
        let Options { model: name, quant, kv_type, context, .. } = self.flags.options(archive.model().as_ref())?;
        Ok(is_changed.then_some(SavedModel { name, quant, kv_type, context }))
    }
}

/// What has become of a file's conversations.
#[derive(Default)]
struct Tally {
    imported: usize,
    /// The names that were in use.
    taken: Vec<String>,
    failed: usize,
    skipped: BTreeMap<&'static str, usize>,
}

impl Tally {
    fn report(&self, flags: &Flags) -> Result<()> {
        note_skipped(&self.skipped);
        if !self.taken.is_empty() {
            terminal::warn(format_args!(
                "{} in use ({}); to import those too, give a NAME to put before the titles, or add --force",
                if self.taken.len() == 1 { "1 name is".into() } else { format!("{} names are", self.taken.len()) },
                terminal::excerpt(&self.taken.join(", "), LONGEST_NAME_CHARS),
            ));
        }
        if !flags.json {
            let chats = counted(self.imported, "chat");
            terminal::line(format_args!("imported {chats}; `retake sessions list` shows them"))?;
        }
        let left_out = self.taken.len() + self.failed;
        ensure!(left_out == 0, error!(Request, "left out {}, as told above", counted(left_out, "conversation")));
        Ok(())
    }
}

/// How often each name has been given.
#[derive(Default)]
struct Names(HashMap<String, usize>);

impl Names {
    /// A title that comes again gets a number.
    fn unique(&mut self, prefix: Option<&str>, title: &str) -> String {
        let whole = prefix.map_or_else(|| title.into(), |prefix| format!("{prefix} {title}"));
        let stem: String = whole.chars().take(LONGEST_NAME_CHARS).collect();
        let mut name = stem.clone();
        while self.0.contains_key(&name) {
            let count = self.0.entry(stem.clone()).or_default();
            *count += 1;
            name = format!("{stem} ({count})");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

fn record(name: &str, skipped: &BTreeMap<&str, usize>) -> Value {
    json!({ "type": "ok", "name": name, "skipped": skipped })
}

fn amount(archive: &Archive) -> String {
    let messages = counted(archive.messages(), "message");
    if archive.branches() > 1 { format!("{messages} on {} branches", archive.branches()) } else { messages }
}

fn note_skipped(skipped: &BTreeMap<&str, usize>) {
    if !skipped.is_empty() {
        let kinds: Vec<String> = skipped.iter().map(|(kind, &count)| counted(count, kind)).collect();
        terminal::warn(format_args!("skipped {}", kinds.join(", ")));
    }
}
