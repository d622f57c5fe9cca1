//! Joins a cluster, and leaves it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::{Backend, Error, Limits, Name, Result};
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use crate::keeper::{Keeper, Standing};
use crate::layout::Survey;
use crate::options::{ClusterOptions, Host};
use crate::postgres::blocking;
use crate::route::Routing;
use crate::router::Router;
use crate::seat::Seat;
use crate::shared::Shared;
use crate::status::{ShardStatus, status};

const LEASES: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(1);

/// One member of a cluster. Clones share it, and dropping the last one gives up its shards.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    /// One for each database.
    standings: Arc<[watch::Receiver<Standing>]>,
    _open: Arc<DropGuard>,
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
            let seat = Seat::new(&shared, database, part)?;
            let mut keeper = Keeper::new(shared.clone(), seat, standing);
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

    /// Every shard and its owner, as the databases have them now.
    pub async fn status(&self) -> Result<Vec<ShardStatus>> {
        let shared = self.shared.clone();
        blocking(move || status(&shared.options.databases)).await
    }

    /// The shards that are held here, by number.
    pub fn engines(&self) -> Vec<(u32, Engine)> {
        let engine = |routing: &Routing| Some(routing.owner()?.here.as_ref()?.engine.clone());
        (0..)
            .zip(&self.shared.routes)
            .filter_map(|(shard, it)| Some((shard, engine(it)?)))
            .collect()
    }

    /// Fails while no database takes writes. One of several that is down is down for every server,
    /// and is no reason to send this one's callers elsewhere.
    pub fn health(&self) -> Result<()> {
        let troubles = self.standings.iter().map(|standing| {
            let standing = standing.borrow();
            let Standing { trouble, unfit, writes, .. } = &*standing;
            trouble.clone().or_else(|| unfit.clone()).or_else(|| writes.trouble())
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
