//! The changes to a chat that need no reply.

use super::state::Chat;
use crate::cache::Epoch;
use crate::error::Result;
use crate::message::{Message, Role};
use crate::runtime::settings::Settings;
use crate::session::{Action, Session};

impl Chat {
    /// Changes the settings.
    pub fn set_settings(&mut self, settings: Settings) -> Result<()> {
        self.set_settings_by(Action::Set, settings)
    }

    /// Sets or removes the current branch's system prompt.
    pub fn set_system(&mut self, text: Option<&str>) -> Result<()> {
        if let Some(text) = text {
            Message::check_text(text)?;
        }
        self.change(|session| session.set_system(text))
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

    /// Changes a turn's question, and keeps everything else, such as any [files](Self::send_with) before it.
    pub fn edit(&mut self, turn: usize, text: &str) -> Result<()> {
        Message::check_text(text)?;
        self.change(|session| session.edit(turn, Role::User, text))
    }

    /// Changes a turn's reply, and keeps everything else. The text takes the place of any calls that wait.
    pub fn edit_reply(&mut self, turn: usize, text: &str) -> Result<()> {
        Message::check_text(text)?;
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

    /// Starts a branch with the first `turns` turns of any branch or mark, and switches to it. It is called `fork-1` or
    /// the like, which [`branch`](Self::branch) then gives.
    pub fn fork_from(&mut self, version: &str, turns: usize) -> Result<()> {
        self.change(|session| session.fork_from(version, turns))
    }

    /// Goes to another branch.
    pub fn switch(&mut self, branch: &str) -> Result<()> {
        if branch == self.branch() { Ok(()) } else { self.change(|session| session.switch(branch)) }
    }

    /// Removes a mark, or a branch other than the current one.
    pub fn drop_name(&mut self, name: &str) -> Result<()> {
        self.session.drop_name(name)
    }

    /// Gives a saved chat another name. One that is taken is refused. Unlike [`Chats::rename`](crate::Chats::rename),
    /// this can be undone. If the old name is in use by then, the chat gets that with a number.
    pub fn rename(&mut self, name: &str) -> Result<()> {
        ensure!(self.session.store().is_saved(), error!(Request, "this chat isn't saved, so it has no name"));
        if self.name() == Some(name) { Ok(()) } else { self.session.rename(name) }
    }

    /// Reads what other processes have done to a saved chat, and says whether they did anything.
    pub fn sync(&mut self) -> Result<bool> {
        // A purge that begins after this reading ends the epoch, and one that began before it is in the history.
        let epoch = self.present_epoch();
        let changed = self.session.catch_up()?;
        self.epoch = epoch.filter(|_| !self.session.is_removed());
        if self.history().forgotten() > self.purged {
            self.follow_forgetting()?;
        }
        if changed {
            self.footing.make_exact();
        }
        Ok(changed)
    }

    fn present_epoch(&self) -> Option<Epoch> {
        let options = self.runtime.options();
        options.kv_folder().filter(|_| options.home == self.chats.home)?.epoch().ok()
    }

    pub(super) fn set_settings_by(&mut self, action: Action, mut settings: Settings) -> Result<()> {
        settings.validate()?;
        let now = self.settings();
        if settings.effort != now.effort || settings.is_guided() {
            self.runtime.check_settings(&settings)?;
        }
        settings.date = settings.date.or_else(|| now.date.clone());
        if settings.to_saved() != now.to_saved() {
            self.session.set_settings(action, settings.to_saved())?;
        }
        self.unsaved = settings;
        Ok(())
    }

    /// A change to the history, after which shifted K/V no longer stands for it.
    pub(super) fn change(&mut self, make: impl FnOnce(&mut Session) -> Result<()>) -> Result<()> {
        make(&mut self.session)?;
        self.footing.make_exact();
        Ok(())
    }
}
