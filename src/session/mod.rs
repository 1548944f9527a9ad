//! Saved chats. Nothing here knows tokens, caches or models.
//!
//! A session is an append-only log of operations, and its history is whatever replaying that log gives. A change is
//! made inside one transaction, against the log as it is then, so two processes on one session lose nothing.

mod edits;
mod history;
mod log;
mod store;
mod traces;
mod transcript;

pub use edits::Answer;
pub use history::History;
pub use log::Action;
pub use store::{IfTaken, PrefixRecord, Setup, Store, Summary};
pub use transcript::{Transcript, Turn, Version};

use crate::error::Result;
use log::Operation;
use store::{Reader, Writer};

pub struct Session {
    store: Store,
    summary: Summary,
    history: History,
}

impl Session {
    pub fn open(store: &Store, name: &str) -> Result<Self> {
        let summary = store.get(name)?;
        let mut session = Self { store: store.clone(), summary, history: History::new() };
        session.catch_up()?;
        Ok(session)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn into_history(self) -> History {
        self.history
    }

    /// Reads what has been added to the log, and says whether there was anything.
    pub fn catch_up(&mut self) -> Result<bool> {
        let Self { store, summary, history } = self;
        store.read(summary.id, |reader| catch_up(history, reader))
    }

    /// Makes one operation and stores it. If either fails, nothing has changed.
    fn commit(&mut self, make: impl FnOnce(&History, &Writer) -> Result<Operation>) -> Result<()> {
        let Self { store, summary, history } = self;
        store.write(summary.id, |writer| {
            catch_up(history, writer)?;
            let operation = make(history, writer)?;
            writer.append(history.operations() + 1, &operation)
        })?;
        self.catch_up().map(drop)
    }
}

fn catch_up(history: &mut History, reader: &Reader) -> Result<bool> {
    let operations = reader.operations_after(history.operations())?;
    if operations.is_empty() {
        return Ok(false);
    }
    history.extend(reader.texts_after(history.last_text())?, operations).map_err(|what| reader.damaged(what))?;
    Ok(true)
}
