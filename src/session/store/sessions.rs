//! The list of sessions: their names, and what each was last run with.

use super::database::{Store, all};
use super::purges;
use super::records::Writer;
use super::summary::{SET_SETUP, SUMMARIES, Summary, read_summary};
use crate::error::Result;
use crate::session::names::{IfTaken, Named, first_free};
use crate::session::setup::Setup;
use rusqlite::{Connection, OptionalExtension, params};

impl Store {
    /// The latest first.
    pub fn sessions(&self) -> Result<Vec<Summary>> {
        self.list(&format!("{SUMMARIES} ORDER BY updated_ms DESC, id DESC"), read_summary)
    }

    pub fn find(&self, name: &str) -> Result<Option<Summary>> {
        let query = format!("{SUMMARIES} WHERE name = ?1");
        self.query(|db| Ok(db.prepare_cached(&query)?.query_row([name], read_summary).optional()?))
    }

    pub fn get(&self, name: &str) -> Result<Summary> {
        if let Some(summary) = self.find(name)? {
            return Ok(summary);
        }
        let sessions = self.sessions()?;
        Err(Named::Chat.missing(name, sessions.iter().map(|session| session.name.as_str())))
    }

    pub fn rename(&self, session: &Summary, name: &str) -> Result<()> {
        Named::Chat.check(name)?;
        let renamed =
            self.execute("UPDATE OR IGNORE sessions SET name = ?2 WHERE id = ?1", params![session.id, name])?;
        if renamed > 0 {
            return Ok(());
        }
        // Another process may have removed it instead.
        self.get(&session.name)?;
        Err(Named::Chat.taken(name).with_hint("choose another name"))
    }

    /// Adds a session and what `start` writes to it, or else neither. Returns its name.
    /// One that it replaces leaves a purge to finish.
    pub(in crate::session) fn create(
        &self,
        name: Option<&str>,
        setup: &Setup,
        if_taken: IfTaken,
        start: impl FnOnce(&Writer) -> Result<()>,
    ) -> Result<String> {
        self.change(|db| {
            let name = match name {
                Some(name) => name.to_owned(),
                None => name_for_today(db)?,
            };
            let is_taken = db.prepare_cached("SELECT 1 FROM sessions WHERE name = ?1")?.exists([&name])?;
            ensure!(if_taken == IfTaken::Replace || !is_taken, Named::Chat.taken(&name));
            let removal = "DELETE FROM sessions WHERE name = ?1 RETURNING owner";
            if let Some(owner) = db.query_row(removal, [&name], |row| row.get::<_, i64>(0)).optional()? {
                purges::order(db, owner.cast_unsigned(), None)?;
            }
            let id = insert_session(db, &name, setup)?;
            start(&self.writer(db, id))?;
            Ok(name)
        })
    }

    pub fn set_setup(&self, session: &Summary, setup: &Setup) -> Result<()> {
        self.execute(SET_SETUP, params![session.id, setup.model, setup.quant, setup.context, setup.kv_type])?;
        Ok(())
    }

    pub fn set_device(&self, session: &Summary, device: &str) -> Result<()> {
        self.execute("UPDATE sessions SET device = ?2 WHERE id = ?1", params![session.id, device])?;
        Ok(())
    }

    /// Leaves a purge to finish.
    pub fn remove(&self, session: &Summary) -> Result<()> {
        self.change(|db| {
            db.execute("DELETE FROM sessions WHERE id = ?1", [session.id])?;
            purges::order(db, session.owner, None)?;
            Ok(())
        })
    }

    /// Removes a session in which nothing was done after it was made. That leaves a purge of any `kv_owner`.
    pub fn remove_if_unused(&self, session: &Summary, kv_owner: Option<u64>) -> Result<bool> {
        let statement = "DELETE FROM sessions
                         WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM operations WHERE session = ?1 AND number > 1)";
        self.change(|db| {
            let is_removed = db.execute(statement, [session.id])? > 0;
            if is_removed && let Some(owner) = kv_owner {
                purges::order(db, owner, None)?;
            }
            Ok(is_removed)
        })
    }
}

fn name_for_today(db: &Connection) -> rusqlite::Result<String> {
    let names: Vec<String> = all(db, "SELECT name FROM sessions", |row| row.get(0))?;
    Ok(first_free(&jiff::ZonedDateTime::now().date().to_string(), |name| names.iter().any(|known| known == name)))
}

/// Returns the new session's id.
fn insert_session(db: &Connection, name: &str, setup: &Setup) -> rusqlite::Result<i64> {
    // K/V that is no chat's has the owner 0.
    let owner = fastrand::i64(1..);
    let now_ms = jiff::Timestamp::now().as_millisecond();
    db.execute(
        "INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL)",
        params![name, owner, setup.model, setup.quant, setup.context, now_ms, setup.kv_type],
    )?;
    Ok(db.last_insert_rowid())
}
