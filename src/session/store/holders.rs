//! Where in the store a text still is.

use super::database::Store;
use super::summary::Summary;
use crate::error::Result;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use std::collections::HashSet;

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

    /// The sessions that are worth reading for a search, the latest first: those with a text that matches, in view or
    /// not, and those with calls, whose texts are stored as JSON. No checksum is looked at.
    pub fn sessions_that_may_match(&self, is_match: impl Fn(&str) -> bool) -> Result<Vec<Summary>> {
        let found = self.query(|db| {
            let mut found = HashSet::new();
            let mut statement = db.prepare("SELECT session, tool_use IS NOT NULL, content, reasoning FROM texts")?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let session: i64 = row.get(0)?;
                // What isn't text is damaged, which reading its session will tell.
                let may_match = |text: ValueRef| text.as_str_or_null().map_or(true, |text| text.is_some_and(&is_match));
                if !found.contains(&session)
                    && (row.get(1)? || may_match(row.get_ref(2)?) || may_match(row.get_ref(3)?))
                {
                    found.insert(session);
                }
            }
            Ok(found)
        })?;
        let mut sessions = self.sessions()?;
        sessions.retain(|session| found.contains(&session.id));
        Ok(sessions)
    }
}

fn names(db: &Connection, query: &str, text: &str) -> rusqlite::Result<Vec<String>> {
    db.prepare(query)?.query_map([text], |row| row.get(0))?.collect()
}
