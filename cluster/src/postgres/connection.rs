//! One connection. Its caller's thread drives it, so a commit crosses no other thread, and a busy
//! async runtime cannot hold up a lease.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{Client, Row, Statement};
use tokio_util::sync::CancellationToken;

use super::Database;
use super::causes::causes;
use super::dial::{self, Dialled, Failure, Way};
use super::pooler::shares_sessions;

/// For a database that has stopped answering one connection, and still renews the lease.
pub const CALL_TIMEOUT: Duration = Duration::from_mins(1);
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// The first that sorts incrementally, which scans rely on.
const OLDEST_VERSION: i32 = 13;

/// Whatever the database's defaults, a commit waits for the disk and for synchronous standbys.
/// A role's time-outs are replaced. That for locks is [`CALL_TIMEOUT`], so that a statement whose
/// caller has given up does not wait on and use up a connection.
///
/// Tables here grow faster than their statistics, so plans are held to the index.
///
/// The pages that a large statement evicts are sent to the disk as it goes. Left in the kernel's
/// cache, they would all be written by the next checkpoint's sync, and commits would wait behind it.
const SESSION_SETTINGS: &str = "
    SET statement_timeout = 0; SET lock_timeout = '1min'; SET exit_on_error = off;
    SET synchronous_commit = on;
    SET backend_flush_after = '2MB';
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config(name, '0', false) FROM pg_settings
        WHERE name IN ('transaction_timeout', 'idle_session_timeout');
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_indexscan = on; SET enable_tidscan = on; SET enable_incremental_sort = on;
    SET plan_cache_mode = force_generic_plan; SET jit = off;";

pub struct Connection {
    client: Client,
    way: Way,
    statements: HashMap<&'static str, Statement>,
    driver: Driver,
}

struct Driver {
    /// Taken only when it is dropped.
    runtime: Option<Runtime>,
    database: Arc<Database>,
    abandoned: CancellationToken,
}

impl Connection {
    /// Chooses among the database's hosts. `name` is what the database lists the connection under.
    pub fn open(database: &Arc<Database>, name: &str) -> Result<Connection> {
        let driver = Driver::new(database, CancellationToken::new())?;
        let dialled = driver.dial(dial::choose(database, name))?;
        if driver.dial(shares_sessions(database, &dialled))? {
            let cause = "it is behind a pooler that shares sessions, such as PgBouncer in \
                transaction or statement mode: connect directly, or use pool_mode = session";
            return Err(failed(database, ErrorKind::Unusable, &cause));
        }
        Connection::set_up(driver, dialled, name)
    }

    /// Goes the same way as an earlier connection. Every call fails once it is `abandoned`.
    pub fn open_again(
        database: &Arc<Database>,
        way: &Way,
        name: &str,
        abandoned: CancellationToken,
    ) -> Result<Connection> {
        let driver = Driver::new(database, abandoned)?;
        let dialled = driver.dial(dial::again(database, name, way))?;
        Connection::set_up(driver, dialled, name)
    }

    fn set_up(driver: Driver, dialled: Dialled, name: &str) -> Result<Connection> {
        let Dialled { client, way, .. } = dialled;
        let mut connection = Connection { client, way, statements: HashMap::new(), driver };
        connection.check_settings(OPEN_TIMEOUT)?;
        // A pooler may have added to the name, by which a dead server's sessions are found.
        let settings = format!(
            "{SESSION_SETTINGS} SET search_path = \"{}\"; SET application_name = '{name}'",
            connection.database().schema
        );
        connection.driver.run(OPEN_TIMEOUT, connection.client.batch_execute(&settings))?;
        Ok(connection)
    }

    pub fn way(&self) -> &Way {
        &self.way
    }

    pub fn database(&self) -> &Arc<Database> {
        &self.driver.database
    }

    /// After an error the statement may still be running, so the connection must be dropped.
    pub fn query(
        &mut self,
        timeout: Duration,
        sql: &'static str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>> {
        let Connection { client, statements, driver, .. } = self;
        driver.run(timeout, async {
            if !statements.contains_key(sql) {
                statements.insert(sql, client.prepare(sql).await?);
            }
            client.query(&statements[sql], parameters).await
        })
    }

    /// For a statement that gives one value.
    pub fn value<T: for<'a> FromSql<'a>>(
        &mut self,
        timeout: Duration,
        sql: &'static str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<T> {
        let row = self.query(timeout, sql, parameters)?.pop();
        column(&row.ok_or_else(|| Error::corrupt("the database gave no answer"))?, 0)
    }

    /// Runs several statements as one transaction.
    pub fn script(&mut self, sql: &str) -> Result<()> {
        self.driver.run(CALL_TIMEOUT, self.client.batch_execute(sql))
    }

    /// Fails unless the database still answers on this connection.
    pub fn ping(&mut self, timeout: Duration) -> Result<()> {
        self.driver.run(timeout, self.client.batch_execute(""))
    }

    /// Differs after a restart or a failover.
    pub fn instance(&mut self) -> Result<String> {
        self.value(OPEN_TIMEOUT, "SELECT extract(epoch FROM pg_postmaster_start_time())::text", &[])
    }

    /// Refuses the settings that a session cannot put right for itself.
    pub fn check_settings(&mut self, timeout: Duration) -> Result<()> {
        let sql = "SELECT CASE
            WHEN current_setting('server_version_num')::int / 10000 < $1
                THEN 'it is older than PostgreSQL ' || $1
            WHEN $2 THEN NULL
            WHEN NOT current_setting('fsync')::bool
                THEN 'fsync is off, so a power cut would lose acknowledged writes' || $3
            WHEN NOT current_setting('full_page_writes')::bool
                THEN 'full_page_writes is off, so a power cut could damage acknowledged writes' || $3
            END";
        let is_durable = self.database().is_durable_by_provider;
        let advice = ". If its provider keeps commits safe by other means, add \
            durability=provider to its URL";
        match self.value::<Option<String>>(
            timeout,
            sql,
            &[&OLDEST_VERSION, &is_durable, &advice],
        )? {
            Some(cause) => Err(failed(self.database(), ErrorKind::Unusable, &cause)),
            None => Ok(()),
        }
    }
}

impl Driver {
    fn new(database: &Arc<Database>, abandoned: CancellationToken) -> Result<Driver> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(database, ErrorKind::Unavailable, &error))?;
        Ok(Driver { runtime: Some(runtime), database: database.clone(), abandoned })
    }

    /// For the steps of opening a connection, which have time limits of their own.
    fn dial<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T> {
        self.block_on(work)?.map_err(|failure| self.unavailable(&failure.cause))
    }

    fn run<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        match self.block_on(async { tokio::time::timeout(timeout, work).await })? {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) => Err(failed(&self.database, kind(&error), &causes(&error))),
            Err(_) => Err(self.unavailable("it did not answer in time")),
        }
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let runtime =
            self.runtime.as_ref().ok_or_else(|| self.unavailable("it has been closed"))?;
        let done = runtime.block_on(self.abandoned.run_until_cancelled(work));
        done.ok_or_else(|| self.unavailable("this server has lost its lease"))
    }

    fn unavailable(&self, cause: &str) -> Error {
        failed(&self.database, ErrorKind::Unavailable, &cause)
    }
}

/// A plain drop would wait for a name lookup, and panic on an async thread.
impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| {
        Error::corrupt(format!("a table is not as it was set up: {}", causes(&error)))
    })
}

fn kind(error: &tokio_postgres::Error) -> ErrorKind {
    let damage = [SqlState::DATA_CORRUPTED, SqlState::INDEX_CORRUPTED];
    match error.code() {
        Some(code) if damage.contains(code) => ErrorKind::Corrupt,
        _ => ErrorKind::Unavailable,
    }
}

fn failed(database: &Database, kind: ErrorKind, cause: &dyn std::fmt::Display) -> Error {
    Error::new(kind, format!("cannot use the database {database}: {cause}"))
}
