//! One shard on this server: take it, open its engine, serve it, and close it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::Result;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::fitness::Fitness;
use crate::lease::Tenure;
use crate::postgres::{Pools, PostgresStore, Purpose, blocking, roster};
use crate::route::{GRACE, HeldShard, Owner, Route, Routing};
use crate::shared::Shared;

/// Before a shard that would not open is tried again.
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

pub struct Holder {
    pub shared: Arc<Shared>,
    pub pools: Arc<Pools>,
    pub fitness: Arc<Fitness>,
    pub server_id: String,
    pub shard: i32,
    /// The epoch at which the shard was seen to be free.
    pub epoch: i64,
    /// Is cancelled when the shard is wanted elsewhere, or the lease ends.
    pub give_up: CancellationToken,
}

impl Holder {
    /// When this ends, nothing here serves the shard any more.
    pub async fn run(self) {
        match self.open().await {
            Ok(Some((engine, tenure))) => {
                self.fitness.opened();
                self.serve(engine, tenure).await;
            }
            Ok(None) => {}
            Err(error) => {
                tracing::error!(shard = self.shard, %error, "cannot open a shard");
                self.pools.write_failed(&error);
                if self.fitness.failed(self.shard, &error) {
                    tracing::error!("leaving a database's shards to the other servers for now");
                    tokio::spawn(self.fitness.clone().recover(self.pools.clone()));
                }
                self.routing().set(Route::Broken(error));
                self.give_up.run_until_cancelled(sleep(FAILURE_PAUSE)).await;
            }
        }
    }

    fn routing(&self) -> &Routing {
        &self.shared.routes[self.shard as usize]
    }

    /// Gives `None` if another server was first.
    async fn take(&self) -> Result<Option<Arc<Tenure>>> {
        let Holder { shard, epoch, .. } = *self;
        let (pools, id) = (self.pools.clone(), self.server_id.clone());
        let take = move || {
            // Where connections are scarce, each purpose must get one before any gets a second.
            pools.check_each()?;
            pools.lend(Purpose::Packs, |it| roster::take(it, shard, epoch, &id))
        };
        Ok(blocking(take).await?.map(|epoch| Tenure::new(&self.pools.lease, shard, epoch)))
    }

    /// Gives `None` if another server was first, or the shard is given up before it is open.
    async fn open(&self) -> Result<Option<(Engine, Arc<Tenure>)>> {
        let Some(tenure) = self.take().await? else { return Ok(None) };
        let store = PostgresStore::new(self.pools.clone(), tenure.clone());
        let (reclaim, config) = (store.reclaim(), self.shared.options.engine.clone());
        let span = tracing::info_span!("opening", shard = self.shard);
        let open = move || span.in_scope(|| Engine::open(Arc::new(store), config));
        let mut opening = pin!(blocking(open));
        let Some(opened) = self.give_up.run_until_cancelled(&mut opening).await else {
            // A migration can take minutes. This ends it at its next step, and the next owner goes
            // on from there.
            tenure.end();
            if let Ok(engine) = opening.await {
                engine.close().await;
            }
            return Ok(None);
        };
        let engine = opened?;
        // This starts only now, because a migration would write back rows that it had just deleted.
        tokio::spawn(reclaim);
        Ok(Some((engine, tenure)))
    }

    async fn serve(&self, engine: Engine, tenure: Arc<Tenure>) {
        let (host, calls) = (&self.shared.host, TaskTracker::new());
        let held =
            HeldShard { engine: engine.clone(), tenure: tenure.clone(), calls: calls.clone() };
        self.routing().set(Owner::route(host.backend(engine.clone()), tenure.epoch, Some(held)));
        tracing::info!(shard = self.shard, epoch = tenure.epoch, "holding a shard");

        let work = host.work(engine.clone(), self.give_up.child_token());
        tokio::select! {
            _ = async { tokio::join!(work, self.give_up.cancelled()) } => {}
            () = tenure.ended() => {}
        }
        self.routing().set(self.pools.lease.check().map_or_else(Route::Broken, |_| Route::Moving));
        // Above all, a claim that has been committed must reach its worker.
        calls.close();
        let _ = timeout(GRACE, calls.wait()).await;
        engine.close().await;
        tracing::info!(shard = self.shard, epoch = tenure.epoch, "no longer holding a shard");
    }
}
