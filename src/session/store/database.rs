//! The connection to the file: opening, checking and migrating it, and its transactions.

use super::failure::{Failure, damaged, explain, name_of};
use crate::error::{Result, Setting};
use crate::platform;
use rusqlite::{Connection, OpenFlags, Params, Row, TransactionBehavior};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Entry `n` takes a store from version `n` to the next. Entries are only ever added.
const MIGRATIONS: [&str; 6] = [
    include_str!("version-1.sql"),
    include_str!("version-2.sql"),
    include_str!("version-3.sql"),
    include_str!("version-4.sql"),
    include_str!("version-5.sql"),
    include_str!("version-6.sql"),
];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"RTKE");
/// How long to wait for another process to end its transaction.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Store {
    connection: Arc<Mutex<Connection>>,
    /// There is none for a store in memory.
    path: Arc<Option<PathBuf>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite gives the journal the permissions of this file. Closing a file drops the process's locks on it.
        if !path.exists() {
            platform::open_private(path).map_err(|cause| {
                let hint = phrase!["set ", Setting::Home, ", or use ", Setting::Unsaved];
                error!(Store, "can't create {} ({cause})", path.display()).with_hint(hint)
            })?;
        }
        Self::prepare(Connection::open(path), Some(path.into()))
    }

    pub fn in_memory() -> Result<Self> {
        Self::prepare(Connection::open_in_memory(), None)
    }

    /// The same store for another thread, with a connection of its own where there is a file.
    pub fn beside(&self) -> Result<Self> {
        let Some(path) = self.path() else { return Ok(self.clone()) };
        let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE);
        let connection = connection.and_then(configure).map_err(|cause| explain(Some(path), &cause))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), path: self.path.clone() })
    }

    pub fn is_saved(&self) -> bool {
        self.path.is_some()
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn prepare(connection: rusqlite::Result<Connection>, path: Option<PathBuf>) -> Result<Self> {
        let connection = connection.and_then(configure).map_err(|cause| explain(path.as_deref(), &cause))?;
        let store = Self { connection: Arc::new(Mutex::new(connection)), path: Arc::new(path) };
        let version = store.query(|db| {
            let version = store.checked_version(db)?;
            store.check_pages(db)?;
            Ok(version)
        })?;
        if version < MIGRATIONS.len() {
            store.transaction(TransactionBehavior::Immediate, |db| store.migrate(db))?;
        }
        Ok(store)
    }

    /// The version of the schema, which is 0 for an empty file. A newer or a foreign file is refused.
    fn checked_version(&self, db: &Connection) -> Result<usize, Failure> {
        let number = |query: &str| db.query_row(query, [], |row| row.get::<_, i64>(0));
        let version = number("PRAGMA user_version")?;
        let application = number("PRAGMA application_id")?;
        ensure!(
            version <= MIGRATIONS.len() as i64,
            error!(Store, "{} is from a newer release (version {version})", name_of(self.path()))
                .with_hint("upgrade retake. It was left as it is")
        );
        let is_ours = if version == 0 {
            number("SELECT count(*) FROM sqlite_schema")? == 0
        } else {
            version > 0 && application == i64::from(APPLICATION_ID)
        };
        ensure!(is_ours, damaged(self.path(), "it isn't a store of chats"));
        Ok(version as usize)
    }

    fn check_pages(&self, db: &Connection) -> Result<(), Failure> {
        let report: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        ensure!(report == "ok", damaged(self.path(), &report));
        Ok(())
    }

    fn migrate(&self, db: &Connection) -> Result<(), Failure> {
        // Another process may have migrated the file before we had the lock.
        let version = self.checked_version(db)?;
        for migration in &MIGRATIONS[version..] {
            db.execute_batch(migration)?;
        }
        let latest = MIGRATIONS.len();
        db.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {latest}"))?;
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T> {
        let mut connection = self.lock();
        let run = || {
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        };
        run().map_err(|failure| match failure {
            Failure::Sqlite(cause) => explain(self.path(), &cause),
            Failure::Ours(cause) => cause,
        })
    }

    pub(super) fn query<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    pub(super) fn change<T>(&self, work: impl FnOnce(&Connection) -> Result<T, Failure>) -> Result<T> {
        self.transaction(TransactionBehavior::Immediate, |db| {
            // A newer release may have migrated the file since it was opened.
            self.checked_version(db)?;
            work(db)
        })
    }

    /// Every row of one query, in a transaction of its own.
    pub(super) fn list<T>(&self, query: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        self.query(|db| Ok(all(db, query, read)?))
    }

    /// Runs one statement in a transaction of its own, and returns how many rows it changed.
    pub(super) fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        self.change(|db| Ok(db.execute(statement, values)?))
    }

    /// Rewrites the file, so that no stale copy of a deleted row survives in a page's unused space.
    pub(super) fn compact(&self) -> Result<()> {
        self.lock().execute_batch("VACUUM").map_err(|cause| {
            error!(Store, "pieces of the removed text may be left in {} ({cause})", name_of(self.path()))
        })
    }
}

/// Only macOS heeds `fullfsync`. A plain sync there leaves a commit in the drive's own cache.
fn configure(connection: Connection) -> rusqlite::Result<Connection> {
    connection.busy_timeout(PATIENCE)?;
    connection.execute_batch(
        "PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;
         PRAGMA synchronous = EXTRA;
         PRAGMA fullfsync = ON;
         PRAGMA temp_store = MEMORY",
    )?;
    Ok(connection)
}

/// Every row of a query.
pub fn all<T>(db: &Connection, query: &str, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> rusqlite::Result<Vec<T>> {
    db.prepare_cached(query)?.query_map([], read)?.collect()
}
