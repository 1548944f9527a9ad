//! Named prefixes: system prompts whose K/V is computed ahead of time and kept at a priority of their own.

use super::claim::{Claim, prefix_owner};
use super::home::Home;
use super::instance::Runtime;
use super::preset::Preset;
use super::prompt::Prompt;
use super::purging;
use super::reply::Event;
use super::request::Goal;
use super::saved_model::SavedModel;
use super::settings::Settings;
use crate::cache::{Priorities, Retention};
use crate::error::Result;
use crate::message::{Message, Role};
use crate::session::{IfTaken, PrefixRecord, Setup};
use crate::step::Token;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

/// A system prompt that is saved under a name. It keeps its text, so K/V that is lost is made again on use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prefix {
    /// No two prefixes share one.
    pub name: String,
    /// The system prompt.
    pub text: String,
    /// From 0 to 100. Other pages have 35.
    pub priority: u8,
    /// When its K/V returns to that default.
    pub until: Option<SystemTime>,
    /// What it was computed with. [`Runtime::add_prefix`] fills this in.
    pub model: Option<SavedModel>,
}

impl Prefix {
    /// The priority of a new prefix.
    pub const DEFAULT_PRIORITY: u8 = 80;

    /// A prefix with that priority, for good.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), priority: Self::DEFAULT_PRIORITY, until: None, model: None }
    }

    fn of_record(record: PrefixRecord) -> Self {
        let PrefixRecord { name, text, model, quant, kv_type, priority, deadline_ms } = record;
        let until = deadline_ms.map(|ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms.try_into().unwrap_or(0)));
        Self {
            name,
            text,
            priority,
            until,
            model: SavedModel::of_setup(Setup { model, quant, kv_type, context: None }),
        }
    }

    fn to_record(&self, model: &SavedModel) -> PrefixRecord {
        let Setup { model, quant, kv_type, .. } = model.to_setup();
        let Self { name, text, priority, .. } = self.clone();
        PrefixRecord { name, text, model, quant, kv_type, priority, deadline_ms: self.deadline_ms() }
    }

    fn deadline_ms(&self) -> Option<i64> {
        let since_epoch = self.until?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Some(since_epoch.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

impl Home {
    /// Its named prefixes, in the order of their names.
    pub fn prefixes(&self) -> Result<Vec<Prefix>> {
        Ok(self.store_to_read()?.prefixes()?.into_iter().map(Prefix::of_record).collect())
    }

    /// The prefix of this name.
    pub fn prefix(&self, name: &str) -> Result<Prefix> {
        self.store_to_read()?.prefix(name).map(Prefix::of_record)
    }

    /// Removes a prefix and its K/V files for good, as [`Chats::remove`](crate::Chats::remove) does a chat. Returns
    /// how many files that was.
    pub fn remove_prefix(&self, name: &str) -> Result<usize> {
        let store = self.store_to_read()?;
        store.prefix(name)?;
        store.remove_prefix(name, prefix_owner(name))?;
        purging::finish(&store, Some(self), None)
    }
}

impl Runtime {
    /// Saves a prefix in the runtime's home, computes its K/V and writes that to disk. Returns its count of tokens.
    ///
    /// Of `settings`, only what the template sees matters. If `on_event` stops it, the prefix is still saved.
    pub fn add_prefix(
        &self,
        prefix: &Prefix,
        settings: &Settings,
        if_taken: IfTaken,
        on_event: impl FnMut(Event) -> ControlFlow<()>,
    ) -> Result<usize> {
        Message::check_text(&prefix.text)?;
        let home = self.options().home_for("a named prefix")?;
        let tokens = self.prefix_tokens(prefix, settings)?;
        ensure!(tokens.len() < self.context(), self.too_long(tokens.len()));
        let mut request = preset(prefix, tokens.len(), Settings::default())?.request(Prompt::tokens(tokens));
        request.goal = Goal::Prefill;
        if self.options().kv_folder().is_none() {
            let observer = &self.options().observer;
            observer.warn("K/V on disk is off, so only the prefix's text is kept, and its first use will compute it");
        }

        let store = home.store()?;
        store.add_prefix(&prefix.to_record(&self.saved_model()), prefix_owner(&prefix.name), if_taken)?;
        purging::finish(&store, Some(home), None)?;
        let reply = self.submit(request)?.watch(on_event)?;
        self.flush();
        Ok(reply.prompt_tokens)
    }

    /// A preset with the prefix as its system prompt, whose requests keep the prefix's K/V at its priority.
    pub fn use_prefix(&self, prefix: &Prefix, settings: Settings) -> Result<Preset> {
        preset(prefix, self.prefix_tokens(prefix, &settings)?.len(), settings)
    }

    fn prefix_tokens(&self, prefix: &Prefix, settings: &Settings) -> Result<Vec<Token>> {
        self.coming_prefix(&[Message::new(Role::System, &prefix.text)], settings)
    }
}

fn preset(prefix: &Prefix, tokens: usize, settings: Settings) -> Result<Preset> {
    let retention = Retention::until(prefix.priority, prefix.deadline_ms().map(i64::cast_unsigned))?;
    let priorities = Priorities::default().range(0..tokens.max(1), retention)?;
    Ok(Preset {
        system: Some(prefix.text.clone()),
        settings: Settings { priorities, ..settings },
        claim: Claim::of_prefix(&prefix.name, &prefix.text),
    })
}
