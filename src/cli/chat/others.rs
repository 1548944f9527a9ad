//! `/new` and `/open`: leaving one chat for another.

use super::repl::{Left, Repl, Response};
use crate::cli::terminal::{self, counted};
use crate::{Chat, Preset, Result, Settings};
use std::mem;

impl Repl {
    /// It has this chat's model, settings and system prompt.
    pub fn new_chat(&mut self, name: &str) -> Result<Response> {
        self.check_saving("/clear starts afresh")?;
        let name = Some(name).filter(|name| !name.is_empty());
        if let Some(name) = name {
            ensure!(
                self.chats.find(name)?.is_none(),
                error!(Request, "the chat `{name}` exists already").with_hint("choose another name, or /open it")
            );
        }
        let mut preset = Preset::new(Settings { date: self.date.clone(), ..self.chat.settings() });
        preset.system = self.chat.history().transcript().system.map(Into::into);
        let chat = Chat::open_in(self.chat.runtime(), &self.chats, name, &preset)?;
        let called = chat.name().map(|name| format!(", {name},")).unwrap_or_default();
        self.left = Some(self.enter(chat, name.is_some()));
        Ok(Response::Done(format!("now in a new chat{called} with the same settings; /undo goes back")))
    }

    pub fn open_chat(&mut self, name: &str) -> Result<Response> {
        self.check_saving("leave it, and use `retake -s NAME`")?;
        ensure!(!name.is_empty(), error!(Setting, "give a chat's name"));
        ensure!(self.chat.name() != Some(name), error!(Request, "that is this chat"));
        let runtime = match self.chats.get(name)?.model {
            Some(model) => self.load(&model)?,
            None => self.chat.runtime().clone(),
        };
        let mut chat = Chat::open_in(&runtime, &self.chats, Some(name), &Preset::new(self.chat.settings()))?;
        chat.reopen_with(chat.settings())?;
        // It may be the chat that /new has left, which must stay even if it is unused.
        if self.left.as_ref().is_some_and(|left| left.chat.name() == Some(name)) {
            self.left = None;
        }
        if let Some(old_name) = self.enter(chat, true).close() {
            terminal::note(format_args!("/open {old_name} goes back"));
        }
        self.recap()?;
        Ok(Response::Done(format!("now in {name} · {}", counted(self.chat.turns(), "turn"))))
    }

    /// Undoes /new, if nothing has been done since.
    pub fn undo_new_chat(&mut self) -> Option<Response> {
        let Left { chat, is_named } = self.left.take()?;
        let mut new = self.enter(chat, is_named);
        // Its name is undone with it.
        new.is_named = false;
        new.close();
        Some(Response::Done(format!("undid /new · {}", counted(self.chat.turns(), "turn"))))
    }

    /// Lets go of the chat that /new has left, once there is something else to undo.
    pub fn settle(&mut self) {
        if self.chat.history().operations() > 1 {
            self.close_left();
        }
    }

    pub fn close_left(&mut self) {
        if let Some(left) = self.left.take() {
            left.close();
        }
    }

    fn check_saving(&self, hint: &str) -> Result<()> {
        ensure!(!self.is_ephemeral, error!(Request, "an ephemeral chat has no others beside it").with_hint(hint));
        Ok(())
    }

    fn enter(&mut self, chat: Chat, is_named: bool) -> Left {
        if !mem::take(&mut self.attached).is_empty() {
            terminal::note("the file from /read doesn't go with you to the other chat");
        }
        self.close_left();
        self.last_reply = None;
        Left { chat: mem::replace(&mut self.chat, chat), is_named: mem::replace(&mut self.is_named, is_named) }
    }
}
