//! The line editor, with typed lines that outlive a restart.

use super::completion::{Helper, is_colored};
use super::quotes;
use super::syntax::{Syntax, first_word};
use crate::cli::terminal::{self, BOLD};
use crate::{Chat, Chats, Error, Result};
use rustyline::error::ReadlineError;
use rustyline::history::MemHistory;
use rustyline::{Behavior, Cmd, CompletionType, Config, KeyCode, KeyEvent, Modifiers};
use std::io;

const REMEMBERED_LINES: usize = 1000;

pub struct Editor {
    inner: rustyline::Editor<Helper, MemHistory>,
    chats: Chats,
    /// What the next line begins as.
    pub offered: String,
}

impl Editor {
    pub fn new(chats: Chats, commands: Vec<Syntax>) -> Result<Self> {
        // With the output redirected, the prompt still belongs on the terminal.
        let behavior = if terminal::width().is_some() { Behavior::Stdio } else { Behavior::PreferTerm };
        let config = Config::builder().completion_type(CompletionType::List).behavior(behavior);
        let config = config.max_history_size(REMEMBERED_LINES).map_err(failed)?.build();
        let history = MemHistory::with_config(&config);
        let mut inner = rustyline::Editor::with_history(config, history).map_err(failed)?;
        inner.set_helper(Some(Helper::new(commands)));
        inner.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let mut editor = Self { inner, chats, offered: String::new() };
        editor.reload_history()?;
        Ok(editor)
    }

    pub fn reload_history(&mut self) -> Result<()> {
        self.inner.clear_history().map_err(failed)?;
        for line in self.chats.typed_lines()? {
            self.inner.add_history_entry(line).map_err(failed)?;
        }
        Ok(())
    }

    /// The next input, or none at Ctrl-D.
    pub fn read(&mut self, chat: &Chat) -> Result<Option<String>> {
        if let Some(helper) = self.inner.helper_mut() {
            helper.names = chat.history().branches().chain(chat.history().marks()).map(Into::into).collect();
            // If they can't be read, there is only less to complete.
            helper.chats = self.chats.list().unwrap_or_default().into_iter().map(|chat| chat.name).collect();
        }
        let Some(line) = self.read_line(&prompt(chat))? else { return Ok(None) };
        let input = quotes::unquoted(&line, self.inner.helper().map_or(&[], |helper| &helper.commands));
        let is_new = is_worth_keeping(&input) && self.inner.add_history_entry(&line).map_err(failed)?;
        if is_new && !holds_a_fragment(&input) {
            // If the store can't be written, the line's own change will say so.
            let _ = chat.note_typed_line(&line);
        }
        Ok(Some(input))
    }

    pub fn confirm(&mut self, question: &str) -> Result<bool> {
        match self.inner.readline(question) {
            Ok(answer) => Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str())),
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => Ok(false),
            Err(cause) => Err(failed(cause)),
        }
    }

    fn read_line(&mut self, prompt: &str) -> Result<Option<String>> {
        let styled = if is_colored() { format!("{BOLD}{prompt}{BOLD:#}") } else { prompt.into() };
        loop {
            let offered = std::mem::take(&mut self.offered);
            match self.inner.readline_with_initial(&(prompt, &styled), (&offered, "")) {
                Ok(line) => return Ok(Some(line)),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(ReadlineError::Interrupted) => terminal::note("to leave, type /exit or press Ctrl-D"),
                Err(ReadlineError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                    terminal::warn("that wasn't UTF-8; set the terminal to UTF-8");
                }
                Err(cause) => return Err(failed(cause)),
            }
        }
    }
}

/// A line that asks to forget may hold the very text.
fn is_worth_keeping(line: &str) -> bool {
    let (word, _) = first_word(line.trim_start());
    !word.is_empty() && !word.eq_ignore_ascii_case("/forget")
}

/// Forgetting a turn finds the lines that hold a whole message. So one that may hold only a piece isn't stored.
fn holds_a_fragment(line: &str) -> bool {
    let (word, rest) = first_word(line);
    word.eq_ignore_ascii_case("/search") || (word.eq_ignore_ascii_case("/retry") && rest.starts_with("--at"))
}

fn prompt(chat: &Chat) -> String {
    let approximate = if chat.is_approximate() { "~approximate " } else { "" };
    let branch = if chat.branch() == "main" { String::new() } else { format!("{} ", chat.branch()) };
    format!("{approximate}{branch}{}> ", chat.turns() + 1)
}

fn failed(cause: ReadlineError) -> Error {
    error!(Io, "can't read from the terminal: {cause}")
}
