//! One shard on this server: take it, open its engine, serve it, and close it.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::Result;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::fitness::Fitness;
use crate::lease::Tenure;
use crate::postgres::{Pools, PostgresStore, blocking, roster};
use crate::route::{GRACE, Held, Owner, Route, Routing};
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
        let holder = Arc::new(self);
        let opening = holder.clone();
        match blocking(move || opening.open()).await {
            Ok(Some((engine, tenure))) => {
                holder.fitness.opened();
                holder.serve(engine, tenure).await;
            }
            Ok(None) => {}
            Err(error) => {
                tracing::error!(shard = holder.shard, %error, "cannot open a shard");
                if holder.fitness.failed(holder.shard, &error) {
                    tracing::error!("leaving a database's shards to the other servers for now");
                    tokio::spawn(holder.fitness.clone().recover(holder.pools.clone()));
                }
                holder.routing().set(Route::Broken(error));
                holder.give_up.run_until_cancelled(sleep(FAILURE_PAUSE)).await;
            }
        }
    }

    fn routing(&self) -> &Routing {
        &self.shared.routes[self.shard as usize]
    }

    /// `None` if another server was first.
    fn open(&self) -> Result<Option<(Engine, Arc<Tenure>)>> {
        let Holder { pools, shard, epoch, server_id, .. } = self;
        let taken =
            pools.write(|connection| roster::take(connection, *shard, *epoch, server_id))?;
        let Some(epoch) = taken else { return Ok(None) };
        let tenure = Tenure::new(&pools.lease, *shard, epoch);
        let store = PostgresStore::new(pools.clone(), tenure.clone());
        Ok(Some((Engine::open(Arc::new(store), self.shared.options.engine.clone())?, tenure)))
    }

    async fn serve(&self, engine: Engine, tenure: Arc<Tenure>) {
        let (host, calls) = (&self.shared.host, TaskTracker::new());
        let held = Held { engine: engine.clone(), tenure: tenure.clone(), calls: calls.clone() };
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
