//! The commands that change a chat's history or its settings.

use super::repl::{Repl, Response};
use super::syntax::{first_word, name_turns, number, range};
use super::{external, set};
use crate::cli::terminal;
use crate::{ChangeKind, Chat, Result, Turn};
use serde_json::json;

const SHIFT: &str = "--shift";

impl Repl {
    pub fn undo(&mut self, _: &str) -> Result<Response> {
        let operations = self.chat.history().operations();
        if self.attached.pop_if(|file| file.operations == operations).is_some() {
            return Ok(Response::Done("took the file off your next message".into()));
        }
        if let Some(response) = self.undo_new_chat() {
            return Ok(response);
        }
        self.chat.undo()?;
        Ok(self.changed(format_args!("undid {}", describe(self.chat.history().next_redo()))))
    }

    pub fn redo(&mut self, _: &str) -> Result<Response> {
        self.chat.redo()?;
        Ok(self.changed(format_args!("redid {}", describe(self.chat.history().next_undo()))))
    }

    pub fn rewind(&mut self, rest: &str) -> Result<Response> {
        ensure!(!rest.is_empty(), error!(Setting, "give a count of turns or a mark"));
        match rest.parse() {
            Ok(turns) => self.chat.rewind(turns)?,
            Err(_) => self.chat.rewind_to(rest)?,
        }
        Ok(self.changed("rewound"))
    }

    pub fn clear(&mut self, _: &str) -> Result<Response> {
        let had_turns = self.chat.turns() > 0;
        self.chat.rewind(0)?;
        if had_turns {
            self.mention_forgetting();
        }
        Ok(Response::Done("cleared; /undo brings the turns back".into()))
    }

    pub fn erase(&mut self, rest: &str) -> Result<Response> {
        let turns = range(rest.replace(SHIFT, "").trim())?;
        let named = name_turns(&turns);
        if !rest.contains(SHIFT) {
            self.chat.erase(turns)?;
            self.mention_forgetting();
            return Ok(self.changed(format_args!("erased {named}")));
        }
        self.chat.erase_shifted(turns)?;
        self.mention_forgetting();
        let how = if self.chat.is_approximate() {
            "by shifting; replies are approximate until /recompute"
        } else {
            "exactly, since there was no later K/V to shift"
        };
        Ok(self.changed(format_args!("erased {named} {how}")))
    }

    pub fn edit(&mut self, rest: &str) -> Result<Response> {
        self.edit_half(rest, |turn| turn.typed(), Chat::edit)
    }

    pub fn edit_reply(&mut self, rest: &str) -> Result<Response> {
        self.edit_half(rest, |turn| turn.reply, Chat::edit_reply)
    }

    fn edit_half(
        &mut self,
        rest: &str,
        half: fn(Turn<'_>) -> Option<&str>,
        replace: fn(&mut Chat, usize, &str) -> Result<()>,
    ) -> Result<Response> {
        let (word, text) = first_word(rest);
        let number = number(word)?;
        let old = half(turn(&self.chat, number)?).unwrap_or_default();
        let text = if text.is_empty() { external::edit(old)? } else { text.into() };
        if text == old {
            return Ok(Response::Done("nothing has changed".into()));
        }
        replace(&mut self.chat, number, &text)?;
        Ok(self.changed(format_args!("edited turn {number}")))
    }

    pub fn mark(&mut self, name: &str) -> Result<Response> {
        self.chat.mark(name)?;
        Ok(Response::Done(format!("marked; /rewind {name} comes back here")))
    }

    pub fn fork(&mut self, name: &str) -> Result<Response> {
        self.chat.fork(name)?;
        Ok(Response::Done(format!("now on the new branch {name}")))
    }

    pub fn switch(&mut self, name: &str) -> Result<Response> {
        ensure!(!name.is_empty(), error!(Setting, "give a branch"));
        self.chat.switch(name)?;
        Ok(self.changed(format_args!("now on {name}")))
    }

    pub fn drop_name(&mut self, name: &str) -> Result<Response> {
        self.chat.drop_name(name)?;
        Ok(Response::Done(format!("dropped {name}")))
    }

    pub fn rename(&mut self, name: &str) -> Result<Response> {
        ensure!(!name.is_empty(), error!(Setting, "give the new name"));
        self.chat.rename(name)?;
        Ok(Response::Done(format!("this chat is now called {name}")))
    }

    pub fn system(&mut self, text: &str) -> Result<Response> {
        match text {
            "" => {
                let system = self.chat.history().transcript().system;
                let text = terminal::harmless(system.unwrap_or("there is no system prompt"));
                Ok(Response::View { record: json!({ "type": "ok", "system": system }), text })
            }
            "off" => {
                self.chat.set_system(None)?;
                Ok(self.changed("removed the system prompt"))
            }
            _ => {
                self.chat.set_system(Some(text))?;
                Ok(self.changed("set the system prompt"))
            }
        }
    }

    pub fn set(&mut self, rest: &str) -> Result<Response> {
        let (key, value) = first_word(rest);
        let settings = self.chat.settings();
        if key.is_empty() {
            return Ok(Response::View {
                record: json!({ "type": "ok", "settings": settings }),
                text: set::show(&settings),
            });
        }
        let changed = set::change(settings, key, value).and_then(|settings| self.chat.set_settings(settings));
        changed.map_err(|cause| cause.worded(set::key_of))?;
        let is_idle = key == "think" && !self.chat.runtime().thinks();
        let remark = if is_idle { ", though this model doesn't think" } else { "" };
        Ok(Response::Done(format!("{key} is now {value}{remark}")))
    }
}

fn turn(chat: &Chat, number: usize) -> Result<Turn<'_>> {
    chat.history().check_range(number..=number)?;
    Ok(chat.history().transcript().turns[number - 1])
}

fn describe(kind: Option<ChangeKind>) -> String {
    match kind {
        Some(ChangeKind::Turn) => "the last turn".into(),
        Some(kind) => format!("/{kind:?}").to_lowercase(),
        // Another process has made a change since.
        None => "a change".into(),
    }
}
