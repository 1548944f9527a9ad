//! SQLite's errors in our words, each naming the store and saying what to do.

use crate::error::{Error, Setting};
use rusqlite::{ErrorCode, ffi};
use std::path::Path;

/// An error of SQLite's, before we know which store to name in it.
pub enum Failure {
    Sqlite(rusqlite::Error),
    Ours(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self::Ours(cause)
    }
}

pub fn name_of(path: Option<&Path>) -> String {
    path.map_or_else(|| "the chat in memory".into(), |path| path.display().to_string())
}

pub fn damaged(path: Option<&Path>, what: &str) -> Error {
    error!(Store, "{} is damaged ({what}) and was left as it is", name_of(path))
        .with_hint("restore a backup, or move it away to start afresh")
}

pub fn removed() -> Error {
    error!(Store, "another process has removed this chat, so nothing more of it is saved").with_hint("start a new one")
}

pub fn explain(path: Option<&Path>, cause: &rusqlite::Error) -> Error {
    let place = name_of(path);
    // The journal's removal is the commit, and its folder is synced after that.
    let is_committed =
        cause.sqlite_error().is_some_and(|cause| cause.extended_code.get() == ffi::SQLITE_IOERR_DIR_FSYNC);
    match cause.sqlite_error_code() {
        _ if is_committed => error!(Store, "the change is made, but can't be synced to {place} ({cause})")
            .with_hint("check the disk. The next start finishes any forgetting"),
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            error!(Store, "can't write {place} ({cause}), so this change wasn't saved")
                .with_hint("free some disk space")
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            error!(Store, "another process keeps {place} locked").with_hint("close it and try again")
        }
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            error!(Store, "can't write {place} ({cause})")
                .with_hint(phrase!["check its permissions, or use ", Setting::Unsaved])
        }
        _ => damaged(path, &cause.to_string()),
    }
}
