//! Named prefixes: texts whose K/V a user wants kept.

use super::database::{Store, all};
use crate::error::{Result, Setting};
use crate::session::names::{IfTaken, check_name, missing};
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
