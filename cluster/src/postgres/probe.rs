//! Tries a write every second. So health fails before a caller has to find out, and comes back
//! although a load balancer sends no more calls.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Result};
use tokio::time::{sleep, timeout};

use super::{Pools, Purpose, blocking};

const INTERVAL: Duration = Duration::from_secs(1);
/// A write that takes longer counts as failing until it is done.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs until the lease ends.
pub async fn probe_writes(pools: Arc<Pools>) {
    let probing = async {
        loop {
            sleep(INTERVAL).await;
            match probe_in_time(&pools).await {
                Ok(()) => pools.writes.probe_succeeded(),
                Err(error) => pools.write_failed(&error),
            }
        }
    };
    pools.lease.token().run_until_cancelled(probing).await;
}

async fn probe_in_time(pools: &Arc<Pools>) -> Result<()> {
    let probed = pools.clone();
    let mut probing = pin!(blocking(move || probe(&probed)));
    if let Ok(outcome) = timeout(PATIENCE, &mut probing).await {
        return outcome;
    }
    pools.write_failed(&Error::unavailable(format!("a write has waited for {PATIENCE:?}")));
    probing.await
}

fn probe(pools: &Pools) -> Result<()> {
    let write = |purpose, space| {
        let sql = include_str!("probe.sql").replace("SPACE", space);
        pools.lend(purpose, |connection| connection.script(&sql))
    };
    write(Purpose::Commits, "journal")?;
    // Commits go on while a pack waits, so packs are tried only once some write has failed.
    if pools.writes.trouble().is_some() {
        write(Purpose::Packs, "packed")?;
    }
    Ok(())
}
