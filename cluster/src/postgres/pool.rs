//! The connections that a server's shards share, for as long as one lease lasts.

use std::sync::Arc;

use anabranch_types::{Error, Result};
use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleResult};
use futures::executor::block_on;

use super::{Connection, Database};
use crate::lease::Lease;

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
    /// In the order of [`Purpose::ALL`].
    pools: Vec<Pool<Connector>>,
}

impl Pools {
    /// Every connection will be to the same running database as `first`.
    pub fn beside(first: &mut Connection, name: &str, lease: Arc<Lease>) -> Result<Pools> {
        let connector = Connector {
            lease: lease.clone(),
            database: first.database().clone(),
            name: name.into(),
            instance: first.instance()?,
        };
        let pool = |purpose: Purpose| {
            let builder = Pool::builder(connector.clone()).max_size(purpose.connections());
            // The connection that was used last has its statements prepared and its caches warm.
            builder.queue_mode(QueueMode::Lifo).build().map_err(pool_failed)
        };
        Ok(Pools { lease, pools: Purpose::ALL.into_iter().map(pool).collect::<Result<_>>()? })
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
            for pool in &self.pools {
                pool.retain(|_, _| false);
            }
            drop(Object::take(connection));
        }
        answer
    }

    /// Fails unless there can be a connection for each purpose, which is the least a shard needs.
    pub fn check_each(&self) -> Result<()> {
        Purpose::ALL.into_iter().try_for_each(|purpose| self.borrow(purpose).map(drop))
    }

    fn borrow(&self, purpose: Purpose) -> Result<Object<Connector>> {
        let connection = block_on(self.pools[purpose as usize].get()).map_err(|it| match it {
            PoolError::Backend(error) => error,
            other => pool_failed(other),
        })?;
        self.lease.check()?;
        Ok(connection)
    }
}

fn pool_failed(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("there is no connection to the database: {cause}"))
}

#[derive(Clone)]
struct Connector {
    lease: Arc<Lease>,
    database: Arc<Database>,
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
        let mut connection = Connection::open(&self.database, &self.name, self.lease.token())?;
        if connection.instance()? != self.instance {
            self.lease.end();
            let message = format!("the database {} has restarted or failed over", self.database);
            return Err(Error::unavailable(message));
        }
        Ok(connection)
    }

    /// A test of the connection would add a round trip to every commit.
    async fn recycle(&self, _: &mut Connection, _: &Metrics) -> RecycleResult<Error> {
        Ok(())
    }
}
