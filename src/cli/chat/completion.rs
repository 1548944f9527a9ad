//! What the line editor does while a line is typed: completion, hints, and telling when it is whole.

use super::syntax::{Syntax, first_word};
use super::{quotes, set};
use crate::cli::terminal::DIM;
use rustyline::Context;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use std::borrow::Cow;

pub struct Helper {
    pub commands: Vec<Syntax>,
    /// Branches and marks.
    pub names: Vec<String>,
    pub chats: Vec<String>,
    paths: FilenameCompleter,
}

impl rustyline::Helper for Helper {}

impl Helper {
    pub fn new(commands: Vec<Syntax>) -> Self {
        Self { commands, names: Vec::new(), chats: Vec::new(), paths: FilenameCompleter::new() }
    }

    fn command(&self, word: &str) -> Option<&Syntax> {
        self.commands.iter().find(|command| command.is_called(word))
    }

    /// Where the last word starts, and the words that it could become.
    fn candidates(&self, line: &str) -> (usize, Vec<&str>) {
        let command = self.command(first_word(line).0);
        // A chat's name may have spaces.
        let space = if command.is_some_and(|command| command.takes("CHAT")) { line.find(' ') } else { line.rfind(' ') };
        let start = space.map_or(0, |space| space + 1);
        let typed = &line[start..];
        let mut words: Vec<&str> = match command {
            _ if start == 0 && line.starts_with('/') => self.commands.iter().map(|command| command.name).collect(),
            Some(command) if command.takes("BRANCH") || command.takes("MARK") => {
                self.names.iter().map(String::as_str).collect()
            }
            Some(command) if command.takes("CHAT") => self.chats.iter().map(String::as_str).collect(),
            Some(command) if command.takes("KEY") && start == command.name.len() + 1 => set::KEYS.into(),
            Some(command) if command.takes("--shift") && typed.starts_with('-') => vec!["--shift"],
            Some(command) if command.takes("--at") && typed.starts_with('-') => vec!["--at"],
            Some(command) if command.takes("--hidden") && start == command.name.len() + 1 => {
                vec!["system", "--hidden", "--text"]
            }
            _ => Vec::new(),
        };
        words.retain(|word| word.starts_with(typed));
        (start, words)
    }
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        if line.contains(' ') && self.command(first_word(line).0).is_some_and(|command| command.takes("FILE")) {
            return self.paths.complete_path(line, cursor);
        }
        let (start, words) = self.candidates(&line[..cursor]);
        Ok((start, words.into_iter().map(|word| Pair { display: word.into(), replacement: word.into() }).collect()))
    }
}

/// The rest of a word, which the right arrow accepts, and then a usage, which it doesn't.
pub struct Suggestion {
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
        if let Some(command) = line.strip_suffix(' ').and_then(|word| self.command(word)) {
            return Some(Suggestion { text: command.usage.into(), accepted_len: 0 });
        }
        let (start, words) = self.candidates(line);
        let [word] = words[..] else { return None };
        let rest = &word[line.len() - start..];
        let usage = self.command(word).map_or("", |command| command.usage);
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
        let open = quotes::is_open(context.input(), &self.commands);
        Ok(if open { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

pub fn is_colored() -> bool {
    anstream::stderr().current_choice() != anstream::ColorChoice::Never
}
