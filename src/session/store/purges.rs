//! The record of what is still to be destroyed after a text has left the store. Any process can finish it.

use super::database::Store;
use crate::error::Result;
use rusqlite::{Connection, ErrorCode, OpenFlags, params};
use std::path::Path;
use std::time::Duration;

/// A store that is locked for longer than this has a living user, and mustn't hold up a start that doesn't need it.
const GLANCE_PATIENCE: Duration = Duration::from_secs(2);

pub struct Purge {
    pub id: PurgeId,
    /// The mark of the K/V files that must go.
    pub owner: u64,
    /// Which other files must go, in the words of whoever ordered it.
    pub others: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PurgeId(i64);

impl Store {
    /// Whether the file is a store with purges to finish. Unlike opening it, this takes no longer for a large one.
    /// A file that is no store, or an older one, has none.
    pub fn has_purges(path: &Path) -> Result<bool> {
        let glance = || {
            let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            db.busy_timeout(GLANCE_PATIENCE)?;
            db.query_row("SELECT EXISTS (SELECT 1 FROM purges)", [], |row| row.get(0))
        };
        let unreadable = |cause: &rusqlite::Error| {
            use ErrorCode::{CannotOpen, DatabaseBusy, SystemIoFailure};
            path.exists() && matches!(cause.sqlite_error_code(), Some(CannotOpen | DatabaseBusy | SystemIoFailure))
        };
        match glance() {
            Err(cause) if unreadable(&cause) => {
                Err(error!(Store, "can't look in {} for removals to finish ({cause})", path.display()))
            }
            outcome => Ok(outcome.unwrap_or(false)),
        }
    }

    pub fn purges(&self) -> Result<Vec<Purge>> {
        self.list("SELECT id, owner, others FROM purges ORDER BY id", |row| {
            Ok(Purge { id: PurgeId(row.get(0)?), owner: row.get::<_, i64>(1)?.cast_unsigned(), others: row.get(2)? })
        })
    }

    /// Ends the purges up to `last`, whose files are gone, with the store's own part of them.
    pub fn close_purges(&self, last: PurgeId) -> Result<()> {
        self.compact()?;
        self.execute("DELETE FROM purges WHERE id <= ?1", [last.0])?;
        Ok(())
    }
}

pub fn order(db: &Connection, owner: u64, others: Option<&str>) -> rusqlite::Result<PurgeId> {
    db.execute("INSERT INTO purges VALUES (NULL, ?1, ?2)", params![owner.cast_signed(), others])?;
    Ok(PurgeId(db.last_insert_rowid()))
}
