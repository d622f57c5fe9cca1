//! One shard's rows, for one tenure.
//!
//! It never recovers. A write that failed may yet land, and a database that failed over may have
//! lost what the engine remembers. So the tenure ends, and the next one, which fences that write
//! by raising the epoch, starts from whatever the database holds.

use std::sync::Arc;

use anabranch_engine::Store;
use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_types::{Error, Result};
use bytes::Bytes;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::cache::Cache;
use super::reclaim::Reclaimer;
use super::{CALL_TIMEOUT, Pools, Purpose, column};
use crate::lease::Tenure;

/// Calls one of the functions that `space.sql` makes for each space.
macro_rules! call {
    ($space:expr, $function:literal) => {
        match $space {
            Space::Journal => concat!("SELECT * FROM journal_", $function),
            Space::Packed => concat!("SELECT * FROM packed_", $function),
        }
    };
}

#[derive(Clone)]
pub struct PostgresStore {
    pools: Arc<Pools>,
    tenure: Arc<Tenure>,
    cache: Arc<Cache>,
    reclaimer: Arc<Reclaimer>,
    /// Which pool its reads use.
    reads_for: Purpose,
}

impl PostgresStore {
    pub fn new(pools: Arc<Pools>, tenure: Arc<Tenure>) -> PostgresStore {
        let reclaimer = Arc::new(Reclaimer::new(pools.clone(), tenure.clone()));
        PostgresStore { pools, tenure, cache: Arc::default(), reclaimer, reads_for: Purpose::Reads }
    }

    /// Deletes the rows of the ranges that packs drop, until the tenure ends. Until this has come
    /// to them, those rows can still be read.
    pub fn reclaim(&self) -> impl Future<Output = ()> + use<> {
        self.reclaimer.clone().run()
    }

    fn read(&self, sql: &'static str, parameters: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let rows = self.pools.lend(self.reads_for, |it| it.query(CALL_TIMEOUT, sql, parameters));
        // Afterwards: rows that a later owner has changed would look like damage to this engine.
        self.tenure.check().and(rows)
    }

    fn scan_with(&self, sql: &'static str, range: &KeyRange, budget: Budget) -> Result<Rows> {
        let [rows, bytes] =
            [budget.rows.max(1), budget.bytes].map(|most| i64::try_from(most).unwrap_or(i64::MAX));
        let (start, end) = (&range.start[..], &range.end[..]);
        let found = self.read(sql, &[&self.tenure.shard, &start, &end, &rows, &bytes])?;
        let bytes = |row, index| column::<Vec<u8>>(row, index).map(Bytes::from);
        found.iter().map(|row| Ok((bytes(row, 0)?, bytes(row, 1)?))).collect()
    }

    fn commit(&self, space: Space, batch: &WriteBatch) -> Result<()> {
        self.tenure.check()?;
        let (starts, ends): (Vec<_>, Vec<_>) =
            batch.delete_ranges.iter().map(|range| (&range.start[..], &range.end[..])).unzip();
        let (mut deleted, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in &batch.rows {
            let Some(value) = value else {
                deleted.push(&key[..]);
                continue;
            };
            keys.push(&key[..]);
            values.push(&value[..]);
        }
        let Tenure { shard, epoch, .. } = &*self.tenure;
        let sql = call!(space, "write($1, $2, $3, $4, $5, $6, $7)");
        let purpose = match space {
            Space::Journal => Purpose::Commits,
            Space::Packed => Purpose::Packs,
        };
        let is_holder = self.pools.lend(purpose, |connection| {
            let parameters: [&(dyn ToSql + Sync); _] =
                [shard, epoch, &starts, &ends, &deleted, &keys, &values];
            connection.value(CALL_TIMEOUT, sql, &parameters)
        });
        if is_holder.inspect_err(|error| self.pools.write_failed(error))? {
            Ok(())
        } else {
            Err(Error::unavailable("the shard has another owner"))
        }
    }
}

impl Store for PostgresStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        let fetch = || {
            let keys: Vec<_> = keys.iter().map(|key| &key[..]).collect();
            let rows = self.read(call!(space, "get($1, $2)"), &[&self.tenure.shard, &keys])?;
            rows.iter().map(|row| Ok(column::<Option<Vec<u8>>>(row, 0)?.map(Bytes::from))).collect()
        };
        if space == Space::Packed { self.cache.get(keys, fetch) } else { fetch() }
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.scan_with(call!(space, "scan($1, $2, $3, $4, $5)"), range, budget)
    }

    fn scan_backwards(&self, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.scan_with(call!(Space::Packed, "scan_backwards($1, $2, $3, $4, $5)"), range, budget)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        let written = self.commit(space, &batch).inspect_err(|_| self.tenure.end());
        if space == Space::Packed {
            self.cache.clear();
            if !batch.delete_ranges.is_empty() {
                self.reclaimer.wake();
            }
        }
        written
    }

    fn recover(&self, _: Space) -> Result<()> {
        self.tenure.check()
    }

    fn close(&self) {
        self.tenure.end();
    }

    fn for_commits(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(PostgresStore { reads_for: Purpose::Commits, ..self.clone() }))
    }
}
