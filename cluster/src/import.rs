//! Makes a new cluster out of a lone store.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::Store;
use anabranch_engine::maintenance::{Findings, split, verify};
use anabranch_types::{Error, Result};

use crate::layout::{Layout, Survey, shard_of};
use crate::lease::{Lease, Moment, Tenure};
use crate::postgres::{Connection, Database, Pools, PostgresStore, schema};

/// No server can join meanwhile, so there is nobody to lose a lease to.
const ENDLESS: Duration = Duration::from_hours(24 * 365);

/// Copies each namespace of `source` to its shard, and verifies the copy. Until then no server will
/// start on it, and the import can be run again. It blocks, and `source` is only read.
pub fn import(
    source: Arc<dyn Store>,
    databases: &[Database],
    shards: Option<u16>,
    progress: &dyn Fn(u64),
) -> Result<Findings> {
    let Layout { shards, mut connections, .. } =
        Survey::exclusive(databases)?.create_for_import(shards)?;
    let expected = verify(source.clone(), progress)?;
    if let Some(problem) = expected.problems.first() {
        return Err(Error::corrupt(format!("the store must be repaired first: {problem}")));
    }
    let stores = stores(&mut connections, shards)?;
    split(source, &stores, &|namespace| shard_of(namespace, shards), progress)?;

    let mut found = Findings::default();
    for store in stores {
        let Findings { streams, records, jobs, push_queues, problems } = verify(store, progress)?;
        found.streams += streams;
        found.records += records;
        found.jobs += jobs;
        found.push_queues += push_queues;
        found.problems.extend(problems);
    }
    if found != expected {
        return Err(Error::corrupt(format!("the copy has {found:?}, and the store {expected:?}")));
    }
    connections.iter_mut().try_for_each(schema::finish)?;
    Ok(found)
}

fn stores(connections: &mut [Connection], shards: usize) -> Result<Vec<Arc<dyn Store>>> {
    let lease = Lease::new(ENDLESS, Moment::now());
    let pools = (connections.iter_mut())
        .map(|first| Pools::beside(first, "anabranch import", lease.clone()).map(Arc::new))
        .collect::<Result<Vec<_>>>()?;
    let store = |shard: usize| -> Arc<dyn Store> {
        let tenure = Tenure::new(&lease, shard as i32, 0);
        Arc::new(PostgresStore::new(pools[shard % pools.len()].clone(), tenure))
    };
    Ok((0..shards).map(store).collect())
}
