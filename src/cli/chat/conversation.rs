//! The loop that reads a line and answers it. With `--json`, each line gets exactly one line back.

use super::commands::{self, Input};
use super::editor::Editor;
use super::repl::{Repl, Response};
use crate::cli::conclusion::Conclusion;
use crate::cli::terminal::{self, Form, counted};
use crate::cli::{input, interrupt, run, views, wording};
use crate::lines::Lines;
use crate::{Error, ErrorKind, FinishReason, Reply, Result};
use serde_json::json;

impl Repl {
    pub fn converse(&mut self) -> Result<()> {
        self.recap()?;
        self.prepare();
        let mut piped = None;
        while let Some(line) = self.read(&mut piped)? {
            let response = match line {
                Ok(line) if line.trim().is_empty() && self.form == Form::Text => continue,
                Ok(line) => self.respond(&line),
                Err(cause) if cause.kind() == ErrorKind::Io => return Err(cause),
                Err(cause) => Err(cause),
            };
            match response {
                Ok(Response::Reply(reply)) => {
                    self.show_reply(*reply)?;
                    self.prepare();
                }
                Ok(Response::Done(message)) => {
                    self.show_change(&message)?;
                    self.prepare();
                }
                Ok(Response::View { text, .. }) if text.is_empty() && self.form == Form::Text => {}
                Ok(Response::View { record, text }) => self.form.report(record, text)?,
                Ok(Response::Exit) if self.form == Form::Json => return terminal::json(&json!({ "type": "ok" })),
                Ok(Response::Exit) => break,
                Err(cause) => self.show_error(cause.worded(wording::flag))?,
            }
        }
        Ok(())
    }

    /// The next line, or what is wrong with it; nothing at the end of the input.
    fn read(&mut self, piped: &mut Option<Lines<'static>>) -> Result<Option<Result<String>>> {
        // In a terminal Ctrl-C never quits. A pipe that is only waiting has nothing else to stop.
        let line = match &mut self.editor {
            Some(editor) => editor.read(&self.chat)?.map(Ok),
            None => interrupt::fatal_during(|| piped.get_or_insert_with(input::conversation).next()),
        };
        interrupt::clear();
        Ok(line)
    }

    fn prepare(&mut self) {
        if self.prepares {
            self.chat.prepare();
        }
    }

    fn respond(&mut self, line: &str) -> Result<Response> {
        self.sync()?;
        self.settle();
        match commands::parse(line)? {
            Input::Command(command, rest) => command.run(self, rest),
            Input::Message(text) => {
                let response = self.send(text);
                // Without records to read, a script can tell only by the exit code that a message went unanswered.
                if response.is_err() && self.form == Form::Text && self.editor.is_none() {
                    self.conclusion = Conclusion::Failed;
                }
                response
            }
        }
    }

    fn sync(&mut self) -> Result<()> {
        if !self.chat.sync()? {
            return Ok(());
        }
        if self.chat.name().is_none() {
            terminal::warn("another process has removed this chat, so it can only be read from now on");
        } else {
            let turns = counted(self.chat.turns(), "turn");
            terminal::note(format_args!("another process has changed this chat, which now has {turns}"));
        }
        // It may have destroyed typed lines.
        self.editor.as_mut().map_or(Ok(()), Editor::reload_history)
    }

    fn show_reply(&mut self, reply: Reply) -> Result<()> {
        let dropped_before = self.last_reply.as_ref().map_or(0, |last| last.dropped_turns);
        if reply.dropped_turns > 0 && reply.dropped_turns != dropped_before {
            run::warn_of_dropped_turns(&reply);
        }
        run::warn_if_cut(self.chat.runtime(), &self.chat.settings(), &reply);
        match self.form {
            Form::Json => terminal::json(&reply)?,
            Form::Text => {
                let is_cut = matches!(reply.finish_reason, FinishReason::Length | FinishReason::Interrupted);
                let offer = is_cut.then(|| "/continue goes on from there".into());
                let cost = views::reply_line(&reply);
                for line in [views::choices_line(&reply), Some(cost), offer, self.waiting_note()].iter().flatten() {
                    terminal::note(line);
                }
            }
        }
        self.last_reply = Some(reply);
        Ok(())
    }

    fn show_change(&self, message: &str) -> Result<()> {
        match self.form {
            Form::Json => {
                terminal::json(&json!({ "type": "ok", "message": message, "approximate": self.chat.is_approximate() }))?
            }
            Form::Text => terminal::note(message),
        }
        Ok(())
    }

    /// The chat goes on, unless nobody reads it any more.
    fn show_error(&mut self, cause: Error) -> Result<()> {
        let message = match cause.kind() {
            ErrorKind::Closed => return Err(cause),
            ErrorKind::Interrupted => "interrupted, so nothing has changed".into(),
            _ => cause.to_string(),
        };
        if cause.kind() == ErrorKind::Store {
            self.conclusion = Conclusion::Failed;
        }
        match self.form {
            Form::Json => terminal::json(&json!({ "type": "error", "message": message }))?,
            Form::Text if cause.kind() == ErrorKind::Interrupted => terminal::note(message),
            Form::Text => terminal::error(&cause),
        }
        Ok(())
    }
}
