//! Named prefixes: texts whose K/V a user wants kept.

use super::database::Store;
use super::purges;
use crate::error::Result;
use crate::session::names::{IfTaken, Named};
use rusqlite::{OptionalExtension, Row, params};

#[derive(Clone, Debug)]
pub struct PrefixRecord {
    pub name: String,
    pub text: String,
    pub model: String,
    pub quant: String,
    pub kv_type: String,
    pub priority: u8,
    pub deadline_ms: Option<i64>,
}

impl Store {
    pub fn prefixes(&self) -> Result<Vec<PrefixRecord>> {
        let query = "SELECT name, text, model, quant, priority, deadline_ms, kv_type FROM prefixes ORDER BY name";
        self.list(query, read_prefix)
    }

    pub fn prefix(&self, name: &str) -> Result<PrefixRecord> {
        let prefixes = self.prefixes()?;
        let found = prefixes.iter().find(|prefix| prefix.name == name).cloned();
        found.ok_or_else(|| Named::Prefix.missing(name, prefixes.iter().map(|prefix| prefix.name.as_str())))
    }

    /// Other text that it replaces leaves a purge of `owner` to finish.
    pub fn add_prefix(&self, prefix: &PrefixRecord, owner: u64, if_taken: IfTaken) -> Result<()> {
        let PrefixRecord { name, text, model, quant, priority, deadline_ms, kv_type } = prefix;
        Named::Prefix.check(name)?;
        self.change(|db| {
            let removal = "DELETE FROM prefixes WHERE name = ?1 RETURNING text";
            if let Some(old_text) = db.query_row(removal, [name], |row| row.get::<_, String>(0)).optional()? {
                ensure!(if_taken == IfTaken::Replace, Named::Prefix.taken(name));
                if old_text != *text {
                    purges::order(db, owner, None)?;
                }
            }
            let values = params![name, text, model, quant, priority, deadline_ms, kv_type];
            db.execute("INSERT INTO prefixes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", values)?;
            Ok(())
        })
    }

    /// Leaves a purge of `owner` to finish.
    pub fn remove_prefix(&self, name: &str, owner: u64) -> Result<()> {
        self.change(|db| {
            db.execute("DELETE FROM prefixes WHERE name = ?1", [name])?;
            purges::order(db, owner, None)?;
            Ok(())
        })
    }
}

fn read_prefix(row: &Row) -> rusqlite::Result<PrefixRecord> {
    Ok(PrefixRecord {
        name: row.get(0)?,
        text: row.get(1)?,
        model: row.get(2)?,
        quant: row.get(3)?,
        priority: row.get(4)?,
        deadline_ms: row.get(5)?,
        kv_type: row.get(6)?,
    })
}
