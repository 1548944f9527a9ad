//! The one error type. Its message is a single line that says what went wrong and what to do.

use std::fmt::Display;
use std::path::Path;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message for the user and a [`kind`](Error::kind) for programs.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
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
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().lines().map(str::trim).collect::<Vec<_>>().join(" ") }
    }

    pub(crate) fn io(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("can't {action} {}: {cause}", path.display()))
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// What sort of thing failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// Makes an [`Error`] of the named kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)*))
    };
}

/// Returns an [`Error`] of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(error!($kind, $($message)*).into());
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
