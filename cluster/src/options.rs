//! What a member of a cluster is given: its settings, and the program that it runs in.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{Config, Engine};
use anabranch_types::{Backend, Error, Result};
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::postgres::Database;
use crate::postgres::roster::Fingerprints;

#[derive(Clone)]
pub struct ClusterOptions {
    /// All of them, in any order.
    pub databases: Vec<Database>,
    /// How many a new cluster gets. One that exists must have this many.
    pub shards: Option<u16>,
    /// How long the others wait for this server before they take its shards.
    pub lease: Duration,
    /// For each shard.
    pub engine: Config,
}

impl Default for ClusterOptions {
    fn default() -> ClusterOptions {
        ClusterOptions {
            databases: Vec::new(),
            shards: None,
            lease: Duration::from_secs(5),
            // Less than a lone engine's: a server has many, and a takeover replays them all.
            engine: Config { pack_bytes: 8 << 20, ..Config::default() },
        }
    }
}

/// What a server adds to its shards. The defaults are for a program that serves only itself.
pub trait Host: Send + Sync + 'static {
    /// Where the others reach it. With none, it has the databases to itself.
    fn address(&self) -> Option<String> {
        None
    }

    /// Of what all the servers of `cluster` must share.
    fn fingerprints(&self, _cluster: &str) -> Result<Fingerprints> {
        Ok(Fingerprints::default())
    }

    /// Reaches the [`held_here`](crate::Cluster::held_here) of another server of `cluster`.
    fn peer(&self, address: &str, _cluster: &str) -> Result<Arc<dyn Backend>> {
        Err(Error::unavailable(format!("the namespace is held by the server at {address}")))
    }

    /// What answers the calls to a shard that is held here.
    fn backend(&self, engine: Engine) -> Arc<dyn Backend> {
        Arc::new(engine)
    }

    /// Runs while a shard is held. A hand-over cancels `stop` and waits; a lost lease drops it.
    fn work(&self, _engine: Engine, _stop: CancellationToken) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }
}
