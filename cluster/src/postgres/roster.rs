//! The rows that say which servers there are, and which shards they hold. Each change names what
//! it expects to find, so one that arrives late does no harm.

use std::time::Duration;

use anabranch_types::Result;
use tokio_postgres::Row;

use super::schema::VERSION;
use super::{CALL_TIMEOUT, Connection, column};

pub struct Roster {
    /// Longest-serving first.
    pub servers: Vec<ServerRow>,
    pub shards: Vec<ShardRow>,
}

#[derive(Clone, Default)]
pub struct ServerRow {
    /// Also the name of its connections.
    pub id: String,
    pub address: Option<String>,
    pub fingerprints: Fingerprints,
    pub lease: Duration,
    pub beat: i64,
    pub leaving: bool,
    pub since_renewal: Duration,
}

/// Tells whether two servers have the same secrets, and not what they are. Empty for none.
#[derive(Clone, Default)]
pub struct Fingerprints {
    pub secret: Vec<u8>,
    pub push_key: Vec<u8>,
}

pub struct ShardRow {
    pub shard: i32,
    pub epoch: i64,
    pub owner: Option<String>,
}

impl Roster {
    /// Shards first. An owner that is missing from a later list of servers has lost its lease,
    /// while one that is missing from an earlier list may only be new.
    pub fn read(connection: &mut Connection, timeout: Duration) -> Result<Roster> {
        let sql = "SELECT shard, epoch, owner FROM shards ORDER BY shard";
        let shards = connection.query(timeout, sql, &[])?;
        let sql = "SELECT id, address, lease_ms, beat, leaving,
            (extract(epoch FROM now() - renewed) * 1000)::bigint, secret_fingerprint,
            push_key_fingerprint FROM servers ORDER BY seniority";
        let servers = connection.query(timeout, sql, &[])?;
        Ok(Roster {
            servers: servers.iter().map(server_row).collect::<Result<_>>()?,
            shards: shards.iter().map(shard_row).collect::<Result<_>>()?,
        })
    }

    pub fn owner(&self, shard: &ShardRow) -> Option<&ServerRow> {
        self.servers.iter().find(|server| shard.owner.as_ref() == Some(&server.id))
    }
}

fn server_row(row: &Row) -> Result<ServerRow> {
    let time = |index| column(row, index).map(|ms: i64| Duration::from_millis(ms.max(0) as u64));
    Ok(ServerRow {
        id: column(row, 0)?,
        address: column(row, 1)?,
        fingerprints: Fingerprints { secret: column(row, 6)?, push_key: column(row, 7)? },
        lease: time(2)?,
        beat: column(row, 3)?,
        leaving: column(row, 4)?,
        since_renewal: time(5)?,
    })
}

fn shard_row(row: &Row) -> Result<ShardRow> {
    Ok(ShardRow { shard: column(row, 0)?, epoch: column(row, 1)?, owner: column(row, 2)? })
}

pub fn join(connection: &mut Connection, me: &ServerRow) -> Result<()> {
    // What it had running may hold locks, or wait for ever for a standby.
    disconnect(connection, me.lease, &me.id)?;
    let sql = "INSERT INTO servers
        (id, address, lease_ms, beat, secret_fingerprint, push_key_fingerprint, version)
        VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (id)
        DO UPDATE SET beat = greatest(servers.beat, $4), leaving = false, renewed = now()";
    let ServerRow { id, address, beat, fingerprints: Fingerprints { secret, push_key }, .. } = me;
    let lease_ms = me.lease.as_millis() as i64;
    connection
        .query(me.lease, sql, &[id, address, &lease_ms, beat, secret, push_key, &VERSION])
        .map(drop)
}

/// False if the server has been evicted.
pub fn renew(connection: &mut Connection, timeout: Duration, me: &ServerRow) -> Result<bool> {
    let sql = "UPDATE servers SET beat = $2, leaving = $3, renewed = now()
        WHERE id = $1 AND beat < $2 RETURNING id";
    Ok(!connection.query(timeout, sql, &[&me.id, &me.beat, &me.leaving])?.is_empty())
}

/// Ends a lease unless it has been renewed since `server` was read, and with it any transaction
/// that would keep the next owner waiting.
pub fn evict(connection: &mut Connection, timeout: Duration, server: &ServerRow) -> Result<()> {
    let sql = "DELETE FROM servers WHERE id = $1 AND beat = $2 RETURNING id";
    if connection.query(timeout, sql, &[&server.id, &server.beat])?.is_empty() {
        return Ok(());
    }
    disconnect(connection, timeout, &server.id)
}

fn disconnect(connection: &mut Connection, timeout: Duration, id: &str) -> Result<()> {
    let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE application_name = $1 AND usename = session_user AND pid <> pg_backend_pid()";
    connection.query(timeout, sql, &[&id]).map(drop)
}

/// Gives the new epoch, or `None` if the shard has moved on from `epoch`. This waits for the
/// writes that are in progress, and for synchronous standbys. So all that can be read afterwards
/// is final, and survives a failover.
pub fn take(connection: &mut Connection, shard: i32, epoch: i64, id: &str) -> Result<Option<i64>> {
    let sql = "UPDATE shards SET owner = $3, epoch = epoch + 1
        WHERE shard = $1 AND epoch = $2 RETURNING epoch";
    let taken = connection.query(CALL_TIMEOUT, sql, &[&shard, &epoch, &id])?;
    taken.first().map(|row| column(row, 0)).transpose()
}

pub fn release(connection: &mut Connection, timeout: Duration, shard: &ShardRow) -> Result<()> {
    let sql = "UPDATE shards SET owner = NULL, epoch = epoch + 1 WHERE shard = $1 AND epoch = $2";
    connection.query(timeout, sql, &[&shard.shard, &shard.epoch]).map(drop)
}
