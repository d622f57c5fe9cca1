//! Migrates a store in place, in writes that are each atomic, so that it can be stopped anywhere.
//!
//! The first write packs the journal, sets the format to 2, and adds the row `migration`. From then
//! on the first release refuses the store. Each later write rewrites some rows, and moves that row
//! past them. Then the indexes of the feed and of runs are built, and the last write deletes that row.

use std::time::{Duration, Instant};

use anabranch_types::{Error, ErrorKind, Result, Timestamp};
use bytes::Bytes;

use super::journal;
use super::rewrite::Rewriter;
use super::runs::index_runs;
use crate::schema::{FORMAT_VERSION, Migration, codec, keys, successor};
use crate::state::{is_in_any, rebuild_feed_index};
use crate::store::{Budget, Space, Store, WriteBatch, every_key};

/// Rewritten rows are no larger than the old ones, but those go only in a later compaction. The
/// margin is for the indexes that format 2 adds, and for the first writes afterwards.
const SPACE_MARGIN_BYTES: u64 = 64 << 20;
/// A row in memory takes about this much beyond its key and value.
const ROW_OVERHEAD_BYTES: usize = 128;
const MAX_STEP_BYTES: usize = 32 << 20;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Brings a store of format 1, or one whose migration was stopped, to format 2. One write holds
/// about `step_bytes`.
pub fn migrate(store: &dyn Store, now: Timestamp, step_bytes: usize) -> Result<()> {
    let mut migration = match keys::migration().read(store)? {
        Some(migration) => migration,
        None => begin(store)?,
    };
    let watermark = keys::checkpoint().read(store)?.unwrap_or_default().watermark;
    let (mut rewriter, mut progress) = (Rewriter::new(now, watermark), Report::begin(store));
    let bytes = step_bytes.min(MAX_STEP_BYTES);
    let budget = Budget { rows: bytes.div_ceil(ROW_OVERHEAD_BYTES).max(1), bytes };
    loop {
        let rest = successor(&migration.after)..every_key().end;
        let old = store.scan(Space::Packed, &rest, budget).map_err(advise_repair)?;
        for (key, stored) in old.iter().filter(|(key, _)| !is_in_any(&migration.dropped, key)) {
            match codec::unseal(key, stored) {
                Ok(encoded) => rewriter.rewrite(key, encoded)?,
                // It fails its checksum in either format, so it is never read as anything else.
                Err(error) => tracing::error!(%error, "a damaged row is left for a repair"),
            }
        }
        let mut rows = std::mem::take(&mut rewriter.rows);
        let Some((last, _)) = old.last() else {
            rebuild_feed_index(store).map_err(advise_repair)?;
            index_runs(store).map_err(advise_repair)?;
            store.note_rewritten();
            write(store, Vec::new(), vec![(keys::migration().into_bytes(), None)])?;
            tracing::warn!("the store now has format 2");
            return Ok(());
        };
        migration.after = last.clone();
        migration.dropped.retain(|range| range.end > *last);
        rows.push(keys::migration().row(&migration)?);
        write(store, Vec::new(), rows)?;
        progress.add(&old);
    }
}

/// Nothing is written unless the journal is whole and there is space.
fn begin(store: &dyn Store) -> Result<Migration> {
    let (WriteBatch { delete_ranges, mut rows }, is_whole) = journal::unpacked(store)?;
    is_whole?;
    let journal_bytes: usize = rows.iter().flat_map(|(_, value)| value).map(Bytes::len).sum();
    let needed = store.packed_bytes().unwrap_or(0) + 2 * journal_bytes as u64 + SPACE_MARGIN_BYTES;
    if let Some(free) = store.free_bytes().filter(|free| *free < needed) {
        let [needed, free] = [needed, free].map(|bytes| bytes >> 20);
        let message = format!(
            "the store has format 1, and its migration needs {needed} MiB of free space where there \
             are {free} MiB; nothing was changed, so the release that wrote it still opens it"
        );
        return Err(Error::new(ErrorKind::Unusable, message));
    }
    let migration = Migration { after: Bytes::new(), dropped: delete_ranges.clone() };
    rows.extend([keys::format().row(&FORMAT_VERSION)?, keys::migration().row(&migration)?]);
    write(store, delete_ranges, rows).map(|()| migration)
}

fn write(
    store: &dyn Store,
    delete_ranges: Vec<std::ops::Range<Bytes>>,
    mut rows: Vec<(Bytes, Option<Bytes>)>,
) -> Result<()> {
    // Of the rows with one key, the last counts.
    rows.reverse();
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    rows.dedup_by(|a, b| a.0 == b.0);
    store.write(Space::Packed, WriteBatch { delete_ranges, rows })
}

fn advise_repair(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Corrupt => Error::corrupt(format!("{error}; a repair finishes the migration")),
        _ => error,
    }
}

/// Logs how far the migration has come. It logs warnings, since every command shows those, and
/// whoever opens an old store should learn why that takes long.
struct Report {
    total_bytes: Option<u64>,
    done_bytes: u64,
    last: Instant,
}

impl Report {
    fn begin(store: &dyn Store) -> Report {
        tracing::warn!("migrating the store from format 1 to format 2; it is safe to interrupt");
        Report { total_bytes: store.packed_bytes(), done_bytes: 0, last: Instant::now() }
    }

    fn add(&mut self, rows: &[(Bytes, Bytes)]) {
        self.done_bytes +=
            rows.iter().map(|(key, value)| (key.len() + value.len()) as u64).sum::<u64>();
        if self.last.elapsed() >= REPORT_INTERVAL {
            let total = self.total_bytes.map(|bytes| bytes.max(self.done_bytes) >> 20);
            tracing::warn!(done_mib = self.done_bytes >> 20, of_about_mib = total, "migrating");
            self.last = Instant::now();
        }
    }
}
