//! `/browse`: doing what the user asks for in the tree.

use super::external;
use super::repl::{Repl, Response};
use crate::Result;
use crate::cli::browse::{self, Choice, Deed, Place};
use crate::cli::terminal::{self, Form};
use crate::cli::{views, wording};

impl Repl {
    /// After an erase or an undo, the tree comes back.
    pub fn browse(&mut self, _: &str) -> Result<Response> {
        ensure!(
            self.form == Form::Text && self.editor.is_some() && terminal::width().is_some(),
            error!(Request, "/browse needs a terminal, and can't go with --json").with_hint("/tree prints the tree")
        );
        let mut turn = self.chat.turns();
        let mut notice = None;
        loop {
            let Choice { deed, place } = browse::browse(self.chat.history(), turn, notice)?;
            ensure!(
                deed == Deed::Leave || !self.chat.sync()?,
                error!(Request, "another process has changed this chat meanwhile").with_hint("/browse again")
            );
            let number = place.turn.to_string();
            let outcome = match deed {
                Deed::Leave => return Ok(Response::text(String::new())),
                Deed::Go => return self.go_to(&place),
                Deed::EditQuestion | Deed::EditReply => return self.edit_at(&place, deed),
                Deed::Retry => return self.reach(&place).and_then(|()| self.retry(&number)),
                Deed::Erase => self.reach(&place).and_then(|()| self.erase(&number)),
                Deed::Undo => self.undo(""),
            };
            notice = match outcome {
                Ok(Response::Done(message)) => {
                    terminal::note(&message);
                    Some(if deed == Deed::Erase { format!("erased turn {number}; u undoes that") } else { message })
                }
                Ok(_) => None,
                Err(cause) => Some(cause.worded(wording::flag).to_string()),
            };
            turn = place.turn;
        }
    }

    fn go_to(&mut self, place: &Place) -> Result<Response> {
        if place.is_end {
            self.chat.switch(&place.version)?;
        } else {
            self.chat.fork_from(&place.version, place.turn)?;
        }
        if place.turn > 0 {
            terminal::line(views::history(self.chat.history(), place.turn - 1))?;
        }
        let new = if place.is_end { "" } else { "the new branch " };
        Ok(self.changed(format_args!("now on {new}{}", self.chat.branch())))
    }

    /// Without an editor of the user's, the command is put on the prompt with the text.
    fn edit_at(&mut self, place: &Place, deed: Deed) -> Result<Response> {
        self.reach(place)?;
        let number = place.turn.to_string();
        let is_question = deed == Deed::EditQuestion;
        if external::editor().is_some() {
            return if is_question { self.edit(&number) } else { self.edit_reply(&number) };
        }
        let turn = self.chat.history().transcript().turns[place.turn - 1];
        let (command, text) = if is_question { ("/edit", turn.typed()) } else { ("/edit-reply", turn.reply) };
        let text = text.unwrap_or_default();
        ensure!(
            terminal::harmless(text) == text,
            error!(Request, "that text has control characters, which the prompt can't show").with_hint("set $EDITOR")
        );
        if let Some(editor) = &mut self.editor {
            editor.offered = format!("{command} {number} {text}");
        }
        Ok(Response::Done("change the text and press Enter, or Ctrl-C to leave it".into()))
    }

    /// Goes to a branch that has the turn.
    fn reach(&mut self, place: &Place) -> Result<()> {
        if place.version == self.chat.branch() {
            return Ok(());
        }
        let version = self.chat.history().version(&place.version)?;
        if version.is_mark {
            self.chat.fork_from(&place.version, version.transcript.turns.len())?;
        } else {
            self.chat.switch(&place.version)?;
        }
        terminal::note(format_args!("now on {}", self.chat.branch()));
        Ok(())
    }
}
