//! The one error type. It says what went wrong, and apart from that what to do.

use std::fmt::{self, Display};
use std::path::Path;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It displays as one line: its message, then any hint.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
}

/// What sort of thing failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is out of range.
    Setting,
    /// The request can't be carried out as given. Nothing changed.
    Request,
    /// The prompt doesn't fit the context.
    ContextFull,
    /// The model can't be found, downloaded, read or run.
    Model,
    /// The weights or the K/V don't fit in memory.
    Memory,
    /// The device is missing, or failed.
    Device,
    /// Saved chats can't be read or written.
    Store,
    /// Another file can't be read or written.
    Io,
    /// The caller stopped the work before it had a result.
    Interrupted,
    /// The reader of the output has gone.
    Closed,
}

impl Error {
    /// What sort of thing failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong.
    pub fn message(&self) -> String {
        self.message.clone()
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<String> {
        self.hint.clone()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: one_line(message), hint: None }
    }

    pub(crate) fn io(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("can't {action} {}: {cause}", path.display()))
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub(crate) fn with_hint(self, hint: impl Display) -> Self {
        Self { hint: Some(one_line(hint)), ..self }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Puts `place`, such as `line 3: `, before the message.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: one_line(format_args!("{place}{}", self.message)), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(out, "{}; {hint}", self.message),
            None => write!(out, "{}", self.message),
        }
    }
}

impl std::error::Error for Error {}

fn one_line(text: impl Display) -> String {
    text.to_string().lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

/// Makes an [`Error`] of the named kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)*))
    };
}

/// Returns the error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $error:expr $(,)?) => {
        let holds: bool = $condition;
        if !holds {
            return Err($error.into());
        }
    };
}

/// The candidate that `typed` is most likely a misspelling of.
pub(crate) fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(100).collect::<String>().to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name));
    scored
        .min_by_key(|&(distance, _)| distance)
        .filter(|&(distance, name)| distance <= name.len().div_ceil(2))
        .map(|(_, name)| name)
}
