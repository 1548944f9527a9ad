//! A conversation that can be undone, edited and branched. The messages are the truth, and K/V only saves time.

mod erasing;
mod turns;
mod window;

pub(crate) use turns::Miss;

use super::{Action, Request, Runtime, Session, Settings, Store, Storing, Ticket, Update};
use crate::engine::{Lease, Tokens};
use crate::error::{Result, Setting};
use crate::message::{Message, Role};
use crate::step::Token;
use std::sync::mpsc::Receiver;
use window::Counts;

/// A conversation. Turn N is the Nth question and its reply, counted from 1.
///
/// Every change but [`forget`](Self::forget) can be undone, and one that fails changes nothing. In a saved chat, a
/// change is on disk when its method returns.
pub struct Chat {
    runtime: Runtime,
    session: Session,
    /// The settings that aren't saved.
    unsaved: Settings,
    counts: Counts,
    /// The tokens whose K/V is held, marked if they have been shifted.
    held: Tokens,
    lease: Option<Lease>,
    /// Work in the background. The channel keeps the lease that it ends with.
    preparing: Option<(Ticket, Receiver<Update>)>,
    /// The latest prompt and reply, which the next may resemble.
    previous: Vec<Token>,
    miss: Option<Miss>,
}

impl Chat {
    /// A new chat, of which nothing is ever written to disk.
    pub fn new(runtime: &Runtime) -> Result<Self> {
        Self::create(runtime, &Store::in_memory()?, None, &runtime.settings(), &[])
    }

    /// Opens the saved chat of this name in the runtime's home, or starts it.
    pub fn open(runtime: &Runtime, name: &str) -> Result<Self> {
        let home = runtime.options().home.as_ref().ok_or_else(|| {
            error!(Setting, "a saved chat needs a home").with_hint(phrase!["set ", Setting::Home]).about(Setting::Home)
        })?;
        Self::open_or_create(runtime, &home.store()?, name, &runtime.settings(), &[])
    }

    pub(crate) fn open_or_create(
        runtime: &Runtime,
        store: &Store,
        name: &str,
        settings: &Settings,
        messages: &[Message],
    ) -> Result<Self> {
        if store.find(name)?.is_none() {
            match Self::create(runtime, store, Some(name), settings, messages) {
                // Another process has just made it.
                Err(_) if store.find(name)?.is_some() => {}
                created => return created,
            }
        }
        Ok(Self::resume(runtime, Session::open(store, name)?))
    }

    pub(crate) fn create(
        runtime: &Runtime,
        store: &Store,
        name: Option<&str>,
        settings: &Settings,
        messages: &[Message],
    ) -> Result<Self> {
        settings.validate()?;
        Ok(Self::resume(
            runtime,
            Session::create(
                store,
                name,
                &runtime.setup(),
                to_json(&settings.clone().dated()),
                messages,
                super::IfTaken::Refuse,
            )?,
        ))
    }

    pub(crate) fn resume(runtime: &Runtime, session: Session) -> Self {
        let (unsaved, counts, held, lease, preparing, previous, miss) = Default::default();
        Self { runtime: runtime.clone(), session, unsaved, counts, held, lease, preparing, previous, miss }
    }

    /// The current branch's messages, any system prompt first.
    pub fn messages(&self) -> Vec<Message> {
        self.session.history().transcript().messages()
    }

    /// How many turns the current branch has.
    pub fn turns(&self) -> usize {
        self.session.history().transcript().turns.len()
    }

    /// The current branch. The first is `main`.
    pub fn branch(&self) -> &str {
        self.session.history().branch()
    }

    /// Whether replies come from shifted K/V, and so may differ from a cold run's.
    pub fn is_approximate(&self) -> bool {
        self.held.is_marked()
    }

    /// The settings that replies are made with.
    pub fn settings(&self) -> Settings {
        // An imported chat may have only a date, and takes the rest from its model.
        let mut merged = to_json(&self.runtime.settings());
        self.session
            .history()
            .settings()
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| merged[key] = value.clone());
        let saved = serde_json::from_value(merged).unwrap_or_else(|_| self.runtime.settings());
        Settings { logprobs: self.unsaved.logprobs, priorities: self.unsaved.priorities.clone(), ..saved }
    }

    /// Changes the settings.
    pub fn set_settings(&mut self, settings: Settings) -> Result<()> {
        self.set_settings_by(Action::Set, settings)
    }

    pub(crate) fn set_settings_by(&mut self, action: Action, settings: Settings) -> Result<()> {
        settings.validate()?;
        let now = self.settings();
        let settings = Settings { date: settings.date.or(now.date.clone()), ..settings };
        if to_json(&settings) != to_json(&now) {
            self.session.set_settings(action, to_json(&settings))?;
        }
        self.unsaved = settings;
        Ok(())
    }

    /// Sets or removes the current branch's system prompt.
    pub fn set_system(&mut self, text: Option<&str>) -> Result<()> {
        text.map(crate::Message::check_text).transpose()?;
        self.change(|session| session.set_system(text))
    }

    /// Takes back the last change, whatever it was.
    pub fn undo(&mut self) -> Result<()> {
        self.change(Session::undo)
    }

    /// Makes the change that was last undone again.
    pub fn redo(&mut self) -> Result<()> {
        self.change(Session::redo)
    }

    /// Keeps the first `turns` turns.
    pub fn rewind(&mut self, turns: usize) -> Result<()> {
        // An operation that changes nothing would still end what can be redone.
        if turns == self.turns() { Ok(()) } else { self.change(|session| session.rewind(turns)) }
    }

    /// Puts the current branch back to a mark.
    pub fn rewind_to(&mut self, mark: &str) -> Result<()> {
        self.change(|session| session.rewind_to(mark))
    }

    /// Changes a turn's question, and keeps everything else.
    pub fn edit(&mut self, turn: usize, text: &str) -> Result<()> {
        crate::Message::check_text(text)?;
        self.change(|session| session.edit(turn, Role::User, text))
    }

    /// Changes a turn's reply, and keeps everything else.
    pub fn edit_reply(&mut self, turn: usize, text: &str) -> Result<()> {
        crate::Message::check_text(text)?;
        self.change(|session| session.edit(turn, Role::Assistant, text))
    }

    /// Names the present state, to rewind to. A name that is taken is refused.
    pub fn mark(&mut self, name: &str) -> Result<()> {
        self.session.mark(name)
    }

    /// Starts a branch here and switches to it. A name that is taken is refused.
    pub fn fork(&mut self, name: &str) -> Result<()> {
        self.session.fork(name)
    }

    /// Goes to another branch.
    pub fn switch(&mut self, branch: &str) -> Result<()> {
        if branch == self.branch() { Ok(()) } else { self.change(|session| session.switch(branch)) }
    }

    /// Removes a mark, or a branch other than the current one.
    pub fn drop_name(&mut self, name: &str) -> Result<()> {
        self.session.drop_name(name)
    }

    /// Reads what other processes have done to a saved chat, and says whether they did anything.
    pub fn sync(&mut self) -> Result<bool> {
        let (forgotten, changed) = (self.session.history().forgotten(), self.session.catch_up()?);
        if self.session.history().forgotten() > forgotten {
            self.purge(self.held.ids.clone())?;
        }
        self.make_exact_if(changed);
        Ok(changed)
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A change to the history, after which shifted K/V no longer stands for it.
    fn change<T>(&mut self, make: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        make(&mut self.session).inspect(|_| self.make_exact_if(true))
    }

    fn make_exact_if(&mut self, wanted: bool) {
        if wanted {
            self.held.truncate(self.held.exact_len());
        }
    }

    /// A request for this chat's tokens, on any shifted K/V that they still begin with.
    fn request(&self, mut prompt: super::Prompt, settings: &Settings) -> Request {
        prompt.tokens = self.held.continued_as(prompt.tokens.ids);
        let storing = if self.session.store().is_saved() { Storing::Always } else { Storing::Never };
        Request { storing, owner: self.session.summary().owner, ..Request::new(prompt, settings) }
    }
}

fn to_json(settings: &Settings) -> serde_json::Value {
    serde_json::to_value(settings).expect("settings are plain data")
}
