//! The lines that were typed, for a line editor to recall. Only the latest are kept.

use super::database::Store;
use super::summary::Summary;
use crate::error::Result;
use rusqlite::params;

const KEPT_LINES: i64 = 1000;

impl Store {
    /// What was typed in any session, oldest first.
    pub fn lines(&self) -> Result<Vec<String>> {
        self.list("SELECT line FROM lines ORDER BY id", |row| row.get(0))
    }

    pub fn add_line(&self, session: &Summary, line: &str) -> Result<()> {
        self.change(|db| {
            // This adds nothing if another process has removed the session.
            db.execute("INSERT INTO lines SELECT NULL, id, ?2 FROM sessions WHERE id = ?1", params![session.id, line])?;
            db.execute("DELETE FROM lines WHERE id <= (SELECT max(id) FROM lines) - ?1", [KEPT_LINES])?;
            Ok(())
        })
    }
}
