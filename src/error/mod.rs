//! The one error type. It is data: a kind, a message, a hint and the setting at fault.
//!
//! No error names a flag, a command or a variable of ours. It names a [`Setting`], which each front end words.

mod excerpt;
mod phrase;
mod setting;
mod spelling;

pub(crate) use excerpt::excerpt;
pub(crate) use phrase::Phrase;
pub use setting::{Setting, Wording};
#[cfg(feature = "cli")]
pub(crate) use spelling::nearest;
pub(crate) use spelling::suggestion;

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It displays as one line: its message, then any hint.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Phrase,
    hint: Option<Phrase>,
    setting: Option<Setting>,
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
        self.message.to_string()
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<String> {
        self.hint.as_ref().map(Phrase::to_string)
    }

    /// The setting at fault, if one is.
    pub fn setting(&self) -> Option<Setting> {
        self.setting
    }

    /// The same error in a front end's own words for the settings that it names.
    ///
    /// ```
    /// use retake::{Options, Runtime, Setting};
    ///
    /// let mut options = Options::default();
    /// options.threads = Some(0);
    /// let error = Runtime::open(options).err().unwrap();
    /// let error = error.worded(|setting| (setting == Setting::Threads).then_some("-j"));
    /// assert_eq!(error.to_string(), "-j 0 is out of range; give 1 to 1024");
    /// ```
    #[must_use]
    pub fn worded(self, wording: impl Fn(Setting) -> Option<&'static str>) -> Self {
        let message = self.message.worded(&wording);
        let hint = self.hint.map(|hint| hint.worded(&wording));
        Self { message, hint, ..self }
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Phrase>) -> Self {
        Self { kind, message: message.into(), hint: None, setting: None }
    }

    /// A setting that is wrong, with a message that begins with its name.
    pub(crate) fn invalid(setting: Setting, fault: impl Into<Phrase>) -> Self {
        Self::new(ErrorKind::Setting, Phrase::from(setting).then(" ").then(fault)).about(setting)
    }

    pub(crate) fn io(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(ErrorKind::Io, format!("can't {action} {}: {cause}", path.display()))
    }

    /// A failure to write results.
    pub(crate) fn output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::new(ErrorKind::Closed, cause.to_string()),
            _ => Self::new(ErrorKind::Io, format!("can't write the output ({cause})")).with_hint("check the disk"),
        }
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    pub(crate) fn with_hint(self, hint: impl Into<Phrase>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(crate) fn about(self, setting: Setting) -> Self {
        Self { setting: Some(setting), ..self }
    }

    /// Puts the setting's name before the message.
    pub(crate) fn blaming(self, setting: Setting) -> Self {
        Self { message: Phrase::from(setting).then(": ").then(self.message), setting: Some(setting), ..self }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Puts `place`, such as `line 3: `, before the message.
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self { message: Phrase::from(place.to_string()).then(self.message), ..self }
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

/// Makes an [`Error`] of the named kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)*))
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

/// Joins text and [`Setting`]s into a message or a hint.
macro_rules! phrase {
    ($($part:expr),+ $(,)?) => {
        $crate::error::Phrase::default()$(.then($part))+
    };
}
