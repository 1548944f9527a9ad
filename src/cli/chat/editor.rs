//! The line editor: completion, hints, multi-line input, and typed lines that outlive a restart.

use super::commands::{self, COMMANDS};
use super::set;
use crate::Chat;
use crate::cli::terminal::{self, BOLD, DIM};
use crate::error::{Error, Result};
use crate::runtime::Store;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::history::MemHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, Cmd, CompletionType, Config, Context, KeyCode, KeyEvent, Modifiers};
use std::borrow::Cow;

const QUOTES: &str = r#"""""#;

pub struct Editor {
    inner: rustyline::Editor<Helper, MemHistory>,
    store: Store,
}

fn failed(cause: ReadlineError) -> Error {
    error!(Io, "can't read from the terminal: {cause}")
}

impl Editor {
    pub fn new(store: &Store) -> Result<Self> {
        let config = Config::builder().completion_type(CompletionType::List).max_history_size(1000).map_err(failed)?;
        // With the output redirected, the prompt still belongs on the terminal.
        let config =
            config.behavior(if terminal::width().is_some() { Behavior::Stdio } else { Behavior::PreferTerm }).build();
        let mut inner =
            rustyline::Editor::with_history(config.clone(), MemHistory::with_config(&config)).map_err(failed)?;
        inner.set_helper(Some(Helper::default()));
        inner.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let mut editor = Self { inner, store: store.clone() };
        editor.reload_history().map(|()| editor)
    }

    pub fn reload_history(&mut self) -> Result<()> {
        self.inner.clear_history().map_err(failed)?;
        self.store
            .lines()?
            .into_iter()
            .try_for_each(|line| self.inner.add_history_entry(line).map(drop).map_err(failed))
    }

    /// The next input, or none at Ctrl-D.
    pub fn read(&mut self, chat: &Chat) -> Result<Option<String>> {
        if let Some(helper) = self.inner.helper_mut() {
            let history = chat.session().history();
            helper.names = history.branches().chain(history.marks()).map(Into::into).collect();
        }
        let branch = if chat.branch() == "main" { String::new() } else { format!("{} ", chat.branch()) };
        let prompt =
            format!("{}{branch}{}> ", if chat.is_approximate() { "~approximate " } else { "" }, chat.turns() + 1);
        let styled = if is_colored() { format!("{BOLD}{prompt}{BOLD:#}") } else { prompt.clone() };
        let line = loop {
            match self.inner.readline(&(&prompt, &styled)) {
                Ok(line) => break line,
                Err(ReadlineError::Interrupted) => terminal::note("to leave, type /exit or press Ctrl-D"),
                Err(ReadlineError::Eof) => return Ok(None),
                Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                    terminal::warn("that wasn't UTF-8; set the terminal to UTF-8")
                }
                Err(cause) => return Err(failed(cause)),
            }
        };
        if !line.trim().is_empty() && self.inner.add_history_entry(&line).map_err(failed)? {
            // If the store can't be written, the line's own change will say so.
            let _ = self.store.add_line(chat.session().summary(), &line);
        }
        let quoted = line.strip_prefix(QUOTES).and_then(|rest| rest.trim_end().strip_suffix(QUOTES));
        Ok(Some(quoted.map_or(line.as_str(), |text| text.trim_matches('\n')).into()))
    }

    pub fn confirm(&mut self, question: &str) -> Result<bool> {
        match self.inner.readline(question) {
            Ok(answer) => Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str())),
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => Ok(false),
            Err(cause) => Err(failed(cause)),
        }
    }
}

fn is_colored() -> bool {
    anstream::stderr().current_choice() != anstream::ColorChoice::Never
}

#[derive(Default)]
struct Helper {
    /// Branches and marks.
    names: Vec<String>,
    paths: FilenameCompleter,
}

impl rustyline::Helper for Helper {}

impl Helper {
    /// Where the last word starts, and the words that it could become.
    fn candidates<'a>(&'a self, line: &str) -> (usize, Vec<&'a str>) {
        let start = line.rfind(' ').map_or(0, |space| space + 1);
        let all: Vec<&str> = match commands::find(commands::first_word(line).0).filter(|_| start > 0) {
            None if start == 0 && line.starts_with('/') => COMMANDS.iter().map(|command| command.name).collect(),
            Some(command) if command.usage.contains("BRANCH") || command.usage.contains("MARK") => {
                self.names.iter().map(String::as_str).collect()
            }
            Some(command) if command.usage.contains("KEY") && start == command.name.len() + 1 => set::KEYS.into(),
            Some(command) if command.usage.contains("--shift") && line[start..].starts_with('-') => vec!["--shift"],
            _ => Vec::new(),
        };
        (start, all.into_iter().filter(|word| word.starts_with(&line[start..])).collect())
    }
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        if line.starts_with("/read ") {
            return self.paths.complete_path(line, cursor);
        }
        let (start, words) = self.candidates(&line[..cursor]);
        Ok((start, words.into_iter().map(|word| Pair { display: word.into(), replacement: word.into() }).collect()))
    }
}

/// The rest of a word, which the right arrow accepts, and then a usage, which it doesn't.
struct Suggestion {
    text: String,
    accepted_len: usize,
}

impl Hint for Suggestion {
    fn display(&self) -> &str {
        &self.text
    }

    fn completion(&self) -> Option<&str> {
        Some(&self.text[..self.accepted_len]).filter(|rest| !rest.is_empty())
    }
}

impl Hinter for Helper {
    type Hint = Suggestion;

    fn hint(&self, line: &str, cursor: usize, _: &Context) -> Option<Suggestion> {
        // Without color, a hint can't be told from what was typed.
        if cursor < line.len() || !line.starts_with('/') || !is_colored() {
            return None;
        }
        if let Some(command) = line.strip_suffix(' ').and_then(commands::find) {
            return Some(Suggestion { text: command.usage.into(), accepted_len: 0 });
        }
        let (start, words) = self.candidates(line);
        let [word] = words[..] else { return None };
        let (rest, usage) = (&word[line.len() - start..], commands::find(word).map_or("", |command| command.usage));
        Some(Suggestion { text: format!("{rest} {usage}"), accepted_len: rest.len() })
    }
}

impl Highlighter for Helper {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("{DIM}{hint}{DIM:#}").into()
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let open = context.input().strip_prefix(QUOTES).is_some_and(|rest| !rest.contains(QUOTES));
        Ok(if open { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}
