//! How a request to the hub can fail, and which failures are worth another try.

use crate::error::Error;
use reqwest::StatusCode;
use std::io;

pub enum Failure {
    Unreachable,
    Stalled,
    CutShort,
    Status(StatusCode),
    /// The answer lacks this header, or has nonsense in it.
    Malformed(&'static str),
    /// All of it came, with another size or hash than the hub gave.
    Corrupt,
    Disk(io::Error),
    Other(String),
}

impl Failure {
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable | Self::Stalled | Self::CutShort | Self::Corrupt => true,
            Self::Status(status) => status.is_server_error() || matches!(status.as_u16(), 408 | 429),
            Self::Malformed(_) | Self::Disk(_) | Self::Other(_) => false,
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status(StatusCode::NOT_FOUND))
    }

    /// The error of reading a response's body.
    pub fn of_body(cause: &io::Error) -> Self {
        let inner = cause.get_ref().and_then(|inner| inner.downcast_ref::<reqwest::Error>());
        let is_timeout = cause.kind() == io::ErrorKind::TimedOut || inner.is_some_and(reqwest::Error::is_timeout);
        if is_timeout { Self::Stalled } else { Self::CutShort }
    }

    /// `name` is what was asked of the repository.
    pub fn explain(self, repository: &str, name: &str) -> Error {
        let of_download = |what: &str| error!(Model, "the download of {repository}'s {name} {what}");
        let resume = "run the command again, and it goes on from there";
        match self {
            Self::Unreachable => error!(Model, "can't reach the hub to download {repository}")
                .with_hint("check the network or HF_ENDPOINT, or give a folder"),
            Self::Stalled => of_download("has stalled").with_hint(resume),
            Self::CutShort => of_download("was cut short").with_hint(resume),
            Self::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                error!(Model, "{repository} is gated, private or missing")
                    .with_hint("check the name, accept its terms on the hub, and set HF_TOKEN")
            }
            Self::Status(StatusCode::NOT_FOUND) => {
                error!(Model, "{repository} isn't on the hub or has no {name}").with_hint("check the name")
            }
            Self::Status(status) => of_download(&format!("got the answer {status}")).with_hint("try again later"),
            Self::Malformed(header) => of_download(&format!("got an answer with no valid {header}"))
                .with_hint("check HF_ENDPOINT or your proxy"),
            Self::Corrupt => of_download("doesn't have the size or the hash that the hub gives, and wasn't kept")
                .with_hint("check HF_ENDPOINT or your proxy, and try again"),
            Self::Disk(cause) => of_download(&format!("can't be saved ({cause})"))
                .with_hint("check the disk, or set HF_HOME, and run the command again"),
            Self::Other(cause) => of_download(&format!("failed ({cause})")).with_hint("check HF_ENDPOINT and HF_TOKEN"),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(cause: reqwest::Error) -> Self {
        match cause.status() {
            Some(status) => Self::Status(status),
            None if cause.is_connect() => Self::Unreachable,
            None if cause.is_timeout() => Self::Stalled,
            None if cause.is_builder() || cause.is_redirect() => Self::Other(cause.to_string()),
            None => Self::CutShort,
        }
    }
}

impl From<hf_hub::HFError> for Failure {
    fn from(cause: hf_hub::HFError) -> Self {
        use hf_hub::HFError::*;
        match cause {
            Request { source, .. } => source.into(),
            Http { context } | AuthRequired { context } | Forbidden { context } | RateLimited { context, .. } => {
                Self::Status(context.status)
            }
            RepoNotFound { .. } | EntryNotFound { .. } => Self::Status(StatusCode::NOT_FOUND),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::Disk(cause)
    }
}
