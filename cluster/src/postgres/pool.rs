//! The connections that a server's shards share, for as long as one lease lasts.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anabranch_types::{Error, Result};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleResult};
use futures::executor::block_on;
use parking_lot::Mutex;

use super::dial::Way;
use super::write_health::WriteHealth;
use super::{Connection, Database};
use crate::lease::Lease;

/// A connection that has been idle for this long is tested before it is used, since a proxy or a
/// pooler may have closed it.
const TEST_AFTER_IDLE: Duration = Duration::from_millis(500);
const TEST_TIMEOUT: Duration = Duration::from_secs(2);
/// After a refusal, the pools make do for this long with the connections that they have.
const MAKE_DO: Duration = Duration::from_secs(30);
/// Between two looks for a free connection, while the pools make do.
const MAKE_DO_PAUSE: Duration = Duration::from_millis(1);

/// What a connection is used for. Each purpose has a pool of its own, so that no crowd of replays
/// or packs keeps a commit waiting.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Journal writes, and the look-ups that a shard's writer makes to decide them.
    Commits,
    /// Every other read.
    Reads,
    /// The writes that may take long: packs, the deletion of dropped rows, and taking a shard.
    Packs,
}

impl Purpose {
    const ALL: [Purpose; 3] = [Purpose::Commits, Purpose::Reads, Purpose::Packs];

    /// With the lease's own connection these make 17, so five servers fit PostgreSQL's default
    /// limit of 100.
    fn connections(self) -> usize {
        match self {
            Purpose::Commits => 7,
            Purpose::Reads => 5,
            Purpose::Packs => 4,
        }
    }
}

pub struct Pools {
    pub lease: Arc<Lease>,
    pub writes: Arc<WriteHealth>,
    /// In the order of [`Purpose::ALL`].
    pools: Vec<Pool<Connector>>,
    /// When the database last refused a pool a further connection.
    refused_at: Mutex<Option<Instant>>,
    /// Lets one [`Pools::check_each`] run at a time, so that they make no pool grow.
    checking: Mutex<()>,
}

impl Pools {
    /// Every connection will be to the same running database as `first`.
    pub fn beside(first: &mut Connection, name: &str, lease: Arc<Lease>) -> Result<Pools> {
        let connector = Connector {
            lease: lease.clone(),
            database: first.database().clone(),
            way: first.way().clone(),
            name: name.into(),
            instance: first.instance()?,
        };
        let pool = |purpose: Purpose| {
            let builder = Pool::builder(connector.clone()).max_size(purpose.connections());
            // The connection that was used last has its statements prepared and its caches warm.
            builder.queue_mode(QueueMode::Lifo).build().map_err(pool_failed)
        };
        let pools = Purpose::ALL.into_iter().map(pool).collect::<Result<_>>()?;
        let (writes, refused_at, checking) = Default::default();
        Ok(Pools { lease, writes, pools, refused_at, checking })
    }

    /// Blocks until a connection is free. That wait needs no time limit of its own, because every
    /// statement has one, and fails at once when the lease ends.
    pub fn lend<T>(
        &self,
        purpose: Purpose,
        work: impl FnOnce(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.borrow(purpose)?;
        let answer = work(&mut connection);
        if answer.is_err() {
            // What broke this connection has probably broken the idle ones too.
            self.close_idle();
            drop(Object::take(connection));
        }
        answer
    }

    /// Counts against the server's health, unless the write failed because the lease has ended.
    pub fn write_failed(&self, error: &Error) {
        if self.lease.check().is_ok() {
            self.writes.failed(error);
        }
    }

    /// Fails unless there can be a connection for each purpose, which is the least a shard needs.
    pub fn check_each(&self) -> Result<()> {
        let _alone = self.checking.lock();
        Purpose::ALL.into_iter().try_for_each(|purpose| self.borrow(purpose).map(drop))
    }

    /// A database that is at its limit of connections slows a pool down, and fails it only if the
    /// pool has none at all.
    fn borrow(&self, purpose: Purpose) -> Result<Object<Connector>> {
        let pool = &self.pools[purpose as usize];
        loop {
            while self.must_wait_for_a_connection_of(pool) {
                self.lease.check()?;
                sleep(MAKE_DO_PAUSE);
            }
            let borrowed = block_on(pool.get());
            self.lease.check()?;
            match borrowed {
                Ok(connection) => return Ok(connection),
                Err(PoolError::Backend(error)) if pool.status().size > 0 => {
                    let earlier = self.refused_at.lock().replace(Instant::now());
                    if earlier.is_none() {
                        tracing::warn!(%error, "the database refuses more connections; going on with fewer");
                    }
                }
                Err(PoolError::Backend(error)) => {
                    // The other pools may hold all the connections that the database allows.
                    self.close_idle();
                    return Err(error);
                }
                Err(other) => return Err(pool_failed(other)),
            }
        }
    }

    fn must_wait_for_a_connection_of(&self, pool: &Pool<Connector>) -> bool {
        if self.refused_at.lock().is_none_or(|at| at.elapsed() >= MAKE_DO) {
            return false;
        }
        let status = pool.status();
        status.size > 0 && status.available == 0
    }

    fn close_idle(&self) {
        for pool in &self.pools {
            pool.retain(|_, _| false);
        }
    }
}

fn pool_failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("there is no connection to the database: {cause}"))
}

#[derive(Clone)]
struct Connector {
    lease: Arc<Lease>,
    database: Arc<Database>,
    way: Way,
    name: String,
    /// A database that has restarted or failed over may not hold what the engines remember.
    instance: String,
}

impl Manager for Connector {
    type Type = Connection;
    type Error = Error;

    /// This blocks, which holds up only the thread that asked for the connection.
    async fn create(&self) -> Result<Connection> {
        self.lease.check()?;
        let mut connection =
            Connection::open_again(&self.database, &self.way, &self.name, self.lease.token())?;
        if connection.instance()? != self.instance {
            self.lease.end();
            let message = format!("the database {} has restarted or failed over", self.database);
            return Err(Error::unavailable(message));
        }
        Ok(connection)
    }

    /// A test of a busy connection would add a round trip to every commit.
    async fn recycle(&self, connection: &mut Connection, used: &Metrics) -> RecycleResult<Error> {
        if used.last_used() >= TEST_AFTER_IDLE {
            connection.ping(TEST_TIMEOUT)?;
        }
        Ok(())
    }
}
