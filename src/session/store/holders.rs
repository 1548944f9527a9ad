//! Where in the store a text still is.

use super::database::Store;
use crate::error::Result;
use rusqlite::Connection;

const SESSIONS: &str = "
    SELECT name FROM sessions WHERE instr(name, ?1)
    OR EXISTS (SELECT 1 FROM texts WHERE session = sessions.id AND (instr(content, ?1) OR instr(reasoning, ?1)))
    OR EXISTS (SELECT 1 FROM texts, json_tree(tool_use) AS part
               WHERE session = sessions.id AND part.type = 'text' AND instr(part.atom, ?1))
    OR EXISTS (SELECT 1 FROM texts WHERE session = sessions.id AND instr(notes ->> 'unshown', ?1))
    OR EXISTS (SELECT 1 FROM texts, json_tree(origin, '$.settings') AS part
               WHERE session = sessions.id AND part.type = 'text' AND instr(part.atom, ?1))
    OR EXISTS (SELECT 1 FROM operations, json_tree(body, '$.changes') AS part
               WHERE session = sessions.id AND part.type = 'text' AND instr(part.atom, ?1))
    ORDER BY name";
const PREFIXES: &str = "SELECT name FROM prefixes WHERE instr(name, ?1) OR instr(text, ?1) ORDER BY name";

/// What holds a text, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holders {
    /// The chats that have it in a message, or in a name or a setting, which only removing the chat destroys.
    pub chats: Vec<String>,
    /// The named prefixes that have it.
    pub prefixes: Vec<String>,
}

impl Store {
    pub fn holders(&self, text: &str) -> Result<Holders> {
        self.query(|db| Ok(Holders { chats: names(db, SESSIONS, text)?, prefixes: names(db, PREFIXES, text)? }))
    }
}

fn names(db: &Connection, query: &str, text: &str) -> rusqlite::Result<Vec<String>> {
    db.prepare(query)?.query_map([text], |row| row.get(0))?.collect()
}
