//! The names that users give to chats, prefixes, branches and marks.

use crate::error::{Error, Result, Setting, suggestion};

const LONGEST_NAME: usize = 100;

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

pub fn check_name(name: &str, what: &str, spaces: bool) -> Result<()> {
    let plain = name.chars().all(|c| !c.is_control() && (spaces || !c.is_whitespace()));
    let rule = if spaces { "" } else { " without spaces" };
    ensure!(
        plain && !name.trim().is_empty() && name.chars().count() <= LONGEST_NAME,
        error!(Request, "a {what} needs a name of 1 to {LONGEST_NAME} printable characters{rule}")
    );
    Ok(())
}

pub fn missing<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>, listing: Setting) -> Error {
    let hint = suggestion(name, known.map(String::as_str)).map_or_else(|| phrase![listing, " shows them"], Into::into);
    error!(Request, "there is no {what} `{name}`").with_hint(hint)
}
