//! Named prefixes: texts whose K/V a user wants kept.

use super::database::Store;
use crate::error::Result;
use crate::session::names::{IfTaken, Named};
use rusqlite::{Row, params};

#[derive(Clone, Debug)]
pub struct PrefixRecord {
    pub name: String,
    pub text: String,
    pub model: String,
    pub quant: String,
    pub priority: u8,
    pub deadline_ms: Option<i64>,
}

impl Store {
    pub fn prefixes(&self) -> Result<Vec<PrefixRecord>> {
        self.list("SELECT name, text, model, quant, priority, deadline_ms FROM prefixes ORDER BY name", read_prefix)
    }

    pub fn prefix(&self, name: &str) -> Result<PrefixRecord> {
        let prefixes = self.prefixes()?;
        let found = prefixes.iter().find(|prefix| prefix.name == name).cloned();
        found.ok_or_else(|| Named::Prefix.missing(name, prefixes.iter().map(|prefix| prefix.name.as_str())))
    }

    pub fn add_prefix(&self, prefix: &PrefixRecord, if_taken: IfTaken) -> Result<()> {
        let PrefixRecord { name, text, model, quant, priority, deadline_ms } = prefix;
        Named::Prefix.check(name)?;
        let statement = match if_taken {
            IfTaken::Refuse => "INSERT OR IGNORE INTO prefixes VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            IfTaken::Replace => "INSERT OR REPLACE INTO prefixes VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        };
        let added = self.execute(statement, params![name, text, model, quant, priority, deadline_ms])?;
        ensure!(added > 0, Named::Prefix.taken(name));
        Ok(())
    }

    pub fn remove_prefix(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM prefixes WHERE name = ?1", [name])?;
        Ok(())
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
    })
}
