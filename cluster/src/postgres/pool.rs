//! The connections that a server's shards share, for as long as one lease lasts.

use std::sync::Arc;

use anabranch_types::{Error, Result};
use futures::executor::block_on;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Connection, Database};
use crate::lease::Lease;

/// Of each kind. With the lease's own, five servers fit PostgreSQL's default limit of 100.
const CONNECTIONS: usize = 8;

pub struct Pools {
    pub lease: Arc<Lease>,
    database: Arc<Database>,
    name: String,
    /// A database that has restarted or failed over may not hold what the engines remember.
    instance: String,
    /// Apart, so that no crowd of readers keeps a commit waiting.
    readers: Pool,
    writers: Pool,
}

struct Pool {
    turns: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl Pools {
    /// Every connection will be to the same running database as `first`.
    pub fn beside(first: &mut Connection, name: &str, lease: Arc<Lease>) -> Result<Pools> {
        let pool = || Pool { turns: Semaphore::new(CONNECTIONS), idle: Mutex::default() };
        Ok(Pools {
            lease,
            database: first.database().clone(),
            name: name.into(),
            instance: first.instance()?,
            readers: pool(),
            writers: pool(),
        })
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.lend(&self.readers, work)
    }

    pub fn write<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.lend(&self.writers, work)
    }

    fn lend<T>(&self, pool: &Pool, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let _turn = block_on(pool.turns.acquire());
        self.lease.check()?;
        let idle = pool.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let answer = work(&mut connection);
        match answer {
            Ok(_) => pool.idle.lock().push(connection),
            // What broke one connection has probably broken the others.
            Err(_) => [&self.readers, &self.writers].iter().for_each(|it| it.idle.lock().clear()),
        }
        answer
    }

    fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::open(&self.database, &self.name, self.lease.token())?;
        if connection.instance()? != self.instance {
            self.lease.end();
            let message = format!("the database {} has restarted or failed over", self.database);
            return Err(Error::unavailable(message));
        }
        Ok(connection)
    }
}
