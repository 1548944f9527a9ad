//! A session's own row: its name, and what it was last run with.

use crate::session::setup::Setup;
use rusqlite::Row;

pub const SUMMARIES: &str = "SELECT id, name, owner, model, quant, context, updated_ms, kv_type, device FROM sessions";
pub const SET_SETUP: &str = "UPDATE sessions SET model = ?2, quant = ?3, context = ?4, kv_type = ?5 WHERE id = ?1";

#[derive(Clone, Debug)]
pub struct Summary {
    pub(in crate::session) id: i64,
    pub name: String,
    /// Marks the K/V files that came from this session.
    pub owner: u64,
    pub setup: Setup,
    /// What it first ran on, if it has run since devices were noted.
    pub device: Option<String>,
    pub updated_ms: i64,
}

pub fn read_summary(row: &Row) -> rusqlite::Result<Summary> {
    Ok(Summary {
        id: row.get(0)?,
        name: row.get(1)?,
        owner: row.get::<_, i64>(2)?.cast_unsigned(),
        setup: Setup { model: row.get(3)?, quant: row.get(4)?, context: row.get(5)?, kv_type: row.get(7)? },
        device: row.get(8)?,
        updated_ms: row.get(6)?,
    })
}
