//! Deletes, in small steps, the rows of the ranges that a shard's packs have dropped. A pack only
//! lists those ranges in the table `dropped`, so any later owner goes on from there.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::Result;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::{CALL_TIMEOUT, Pools, Purpose, blocking};
use crate::lease::Tenure;

/// A step ends at either bound, which keeps it to some milliseconds.
const STEP_ROWS: i64 = 1_000;
const STEP_BYTES: i64 = 8 << 20;
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

pub struct Reclaimer {
    pools: Arc<Pools>,
    tenure: Arc<Tenure>,
    more_dropped: Notify,
}

impl Reclaimer {
    pub fn new(pools: Arc<Pools>, tenure: Arc<Tenure>) -> Reclaimer {
        Reclaimer { pools, tenure, more_dropped: Notify::new() }
    }

    pub fn wake(&self) {
        self.more_dropped.notify_one();
    }

    /// Runs until the tenure ends.
    pub async fn run(self: Arc<Self>) {
        tokio::select! {
            biased;
            () = self.tenure.ended() => {}
            () = self.take_steps() => {}
        }
    }

    async fn take_steps(self: &Arc<Self>) {
        // Starting after the finished ranges saves a scan over their dead index entries.
        let mut first_range = 0;
        loop {
            let reclaimer = self.clone();
            match blocking(move || reclaimer.step(first_range)).await {
                Ok(Some(next_range)) => first_range = next_range,
                Ok(None) => self.more_dropped.notified().await,
                Err(error) => {
                    tracing::warn!(shard = self.tenure.shard, %error, "cannot delete dropped rows");
                    sleep(FAILURE_PAUSE).await;
                }
            }
        }
    }

    /// Gives the range that the next step starts with, or `None` if there was nothing to do.
    fn step(&self, first_range: i64) -> Result<Option<i64>> {
        let Tenure { shard, epoch, .. } = &*self.tenure;
        self.pools.lend(Purpose::Packs, |connection| {
            let sql = "SELECT packed_reclaim($1, $2, $3, $4, $5)";
            connection.value(
                CALL_TIMEOUT,
                sql,
                &[shard, epoch, &first_range, &STEP_ROWS, &STEP_BYTES],
            )
        })
    }
}
