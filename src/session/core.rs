//! An open session: a history that is kept level with its log in the store.

use super::History;
use super::log::{Action, Operation};
use super::store::{self, Reader, Store, Summary, Writer};
use crate::error::Result;
use std::mem;

pub struct Session {
    store: Store,
    summary: Summary,
    history: History,
    /// Whether another process is known to have removed it.
    is_removed: bool,
}

impl Session {
    pub fn open(store: &Store, name: &str) -> Result<Self> {
        Self::of(store, store.get(name)?)
    }

    pub fn of(store: &Store, summary: Summary) -> Result<Self> {
        let mut session = Self { store: store.clone(), summary, history: History::new(), is_removed: false };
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

    pub fn is_removed(&self) -> bool {
        self.is_removed
    }

    pub fn check_present(&self) -> Result<()> {
        if self.is_removed { Err(store::removed()) } else { Ok(()) }
    }

    /// Reads what has been added to the log, and says whether there was anything, or it has just been removed.
    pub fn catch_up(&mut self) -> Result<bool> {
        let Self { store, summary, history, is_removed } = self;
        store.read(summary.id, |reader| {
            let Some(present) = reader.summary()? else { return Ok(!mem::replace(is_removed, true)) };
            *summary = present;
            catch_up(history, reader)
        })
    }

    /// Makes one operation and stores it. If either fails, nothing has changed.
    pub(super) fn commit(&mut self, make: impl FnOnce(&History, &Writer) -> Result<Operation>) -> Result<()> {
        self.commit_all(|history, writer| Ok(vec![make(history, writer)?]))
    }

    /// The same for several operations, in one transaction.
    pub(super) fn commit_all(&mut self, make: impl FnOnce(&History, &Writer) -> Result<Vec<Operation>>) -> Result<()> {
        let Self { store, summary, history, .. } = self;
        // Their texts are read back before the commit, so that no failure can come between that and the caller.
        let added = store.write(summary.id, |writer| {
            catch_up(history, writer)?;
            let operations = make(history, writer)?;
            for (operation, number) in operations.iter().zip(history.next_number()..) {
                writer.append(number, operation)?;
                for change in history.changes_by(operation) {
                    writer.change_summary(change, matches!(operation.action, Action::Undo | Action::Redo))?;
                }
            }
            Ok((writer.texts_after(history.last_text)?, operations, writer.summary()?.ok_or_else(store::removed)?))
        });
        let (texts, operations, present) = added?;
        *summary = present;
        history.extend(texts, operations).map_err(|fault| store.damaged(fault))
    }
}

fn catch_up(history: &mut History, reader: &Reader) -> Result<bool> {
    let operations = reader.operations_after(history.operations())?;
    if operations.is_empty() {
        return Ok(false);
    }
    let texts = reader.texts_after(history.last_text)?;
    history.extend(texts, operations).map_err(|fault| reader.damaged(fault))?;
    Ok(true)
}
