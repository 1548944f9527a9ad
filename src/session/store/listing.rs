//! What the store lists: sessions, typed lines and named prefixes.

use super::{Store, Writer};
use crate::error::{Error, Result, Setting, suggestion};
use crate::session::edits::check_name;
use rusqlite::{Connection, OptionalExtension, Row, params};

const KEPT_LINES: i64 = 1000;
const SUMMARIES: &str = "SELECT id, name, owner, model, quant, context, updated_ms FROM sessions";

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

#[derive(Clone, Debug)]
pub struct PrefixRecord {
    pub name: String,
    pub text: String,
    pub model: String,
    pub quant: String,
    pub priority: u8,
    pub deadline_ms: Option<i64>,
}

fn all<T>(db: &Connection, query: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(query)?.query_map([], read)?.collect()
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

fn missing<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>, listing: Setting) -> Error {
    let hint = suggestion(name, known.map(String::as_str)).map_or_else(|| phrase![listing, " shows them"], Into::into);
    error!(Request, "there is no {what} `{name}`").with_hint(hint)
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

    /// What was typed in any session, oldest first.
    pub fn lines(&self) -> Result<Vec<String>> {
        self.query(|db| Ok(all(db, "SELECT line FROM lines ORDER BY id", |row| row.get(0))?))
    }

    pub fn add_line(&self, session: &Summary, line: &str) -> Result<()> {
        self.change(|db| {
            db.execute("INSERT INTO lines SELECT NULL, id, ?2 FROM sessions WHERE id = ?1", params![session.id, line])?;
            Ok(db.execute("DELETE FROM lines WHERE id <= (SELECT max(id) FROM lines) - ?1", [KEPT_LINES]).map(drop)?)
        })
    }

    pub fn prefixes(&self) -> Result<Vec<PrefixRecord>> {
        let read = |row: &Row| {
            Ok(PrefixRecord {
                name: row.get(0)?,
                text: row.get(1)?,
                model: row.get(2)?,
                quant: row.get(3)?,
                priority: row.get(4)?,
                deadline_ms: row.get(5)?,
            })
        };
        self.query(|db| {
            Ok(all(db, "SELECT name, text, model, quant, priority, deadline_ms FROM prefixes ORDER BY name", read)?)
        })
    }

    pub fn prefix(&self, name: &str) -> Result<PrefixRecord> {
        let prefixes = self.prefixes()?;
        let found = prefixes.iter().find(|prefix| prefix.name == name).cloned();
        found.ok_or_else(|| missing("prefix", name, prefixes.iter().map(|prefix| &prefix.name), Setting::ListPrefixes))
    }

    pub fn add_prefix(&self, prefix: &PrefixRecord, if_taken: IfTaken) -> Result<()> {
        let PrefixRecord { name, text, model, quant, priority, deadline_ms } = prefix;
        check_name(name, "prefix", true)?;
        let statement = format!(
            "INSERT OR {} INTO prefixes VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            if if_taken == IfTaken::Replace { "REPLACE" } else { "IGNORE" }
        );
        let added =
            self.change(|db| Ok(db.execute(&statement, params![name, text, model, quant, priority, deadline_ms])?))?;
        ensure!(
            added > 0,
            error!(Request, "the prefix `{name}` exists already")
                .with_hint(phrase!["choose another name, or add ", Setting::Replace])
        );
        Ok(())
    }

    pub fn remove_prefix(&self, name: &str) -> Result<()> {
        self.change(|db| Ok(db.execute("DELETE FROM prefixes WHERE name = ?1", [name]).map(drop)?))
    }
}
