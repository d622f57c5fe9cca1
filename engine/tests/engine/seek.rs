//! Reads that start at the last records, or at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{MemoryStore, Store};
use anabranch_types::*;
use bytes::Bytes;

use crate::rig::*;

/// Counts the rows that scans give.
#[derive(Default)]
struct CountingStore {
    store: MemoryStore,
    scanned: AtomicUsize,
}

impl Store for CountingStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.store.get(space, keys)
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        let rows = self.store.scan(space, range, budget)?;
        self.scanned.fetch_add(rows.len(), Relaxed);
        Ok(rows)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        self.store.write(space, batch)
    }

    fn recover(&self, space: Space) -> Result<()> {
        self.store.recover(space)
    }

    fn close(&self) {}
}

#[tokio::test]
async fn the_last_records_of_a_long_stream_are_found_without_reading_the_rest() {
    let store = Arc::new(CountingStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    for _ in 0..100 {
        rig.append("run", vec![text("x".repeat(100)); 1_000]).await;
    }
    rig.reopen().await;
    rig.pass(Duration::ZERO).await;
    store.scanned.store(0, Relaxed);
    let page = rig.engine.read(NS, Read { last: Some(10), ..Read::new(stream("run")) }).await;
    assert_eq!(page.unwrap().decode().unwrap().records[0].offset, 99_990);
    // The stream has hundreds of chunks.
    assert!(store.scanned.load(Relaxed) <= 4, "{:?}", store.scanned);
}

#[tokio::test]
async fn a_read_that_waits_from_the_end_or_from_a_later_time_gets_the_first_record_past_it() {
    let rig = Rig::in_memory(usize::MAX);
    rig.append("run", vec![text("old")]).await;
    let waiting = Read { wait: Duration::from_mins(1), ..Read::new(stream("run")) };
    let written = rig.engine.read(NS, waiting.clone()).await.unwrap().info.updated;
    let since = Some(written.after(Duration::from_hours(1)));
    let first_offset =
        async |read| rig.engine.read(NS, read).await.unwrap().decode().unwrap().records[0].offset;
    let write = async {
        while rig.engine.waiting_calls().used() < 2 {
            tokio::task::yield_now().await;
        }
        rig.append("run", vec![text("early")]).await;
        rig.clock.advance(Duration::from_hours(2));
        rig.append("run", vec![text("late")]).await;
    };
    let from_end = first_offset(Read { last: Some(0), ..waiting.clone() });
    let from_time = first_offset(Read { since, ..waiting });
    assert_eq!(tokio::join!(from_end, from_time, write), (1, 2, ()));
}
