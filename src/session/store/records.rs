//! One session's operations and texts, inside a transaction. Each row carries a checksum, since SQLite has none.

use super::database::Store;
use super::failure::{damaged, explain, removed};
use super::purges::{self, PurgeId};
use super::summary::{SET_SETUP, SUMMARIES, Summary, read_summary};
use super::text::{NewText, Notes, Text};
use super::tool_use;
use crate::error::{Error, Result};
use crate::session::log::{Change, Operation, TextId};
use crate::session::making::Making;
use crate::session::names::{Named, all_free};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use std::ops::Deref;
use std::path::Path;

/// Ends each part of what a checksum covers. No UTF-8 text holds this byte.
const PART_END: u8 = 0xff;

pub struct Reader<'a> {
    db: &'a Connection,
    path: Option<&'a Path>,
    session: i64,
}

/// A reader whose transaction may also write.
pub struct Writer<'a>(Reader<'a>);

/// A line that was typed.
pub struct Line {
    id: i64,
    pub text: String,
    /// Whether that was in this session.
    pub is_own: bool,
}

impl Store {
    pub(in crate::session) fn read<T>(&self, session: i64, work: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        self.query(|db| Ok(work(&self.reader(db, session))?))
    }

    pub(in crate::session) fn write<T>(&self, session: i64, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        self.change(|db| {
            let now_ms = jiff::Timestamp::now().as_millisecond();
            let found = db.execute("UPDATE sessions SET updated_ms = ?2 WHERE id = ?1", [session, now_ms])?;
            ensure!(found == 1, removed());
            Ok(work(&self.writer(db, session))?)
        })
    }

    pub(in crate::session) fn damaged(&self, what: &str) -> Error {
        damaged(self.path(), what)
    }

    fn reader<'a>(&'a self, db: &'a Connection, session: i64) -> Reader<'a> {
        Reader { db, path: self.path(), session }
    }

    pub(super) fn writer<'a>(&'a self, db: &'a Connection, session: i64) -> Writer<'a> {
        Writer(self.reader(db, session))
    }
}

impl Reader<'_> {
    /// There is none once the session is removed.
    pub fn summary(&self) -> Result<Option<Summary>> {
        let query = self.db.prepare_cached(&format!("{SUMMARIES} WHERE id = ?1"));
        let found = query.and_then(|mut query| query.query_row([self.session], read_summary).optional());
        found.map_err(|cause| explain(self.path, &cause))
    }

    pub fn operations_after(&self, count: usize) -> Result<Vec<Operation>> {
        let query = "SELECT body, checksum FROM operations WHERE session = ?1 AND number > ?2 ORDER BY number";
        // The numbers are counted here and not read, so that a missing row makes the next one fail its checksum.
        let mut number = count;
        self.rows(query, count as i64, |row| {
            number += 1;
            read_operation(row, number)
        })
    }

    pub fn texts_after(&self, id: TextId) -> Result<Vec<(TextId, Text)>> {
        let query = "SELECT id, coalesce(lineage, id), content, reasoning, seed, checksum,
                            tool_use, notes, origin, logits_hash
                     FROM texts WHERE session = ?1 AND id > ?2 ORDER BY id";
        self.rows(query, id, read_text)
    }

    /// Those of all sessions.
    pub fn lines(&self) -> Result<Vec<Line>> {
        self.rows("SELECT id, line, session = ?1 FROM lines WHERE id > ?2", 0, |row| {
            Ok(Some(Line { id: row.get(0)?, text: row.get(1)?, is_own: row.get(2)? }))
        })
    }

    pub fn damaged(&self, what: &str) -> Error {
        damaged(self.path, what)
    }

    /// The rows of a query that is given this session and a number. `read` gives nothing for one that is damaged.
    fn rows<T>(
        &self,
        query: &str,
        after: i64,
        mut read: impl FnMut(&Row) -> rusqlite::Result<Option<T>>,
    ) -> Result<Vec<T>> {
        let explain = |cause| explain(self.path, &cause);
        let mut statement = self.db.prepare_cached(query).map_err(explain)?;
        let mut rows = statement.query([self.session, after]).map_err(explain)?;
        let mut values = Vec::new();
        while let Some(row) = rows.next().map_err(explain)? {
            let value = read(row).map_err(explain)?;
            values.push(value.ok_or_else(|| self.damaged("a row fails its checksum"))?);
        }
        Ok(values)
    }
}

impl Writer<'_> {
    pub fn append(&self, number: usize, operation: &Operation) -> Result<()> {
        let body = serde_json::to_string(operation).expect("an operation is plain data");
        let checksum = operation_checksum(number, &body);
        self.execute(
            "INSERT INTO operations VALUES (?1, ?2, ?3, ?4)",
            params![self.session, number as i64, body, checksum],
        )
    }

    /// Makes a change that is of the session's own row. The others are of its history alone.
    pub fn change_summary(&self, change: &Change, is_reversal: bool) -> Result<()> {
        match change {
            Change::Name { to, .. } => {
                // Another chat may have taken the name since, which mustn't stand in the way of all earlier undos.
                let stand_ins = all_free(to, |_| false).take_while(|_| is_reversal);
                for name in [to.clone()].into_iter().chain(stand_ins) {
                    self.execute("UPDATE OR IGNORE sessions SET name = ?2 WHERE id = ?1", params![self.session, name])?;
                    if self.db.changes() == 1 {
                        return Ok(());
                    }
                }
                Err(Named::Chat.taken(to).with_hint("rename that one, or choose another name"))
            }
            Change::Setup { to, .. } => {
                self.execute(SET_SETUP, params![self.session, to.model, to.quant, to.context, to.kv_type])
            }
            _ => Ok(()),
        }
    }

    /// A time that is still to come counts as now.
    pub fn backdate(&self, updated_ms: i64) -> Result<()> {
        self.execute("UPDATE sessions SET updated_ms = min(updated_ms, ?2) WHERE id = ?1", [self.session, updated_ms])
    }

    pub fn add_text(&self, text: NewText) -> Result<TextId> {
        let NewText { lineage, reasoning, .. } = text;
        let content = text.content.unwrap_or_default();
        let seed = text.seed.map(u64::cast_signed);
        let tool_use = tool_use::write(text.tool_use, text.content.is_none());
        let notes = text.notes();
        let origin = text.making.map(|making| making.origin.as_str());
        let logits_hash = text.making.and_then(|making| making.logits_hash.as_deref());
        let checksum = text_checksum(content, reasoning, [tool_use.as_deref(), notes.as_deref(), origin]);
        self.execute(
            "INSERT INTO texts VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
            params![self.session, lineage, content, reasoning, seed, checksum, tool_use, notes, origin, logits_hash],
        )?;
        Ok(self.db.last_insert_rowid())
    }

    pub fn destroy_text(&self, id: TextId) -> Result<()> {
        self.execute("DELETE FROM texts WHERE id = ?1", [id])
    }

    pub fn destroy_logits_hashes(&self) -> Result<()> {
        self.execute(
            "UPDATE texts SET logits_hash = NULL WHERE session = ?1 AND logits_hash IS NOT NULL",
            [self.session],
        )
    }

    pub fn destroy_line(&self, line: &Line) -> Result<()> {
        self.execute("DELETE FROM lines WHERE id = ?1", [line.id])
    }

    pub fn order_purge(&self, owner: u64, others: &str) -> Result<PurgeId> {
        purges::order(self.db, owner, Some(others)).map_err(|cause| explain(self.path, &cause))
    }

    fn execute(&self, statement: &str, values: impl Params) -> Result<()> {
        let explain = |cause| explain(self.path, &cause);
        let mut statement = self.db.prepare_cached(statement).map_err(explain)?;
        statement.execute(values).map_err(explain)?;
        Ok(())
    }
}

impl<'a> Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.0
    }
}

fn read_operation(row: &Row, number: usize) -> rusqlite::Result<Option<Operation>> {
    let body: String = row.get(0)?;
    let checksum: i64 = row.get(1)?;
    if checksum != operation_checksum(number, &body) {
        return Ok(None);
    }
    Ok(serde_json::from_str(&body).ok())
}

fn read_text(row: &Row) -> rusqlite::Result<Option<(TextId, Text)>> {
    let content: String = row.get(2)?;
    let reasoning: Option<String> = row.get(3)?;
    let tool_use: Option<String> = row.get(6)?;
    let notes: Option<String> = row.get(7)?;
    let origin: Option<String> = row.get(8)?;
    let json = [tool_use.as_deref(), notes.as_deref(), origin.as_deref()];
    if row.get::<_, i64>(5)? != text_checksum(&content, reasoning.as_deref(), json) {
        return Ok(None);
    }

    let tool_use = tool_use.map_or(Some(Default::default()), |json| tool_use::read(&json));
    let notes = notes.map_or(Some(Notes::default()), |json| serde_json::from_str(&json).ok());
    let (Some((tool_use, is_open)), Some(notes)) = (tool_use, notes) else { return Ok(None) };
    let logits_hash = row.get(9)?;
    let text = Text {
        lineage: row.get(1)?,
        content,
        reasoning,
        seed: row.get::<_, Option<i64>>(4)?.map(i64::cast_unsigned),
        tool_use,
        is_open,
        attached_bytes: notes.attached_bytes,
        making: origin.map(|origin| Making { origin, unshown: notes.unshown, logits_hash }),
        birthplace: notes.birthplace,
    };
    Ok(Some((row.get(0)?, text)))
}

fn operation_checksum(number: usize, body: &str) -> i64 {
    checksum(&[&number.to_string(), body])
}

/// The columns of JSON count only where they are filled, so that rows from before them stay sound.
fn text_checksum(content: &str, reasoning: Option<&str>, json: [Option<&str>; 3]) -> i64 {
    let mut parts = vec![content, reasoning.unwrap_or_default()];
    parts.extend(json.into_iter().flatten());
    checksum(&parts)
}

fn checksum(parts: &[&str]) -> i64 {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.as_bytes());
        hasher.update(&[PART_END]);
    }
    i64::from_le_bytes(*hasher.finalize().as_bytes().first_chunk().expect("a hash has eight bytes"))
}
