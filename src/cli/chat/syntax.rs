//! How commands and their arguments are written.

use crate::Result;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub struct Syntax {
    pub name: &'static str,
    /// Its arguments. Their names tell what can be completed, and `TEXT` and `VALUE` may span lines.
    pub usage: &'static str,
}

impl Syntax {
    /// Whether `word` calls this command, in any letter case or by an alias.
    pub fn is_called(&self, word: &str) -> bool {
        let name = match word {
            "/quit" | "/bye" => "/exit",
            "/?" => "/help",
            other => other,
        };
        self.name.eq_ignore_ascii_case(name)
    }

    /// Whether its text may begin after this many words. An id may be left out.
    pub fn has_text_after(&self, words: usize) -> bool {
        self.text_place().is_some_and(|place| words == place || (self.takes("[ID]") && words + 1 == place))
    }

    pub fn takes_text(&self) -> bool {
        self.text_place().is_some()
    }

    fn text_place(&self) -> Option<usize> {
        self.usage.split(' ').position(|argument| argument.contains("TEXT") || argument.contains("VALUE"))
    }

    pub fn takes(&self, argument: &str) -> bool {
        self.usage.contains(argument)
    }
}

/// The first word, and the rest.
pub fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}

pub fn number(text: &str) -> Result<usize> {
    ensure!(!text.is_empty(), error!(Setting, "give a turn's number"));
    text.trim().parse().map_err(|_| error!(Setting, "`{text}` isn't a turn's number"))
}

/// `N` or `A-B`.
pub fn range(text: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = text.split_once('-').filter(|(first, _)| !first.is_empty()).unwrap_or((text, text));
    Ok(number(first)?..=number(last)?)
}

pub fn name_turns(turns: &RangeInclusive<usize>) -> String {
    if turns.start() == turns.end() {
        format!("turn {}", turns.start())
    } else {
        format!("turns {}-{}", turns.start(), turns.end())
    }
}

/// Completion writes a path as a shell would, but a plain one with spaces is fine too.
pub fn typed_path(typed: &str) -> PathBuf {
    let words = shlex::split(typed).unwrap_or_default();
    let unquoted = match &words[..] {
        [word] if !Path::new(typed).exists() => word,
        _ => typed,
    };
    match (unquoted.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => unquoted.into(),
    }
}
