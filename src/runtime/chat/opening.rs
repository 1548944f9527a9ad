//! Starting and reopening chats.

use super::state::Chat;
use crate::error::Result;
use crate::message::{Message, Role};
use crate::runtime::chats::Chats;
use crate::runtime::instance::Runtime;
use crate::runtime::loading::hardware::Hardware;
use crate::runtime::preset::Preset;
use crate::runtime::settings::Settings;
use crate::session::{Action, IfTaken, Session, Turn};

impl Chat {
    /// A new chat, of which nothing is ever written to disk.
    pub fn new(runtime: &Runtime) -> Result<Self> {
        Self::create(runtime, &Chats::in_memory()?, None, &runtime.settings(), &[])
    }

    /// Opens the saved chat of this name in the runtime's home, or starts it.
    pub fn open(runtime: &Runtime, name: &str) -> Result<Self> {
        let chats = runtime.options().home_for("a saved chat")?.chats()?;
        Self::open_in(runtime, &chats, Some(name), &Preset::new(runtime.settings()))
    }

    /// Opens the chat of this name among `chats` as it was left, or else starts one from `preset`. Without a name, a
    /// new chat is named for the day. The settings that a chat doesn't save are the preset's either way.
    ///
    /// A chat that began on another device gives a notice, since its seeds may now give other replies.
    ///
    /// Its K/V goes to disk only if `chats` are those of the runtime's own home, where forgetting will look for it.
    pub fn open_in(runtime: &Runtime, chats: &Chats, name: Option<&str>, preset: &Preset) -> Result<Self> {
        preset.settings.validate()?;
        let mut chat = Self::open_or_create(runtime, chats, name, preset)?;
        chat.unsaved = preset.settings.clone();
        chat.sync()?;
        chat.check_device()?;
        Ok(chat)
    }

    /// Notes the device that the chat begins on, and warns when it is later on another.
    fn check_device(&self) -> Result<()> {
        let hardware = &self.runtime.model().network.placement.hardware;
        let now = hardware.identity();
        let summary = self.session.summary();
        let has_begun = self.history().versions().any(|version| !version.transcript.turns.is_empty());
        // An imported chat has no device of its own, but its replies may say theirs.
        let recorded = || self.history().transcript().turns.iter().find_map(Turn::origin).map(|origin| origin.device);
        let first = match (summary.device.clone().or_else(recorded), hardware) {
            (Some(first), _) if has_begun => first,
            // It is from before devices were noted, when only candle offered another. An imported chat has no model.
            (None, Hardware::Gpu(_)) if has_begun && !summary.setup.model.is_empty() => Hardware::Cpu.identity(),
            _ => now.clone(),
        };
        if summary.device.as_ref() != Some(&first) {
            self.session.store().set_device(summary, &first)?;
        }
        if first != now {
            let change = format!("this chat began on {first} and is now on {now}");
            self.runtime.options().observer.chose(format!("{change}, so its seeds may give other replies"));
        }
        Ok(())
    }

    fn open_or_create(runtime: &Runtime, chats: &Chats, name: Option<&str>, preset: &Preset) -> Result<Self> {
        let store = &chats.store;
        let opening: Vec<Message> = preset.system.iter().map(|text| Message::new(Role::System, text)).collect();
        let create = || Self::create(runtime, chats, name, &preset.settings, &opening);
        let Some(name) = name else { return create() };
        if store.find(name)?.is_none() {
            match create() {
                // Another process has just made it.
                Err(_) if store.find(name)?.is_some() => {}
                created => return created,
            }
        }
        Ok(Self::resume(runtime, chats, Session::open(store, name)?))
    }

    /// Notes that the chat now goes on with these settings and this runtime's model. Unlike
    /// [`set_settings`](Self::set_settings), this is no change to undo, and leaves what can be redone.
    pub fn reopen_with(&mut self, settings: Settings) -> Result<()> {
        self.set_settings_by(Action::Reopen, settings)?;
        let setup = self.runtime.saved_model().to_setup();
        if self.session.summary().setup != setup {
            self.session.store().set_setup(self.session.summary(), &setup)?;
        }
        Ok(())
    }

    /// Removes the chat if nothing has been done in it since it was started, and says whether it did.
    pub fn discard_if_unused(self) -> Result<bool> {
        let summary = self.session.summary();
        let is_removed = self.chats.store.remove_if_unused(summary, self.has_asked.then_some(summary.owner))?;
        if is_removed && self.has_asked {
            self.chats.finish_purges(None)?;
        }
        Ok(is_removed)
    }

    /// Keeps a line for [`Chats::typed_lines`]. It is destroyed with the chat, or with a turn that it is part of.
    pub fn note_typed_line(&self, line: &str) -> Result<()> {
        self.session.store().add_line(self.session.summary(), line)
    }

    pub(in crate::runtime) fn create(
        runtime: &Runtime,
        chats: &Chats,
        name: Option<&str>,
        settings: &Settings,
        messages: &[Message],
    ) -> Result<Self> {
        runtime.check_settings(settings)?;
        let setup = runtime.saved_model().to_setup();
        let saved = settings.clone().dated().to_saved();
        Ok(Self::resume(runtime, chats, Session::create(&chats.store, name, &setup, saved, messages, IfTaken::Refuse)?))
    }
}
