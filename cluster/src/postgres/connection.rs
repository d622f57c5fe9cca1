//! One connection. Its caller's thread drives it, so a commit crosses no other thread, and a busy
//! async runtime cannot hold up a lease.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql};
use tokio_postgres::{AsyncMessage, Client, Row, Statement};
use tokio_util::sync::CancellationToken;

use super::Database;
use super::causes::causes;

/// For a database that has stopped answering one connection, and still renews the lease.
pub const CALL_TIMEOUT: Duration = Duration::from_mins(1);
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// The first that sorts incrementally, which scans rely on.
const OLDEST_VERSION: i32 = 13;

/// Whatever the database's defaults, a commit waits for the disk and for synchronous standbys.
/// Tables here grow faster than their statistics, so plans are held to the index.
///
/// The pages that a large statement evicts are sent to the disk as it goes. Left in the kernel's
/// cache, they would all be written by the next checkpoint's sync, and commits would wait behind it.
const SESSION_SETTINGS: &str = "
    SET synchronous_commit = on;
    SET backend_flush_after = '2MB';
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN
        ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'idle_session_timeout');
    SET idle_in_transaction_session_timeout = '10s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_incremental_sort = on; SET plan_cache_mode = force_generic_plan; SET jit = off;";

pub struct Connection {
    client: Client,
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
    /// `name` is what the database lists it under. Every call fails once it is `abandoned`.
    pub fn open(
        database: &Arc<Database>,
        name: &str,
        abandoned: CancellationToken,
    ) -> Result<Connection> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| failed(database, ErrorKind::Unavailable, &error))?;
        let driver = Driver { runtime: Some(runtime), database: database.clone(), abandoned };
        let client = driver.run(OPEN_TIMEOUT, async {
            let mut config = database.config.clone();
            let (client, mut socket) =
                config.application_name(name).connect(database.tls.clone()).await?;
            tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await
                    && !is_unreplicated_commit(&message)
                {}
            });
            Ok(client)
        })?;
        let mut connection = Connection { client, statements: HashMap::new(), driver };
        connection.check_settings(OPEN_TIMEOUT)?;
        let settings = format!("{SESSION_SETTINGS} SET search_path = \"{}\"", database.schema);
        connection.driver.run(OPEN_TIMEOUT, connection.client.batch_execute(&settings))?;
        Ok(connection)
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
        let Connection { client, statements, driver } = self;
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

    /// Differs after a restart or a failover.
    pub fn instance(&mut self) -> Result<String> {
        self.value(OPEN_TIMEOUT, "SELECT extract(epoch FROM pg_postmaster_start_time())::text", &[])
    }

    /// Refuses the settings that a session cannot put right for itself.
    pub fn check_settings(&mut self, timeout: Duration) -> Result<()> {
        let sql = "SELECT CASE
            WHEN current_setting('server_version_num')::int / 10000 < $1
                THEN 'it is older than PostgreSQL ' || $1
            WHEN NOT current_setting('fsync')::bool
                THEN 'fsync is off, so a power cut would lose acknowledged writes'
            WHEN NOT current_setting('full_page_writes')::bool
                THEN 'full_page_writes is off, so a power cut could damage acknowledged writes'
            END";
        match self.value::<Option<String>>(timeout, sql, &[&OLDEST_VERSION])? {
            Some(cause) => Err(failed(self.database(), ErrorKind::Unusable, &cause)),
            None => Ok(()),
        }
    }
}

/// When its wait for a standby is cancelled, PostgreSQL warns and then reports success. Hanging up
/// at the warning turns that into the unknown outcome that it is.
fn is_unreplicated_commit(message: &AsyncMessage) -> bool {
    matches!(message, AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN"))
}

impl Driver {
    fn run<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        let unavailable = |cause: &str| failed(&self.database, ErrorKind::Unavailable, &cause);
        let runtime = self.runtime.as_ref().ok_or_else(|| unavailable("it has been closed"))?;
        let work = async { tokio::time::timeout(timeout, work).await };
        match runtime.block_on(self.abandoned.run_until_cancelled(work)) {
            Some(Ok(Ok(answer))) => Ok(answer),
            Some(Ok(Err(error))) => Err(failed(&self.database, kind(&error), &causes(&error))),
            Some(Err(_)) => Err(unavailable("it did not answer in time")),
            None => Err(unavailable("this server has lost its lease")),
        }
    }
}

/// A plain drop would wait for a name lookup, and panic on an async thread.
impl Drop for Driver {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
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
