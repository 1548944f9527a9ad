//! The list of sessions: their names, and what each was last run with.

use super::database::{Store, all};
use super::records::Writer;
use crate::error::{Result, Setting};
use crate::session::names::{IfTaken, check_name, missing};
use rusqlite::{OptionalExtension, Row, params};

const SUMMARIES: &str = "SELECT id, name, owner, model, quant, context, updated_ms FROM sessions";

/// What a session was last run with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    pub model: String,
    pub quant: String,
    pub context: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Summary {
    pub(in crate::session) id: i64,
    pub name: String,
    pub owner: u64,
    pub setup: Setup,
    pub updated_ms: i64,
}

fn read_summary(row: &Row) -> rusqlite::Result<Summary> {
    Ok(Summary {
        id: row.get(0)?,
        name: row.get(1)?,
        owner: row.get::<_, i64>(2)?.cast_unsigned(),
        setup: Setup { model: row.get(3)?, quant: row.get(4)?, context: row.get(5)? },
        updated_ms: row.get(6)?,
    })
}

impl Store {
    /// The latest first.
    pub fn sessions(&self) -> Result<Vec<Summary>> {
        self.query(|db| Ok(all(db, &format!("{SUMMARIES} ORDER BY updated_ms DESC, id DESC"), read_summary)?))
    }

    pub fn find(&self, name: &str) -> Result<Option<Summary>> {
        let query = format!("{SUMMARIES} WHERE name = ?1");
        self.query(|db| Ok(db.prepare_cached(&query)?.query_row([name], read_summary).optional()?))
    }

    pub fn get(&self, name: &str) -> Result<Summary> {
        match self.find(name)? {
            Some(summary) => Ok(summary),
            None => {
                Err(missing("chat", name, self.sessions()?.iter().map(|session| &session.name), Setting::ListChats))
            }
        }
    }

    pub fn rename(&self, session: &Summary, name: &str) -> Result<()> {
        check_name(name, "chat", true)?;
        let statement = "UPDATE OR IGNORE sessions SET name = ?2 WHERE id = ?1";
        let renamed = self.change(|db| Ok(db.execute(statement, params![session.id, name])?))?;
        ensure!(renamed > 0, error!(Request, "the chat `{name}` exists already").with_hint("choose another name"));
        Ok(())
    }

    /// Returns the session's name.
    pub(in crate::session) fn create(
        &self,
        name: Option<&str>,
        setup: &Setup,
        if_taken: IfTaken,
        start: impl FnOnce(&Writer) -> Result<()>,
    ) -> Result<String> {
        self.change(|db| {
            let taken: Vec<String> = all(db, "SELECT name FROM sessions", |row| row.get(0))?;
            let today = jiff::ZonedDateTime::now().date();
            let made_up = || {
                (1..)
                    .map(|number| format!("{today}-{number}"))
                    .find(|name| !taken.contains(name))
                    .expect("some number is free")
            };
            let name = name.map_or_else(made_up, Into::into);
            ensure!(
                if_taken == IfTaken::Replace || !taken.contains(&name),
                error!(Request, "the chat `{name}` exists already")
                    .with_hint(phrase!["choose another name, or add ", Setting::Replace])
            );
            db.execute("DELETE FROM sessions WHERE name = ?1", [&name])?;
            let (owner, now) = (fastrand::i64(1..), jiff::Timestamp::now().as_millisecond());
            db.execute(
                "INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)",
                params![name, owner, setup.model, setup.quant, setup.context, now],
            )?;
            start(&self.writer(db, db.last_insert_rowid()))?;
            Ok(name)
        })
    }

    pub fn set_setup(&self, session: &Summary, setup: &Setup) -> Result<()> {
        let values = params![session.id, setup.model, setup.quant, setup.context];
        self.change(|db| {
            Ok(db
                .execute("UPDATE sessions SET model = ?2, quant = ?3, context = ?4 WHERE id = ?1", values)
                .map(drop)?)
        })
    }

    pub fn remove(&self, session: &Summary) -> Result<()> {
        self.change(|db| Ok(db.execute("DELETE FROM sessions WHERE id = ?1", [session.id])?))?;
        self.compact();
        Ok(())
    }

    /// Removes a session in which nothing was done after it was made.
    pub fn remove_if_unused(&self, session: &Summary) -> Result<bool> {
        let statement = "DELETE FROM sessions WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM operations WHERE session = ?1 AND number > 1)";
        self.change(|db| Ok(db.execute(statement, [session.id])? > 0))
    }
}
