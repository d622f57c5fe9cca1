//! Who holds what, read from the databases, so that it can be asked while no server runs.

use std::time::Duration;

use anabranch_types::Result;

use crate::layout::Survey;
use crate::postgres::roster::Roster;
use crate::postgres::{CALL_TIMEOUT, Database};

#[derive(Debug)]
pub struct ShardStatus {
    pub shard: usize,
    pub database: String,
    /// Rises whenever the shard is taken or given up.
    pub epoch: i64,
    /// `None` if it is free, or held by a program that has no address.
    pub server: Option<String>,
    /// How long ago its owner renewed its lease. `None` if it is free.
    pub renewed: Option<Duration>,
}

/// Every shard, in order. It blocks.
pub fn status(databases: &[Database]) -> Result<Vec<ShardStatus>> {
    let mut shards = Vec::new();
    for mut connection in Survey::of(databases)?.open()?.connections {
        let roster = Roster::read(&mut connection, CALL_TIMEOUT)?;
        shards.extend(roster.shards.iter().map(|row| ShardStatus {
            shard: row.shard as usize,
            database: connection.database().to_string(),
            epoch: row.epoch,
            server: roster.owner(row).and_then(|owner| owner.address.clone()),
            renewed: roster.owner(row).map(|owner| owner.since_renewal),
        }));
    }
    shards.sort_by_key(|status| status.shard);
    Ok(shards)
}
