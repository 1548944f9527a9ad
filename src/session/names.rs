//! The names that users give to chats, prefixes, branches and marks.

use crate::error::{Error, Result, Setting, suggestion};

const LONGEST_NAME: usize = 100;

/// The sort of thing that a name is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Named {
    Chat,
    Prefix,
    Version,
}

/// What to do when a name for a chat or a prefix is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfTaken {
    /// Fail, and change nothing.
    #[default]
    Refuse,
    /// Remove what has the name.
    Replace,
}

impl Named {
    /// Refuses what can't be such a name.
    pub fn check(self, name: &str) -> Result<()> {
        let allows_spaces = self != Self::Version;
        let is_allowed = |c: char| !c.is_control() && (allows_spaces || !c.is_whitespace());
        let rule = if allows_spaces { "" } else { " without spaces" };
        ensure!(
            name.chars().all(is_allowed) && !name.trim().is_empty() && name.chars().count() <= LONGEST_NAME,
            error!(Request, "a {} needs a name of 1 to {LONGEST_NAME} printable characters{rule}", self.noun())
        );
        Ok(())
    }

    /// The error for a name that is none of the `known` ones.
    pub fn missing<'a>(self, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
        let error = error!(Request, "there is no {} `{name}`", self.noun());
        match suggestion(name, known) {
            Some(suggestion) => error.with_hint(suggestion),
            None => error.with_hint(phrase![self.listing(), " shows them"]),
        }
    }

    /// The error for a name that is in use, where the caller could have asked to replace what has it.
    pub fn taken(self, name: &str) -> Error {
        error!(Request, "the {} `{name}` exists already", self.noun())
            .with_hint(phrase!["choose another name, or add ", Setting::Replace])
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Prefix => "prefix",
            Self::Version => "branch or mark",
        }
    }

    fn listing(self) -> Setting {
        match self {
            Self::Chat => Setting::ListChats,
            Self::Prefix => Setting::ListPrefixes,
            Self::Version => Setting::ListVersions,
        }
    }
}

/// Those of `stem-1`, `stem-2` and so on that aren't taken.
pub fn all_free(stem: &str, is_taken: impl Fn(&str) -> bool) -> impl Iterator<Item = String> {
    (1..).map(move |number| format!("{stem}-{number}")).filter(move |name| !is_taken(name))
}

pub fn first_free(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    all_free(stem, is_taken).next().expect("some number is free")
}
