//! The connection to the file: opening, checking and migrating it, and its transactions.

use super::failure::{Failure, damaged, explain, name_of};
use crate::error::{Result, Setting};
use crate::platform;
use rusqlite::{Connection, Row, TransactionBehavior};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// Entry `n` takes a store from version `n` to the next. Entries are only ever added.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"RTKE");
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Store {
    connection: Arc<Mutex<Connection>>,
    pub(super) path: Arc<Option<PathBuf>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite gives the journal the permissions of this file. Closing a file drops the process's locks on it.
        if !path.exists() {
            platform::open_private(path).map_err(|cause| {
                error!(Store, "can't create {} ({cause})", path.display()).with_hint(phrase![
                    "set ",
                    Setting::Home,
                    ", or use ",
                    Setting::Unsaved
                ])
            })?;
        }
        Self::prepare(Connection::open(path), Some(path.into()))
    }

    pub fn in_memory() -> Result<Self> {
        Self::prepare(Connection::open_in_memory(), None)
    }

    pub fn is_saved(&self) -> bool {
        self.path.is_some()
    }

    fn prepare(connection: rusqlite::Result<Connection>, path: Option<PathBuf>) -> Result<Self> {
        let configured = connection.and_then(|connection| {
            connection.busy_timeout(PATIENCE)?;
            connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA temp_store = MEMORY")?;
            Ok(connection)
        });
        let connection = configured.map_err(|cause| explain(path.as_deref(), &cause))?;
        let store = Self { connection: Arc::new(Mutex::new(connection)), path: Arc::new(path) };
        let version = store.transaction(TransactionBehavior::Deferred, |db| {
            let version = store.version(db)?;
            let report: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if report == "ok" { Ok(version) } else { Err(damaged(store.path.as_deref(), &report).into()) }
        })?;
        if version < MIGRATIONS.len() {
            store.transaction(TransactionBehavior::Immediate, |db| {
                MIGRATIONS[store.version(db)?..].iter().try_for_each(|migration| db.execute_batch(migration))?;
                Ok(db.execute_batch(&format!(
                    "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}",
                    MIGRATIONS.len()
                ))?)
            })?;
        }
        Ok(store)
    }

    fn version(&self, db: &Connection) -> Result<usize, Failure> {
        let number = |query: &str| db.query_row(query, [], |row| row.get::<_, i64>(0));
        let (version, application) = (number("PRAGMA user_version")?, number("PRAGMA application_id")?);
        let place = name_of(self.path.as_deref());
        ensure!(
            version <= MIGRATIONS.len() as i64,
            error!(Store, "{place} is from a newer release (version {version})")
                .with_hint("upgrade retake. It was left as it is")
        );
        let sound = if version == 0 {
            number("SELECT count(*) FROM sqlite_schema")? == 0
        } else {
            version > 0 && application == i64::from(APPLICATION_ID)
        };
        if sound {
            Ok(version as usize)
        } else {
            Err(damaged(self.path.as_deref(), "it isn't a store of chats").into())
        }
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let run = || {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        run().map_err(|failure| match failure {
            Failure::Sqlite(cause) => explain(self.path.as_deref(), &cause),
            Failure::Ours(cause) => cause,
        })
    }

    pub(super) fn query<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    /// A newer release may have migrated the file since it was opened.
    pub(super) fn change<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T> {
        self.transaction(TransactionBehavior::Immediate, |db| self.version(db).and_then(|_| work(db)))
    }

    /// Rewrites the file, so that no stale copy of a deleted row survives in a page's unused space.
    pub(in crate::session) fn compact(&self) {
        // Without room for this, the rows themselves have still been overwritten.
        let _ = self.connection.lock().unwrap_or_else(PoisonError::into_inner).execute_batch("VACUUM");
    }
}

pub fn all<T>(db: &Connection, query: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(query)?.query_map([], read)?.collect()
}
