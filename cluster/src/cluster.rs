//! Joins a cluster, and leaves it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anabranch_engine::{Config, Engine};
use anabranch_types::{Backend, Error, Limits, Name, Result};
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::conflict::Fingerprints;
use crate::keeper::{Keeper, Standing};
use crate::layout::{Survey, shard_of};
use crate::postgres::Database;
use crate::route::Routing;
use crate::router::Router;

const LEASES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(1);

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

    /// Reaches the [`Cluster::held_here`] of another server of `cluster`.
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

/// One member of a cluster. Clones share it, and dropping the last one gives up its shards.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    /// One for each database.
    standings: Arc<[watch::Receiver<Standing>]>,
    _open: Arc<DropGuard>,
}

pub struct Shared {
    pub id: String,
    pub options: ClusterOptions,
    pub host: Box<dyn Host>,
    /// One for each shard.
    pub routes: Vec<Routing>,
    pub leaving: CancellationToken,
    pub closed: CancellationToken,
}

impl Shared {
    pub fn routing(&self, namespace: &Name) -> &Routing {
        &self.routes[shard_of(namespace, self.routes.len())]
    }
}

impl Cluster {
    /// Sets the databases up if none of them has been. Calls wait until their shard is open.
    pub async fn join(options: ClusterOptions, host: impl Host) -> Result<Cluster> {
        if !LEASES.contains(&options.lease) {
            return Err(Error::invalid("a server's lease must be between a second and an hour"));
        }
        blocking(move || Cluster::start(options, Box::new(host))).await
    }

    fn start(options: ClusterOptions, host: Box<dyn Host>) -> Result<Cluster> {
        let layout = Survey::exclusive(&options.databases)?.open_or_create(options.shards)?;
        let (id, shards, parts) = (layout.cluster.clone(), layout.shards, layout.into_parts());
        let routes = (0..shards).map(|_| Routing::default()).collect();
        let (leaving, closed) = Default::default();
        let shared = Arc::new(Shared { id, options, host, routes, leaving, closed });
        let open = Arc::new(shared.closed.clone().drop_guard());

        let keep = |(database, part)| {
            let (standing, watched) =
                watch::channel(Standing { holds_any: true, ..<_>::default() });
            let mut keeper = Keeper::new(shared.clone(), database, part, standing)?;
            let session = keeper.join()?;
            let thread = thread::Builder::new().name("anabranch-lease".into());
            let started = thread.spawn(move || keeper.run(session));
            started.map_err(|error| Error::unavailable(format!("cannot keep a lease: {error}")))?;
            Ok(watched)
        };
        let standings = parts.into_iter().map(keep).collect::<Result<_>>()?;
        Ok(Cluster { shared, standings, _open: open })
    }

    /// The same on all its servers, and on no other.
    pub fn id(&self) -> &str {
        &self.shared.id
    }

    pub fn limits(&self) -> &Limits {
        &self.shared.options.engine.limits
    }

    /// Every namespace, wherever it is held.
    pub fn backend(&self) -> Arc<dyn Backend> {
        Arc::new(Router { shared: self.shared.clone(), forwards: true })
    }

    /// For the calls that other servers forward. It refuses those that are for another.
    pub fn held_here(&self) -> Arc<dyn Backend> {
        Arc::new(Router { shared: self.shared.clone(), forwards: false })
    }

    pub fn holds(&self, namespace: &Name) -> bool {
        self.shared.routing(namespace).owner().is_some_and(|it| it.here.is_some())
    }

    /// The shards that are held here, by number.
    pub fn engines(&self) -> Vec<(u32, Engine)> {
        let engine = |routing: &Routing| Some(routing.owner()?.here.as_ref()?.engine.clone());
        (0..)
            .zip(&self.shared.routes)
            .filter_map(|(shard, it)| Some((shard, engine(it)?)))
            .collect()
    }

    /// Fails while no database can be used. One of several that is down is down for every server,
    /// and is no reason to send this one's callers elsewhere.
    pub fn health(&self) -> Result<()> {
        let troubles = self.standings.iter().map(|standing| {
            let standing = standing.borrow();
            standing.trouble.clone().or_else(|| standing.unfit.clone())
        });
        troubles.collect::<Option<Vec<_>>>().and_then(|mut all| all.pop()).map_or(Ok(()), Err)
    }

    /// Waits until this server sees every shard open, and spread over exactly this many servers.
    pub async fn settled_on(&self, servers: usize) {
        self.in_every_database(|standing| standing.settled_on == Some(servers)).await;
    }

    /// Gives up every shard, after answering what is in flight. Calls are still forwarded.
    pub async fn hand_over(&self) {
        self.shared.leaving.cancel();
        self.in_every_database(|standing| !standing.holds_any).await;
    }

    /// Hands over, and ends the leases.
    pub async fn leave(&self) {
        self.hand_over().await;
        self.shared.closed.cancel();
        self.in_every_database(|standing| standing.trouble.is_some()).await;
    }

    async fn in_every_database(&self, is_so: impl Fn(&Standing) -> bool) {
        for standing in self.standings.iter() {
            let _ = standing.clone().wait_for(&is_so).await;
        }
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let ended = tokio::task::spawn_blocking(work).await;
    ended.map_err(|error| Error::unavailable(format!("the work did not finish: {error}")))?
}
