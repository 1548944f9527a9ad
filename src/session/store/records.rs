//! One session's operations and texts, inside a transaction. Each row carries a checksum, since SQLite has none.

use super::database::Store;
use super::failure::{damaged, explain};
use crate::error::{Error, Result};
use crate::session::log::{Operation, TextId};
use rusqlite::{Connection, Row, params};
use std::path::Path;

pub struct Text {
    pub lineage: TextId,
    pub content: String,
    pub reasoning: Option<String>,
    pub seed: Option<u64>,
}

pub struct Reader<'a> {
    db: &'a Connection,
    path: Option<&'a Path>,
    session: i64,
}

pub struct Writer<'a>(Reader<'a>);

impl<'a> std::ops::Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.0
    }
}

impl Store {
    pub(in crate::session) fn read<T>(&self, session: i64, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        self.query(|db| Ok(work(&self.writer(db, session))?))
    }

    pub(in crate::session) fn write(&self, session: i64, work: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
        self.change(|db| {
            let found = db.execute(
                "UPDATE sessions SET updated_ms = ?2 WHERE id = ?1",
                [session, jiff::Timestamp::now().as_millisecond()],
            )?;
            ensure!(found == 1, error!(Store, "another process has removed this chat").with_hint("start a new one"));
            Ok(work(&self.writer(db, session))?)
        })
    }

    pub(super) fn writer<'a>(&'a self, db: &'a Connection, session: i64) -> Writer<'a> {
        Writer(Reader { db, path: self.path(), session })
    }
}

fn checksum(parts: &[&str]) -> i64 {
    let mut hasher = blake3::Hasher::new();
    parts.iter().for_each(|part| _ = hasher.update(part.as_bytes()).update(&[0xff]));
    i64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has eight bytes"))
}

impl Reader<'_> {
    pub fn damaged(&self, what: &str) -> Error {
        damaged(self.path, what)
    }

    /// The rows of this session after a number. `read` gives nothing for one that is damaged.
    fn rows<T>(
        &self,
        query: &str,
        after: i64,
        read: impl FnMut(&Row) -> rusqlite::Result<Option<T>>,
    ) -> Result<Vec<T>> {
        let rows = self.db.prepare_cached(query).and_then(|mut query| {
            query.query_map([self.session, after], read)?.collect::<rusqlite::Result<Option<_>>>()
        });
        rows.map_err(|cause| explain(self.path, &cause))?.ok_or_else(|| self.damaged("a row fails its checksum"))
    }

    pub fn operations_after(&self, count: usize) -> Result<Vec<Operation>> {
        let mut number = count;
        self.rows(
            "SELECT body, checksum FROM operations WHERE session = ?1 AND number > ?2 ORDER BY number",
            count as i64,
            |row| {
                number += 1;
                let (body, sum): (String, i64) = (row.get(0)?, row.get(1)?);
                Ok(serde_json::from_str(&body).ok().filter(|_| sum == checksum(&[&number.to_string(), &body])))
            },
        )
    }

    pub fn texts_after(&self, id: TextId) -> Result<Vec<(TextId, Text)>> {
        let query = "SELECT id, coalesce(lineage, id), content, reasoning, seed, checksum FROM texts WHERE session = ?1 AND id > ?2 ORDER BY id";
        self.rows(query, id, |row| {
            let text = Text {
                lineage: row.get(1)?,
                content: row.get(2)?,
                reasoning: row.get(3)?,
                seed: row.get::<_, Option<i64>>(4)?.map(i64::cast_unsigned),
            };
            let sound =
                row.get::<_, i64>(5)? == checksum(&[&text.content, text.reasoning.as_deref().unwrap_or_default()]);
            Ok(sound.then_some((row.get(0)?, text)))
        })
    }
}

impl Writer<'_> {
    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<()> {
        self.db
            .prepare_cached(statement)
            .and_then(|mut statement| statement.execute(values))
            .map(drop)
            .map_err(|cause| explain(self.path, &cause))
    }

    pub fn append(&self, number: usize, operation: &Operation) -> Result<()> {
        let body = serde_json::to_string(operation).expect("an operation is plain data");
        self.execute(
            "INSERT INTO operations VALUES (?1, ?2, ?3, ?4)",
            params![self.session, number as i64, body, checksum(&[&number.to_string(), &body])],
        )
    }

    /// A text without a lineage begins one.
    pub fn add_text(
        &self,
        lineage: Option<TextId>,
        content: &str,
        reasoning: Option<&str>,
        seed: Option<u64>,
    ) -> Result<TextId> {
        let sum = checksum(&[content, reasoning.unwrap_or_default()]);
        self.execute(
            "INSERT INTO texts VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)",
            params![self.session, lineage, content, reasoning, seed.map(u64::cast_signed), sum],
        )?;
        Ok(self.db.last_insert_rowid())
    }

    /// Also deletes this session's typed lines that hold the text or are part of it, and others' that are the text.
    pub fn destroy_text(&self, id: TextId, content: &str) -> Result<()> {
        self.execute("DELETE FROM texts WHERE id = ?1", [id])?;
        let lines =
            "DELETE FROM lines WHERE ?2 != '' AND (line = ?2 OR session = ?1 AND (instr(line, ?2) OR instr(?2, line)))";
        self.execute(lines, params![self.session, content.trim()])
    }
}
