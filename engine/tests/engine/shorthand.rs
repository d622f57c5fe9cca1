//! Short ways to write requests and to reach a store's rows. The fuzz targets use this file too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::store::{Budget, Rows, Space, WriteBatch, every_key};
use anabranch_engine::{Config, Engine, ManualClock, MemoryStore, Store};
use anabranch_types::*;
use bytes::Bytes;

pub const NS: &Name = &Name::DEFAULT_NAMESPACE;
const SPACES: [Space; 2] = [Space::Journal, Space::Packed];
const CHECKSUM_BYTES: usize = 4;

pub fn config(clock: &Arc<ManualClock>, pack_bytes: usize) -> Config {
    Config { clock: clock.clone(), pack_bytes, ..Config::default() }
}

pub fn stream(name: &str) -> StreamRef {
    name.parse().unwrap()
}

pub fn name(name: &str) -> Name {
    name.parse().unwrap()
}

pub fn text(text: impl ToString) -> Entry {
    Entry::Data(Data::text(text.to_string()))
}

pub fn link(called: &str, to: &str) -> Entry {
    Entry::Open(StreamLink::new(name(called), stream(to)))
}

pub fn job(queue: &str) -> Entry {
    let (payload, options) = (Data::text("work"), JobOptions::default());
    Entry::Job(Box::new(NewJob { queue: name(queue), payload, link: None, options }))
}

/// An append of the producer `id`, at this attempt and sequence.
pub fn batch(to: &str, id: &str, (attempt, sequence): (u32, u64), entries: Vec<Entry>) -> Append {
    let producer = BatchIdentity { id: name(id), attempt, sequence, digest: None };
    Append { producer: Some(producer), ..Append::new(stream(to), entries) }
}

/// A batch of a lease holder, from the step `key`, or from outside steps if that is empty.
pub fn by_worker(lease: Lease, key: &str, sequence: u64, entries: Vec<Entry>) -> Append {
    let (to, id) = (StreamRef::of_job(lease.job), format!("{}/{key}", Name::WORKER));
    batch(to.as_str(), id.trim_end_matches('/'), (lease.attempt, sequence), entries)
}

pub fn journal_record(event: JournalEvent, data: Data) -> Entry {
    Entry::Data(data.with_header(JOB_EVENT_HEADER, event.word()))
}

/// The record that begins a wait.
pub fn waiting(wait: &Wait) -> Entry {
    journal_record(JournalEvent::Waiting, Data::raw_json(serde_json::to_string(wait).unwrap()))
}

pub fn claim_now(queue: &str, max_jobs: u32) -> Claim {
    Claim { queue: name(queue), max_jobs, wait: Duration::ZERO, lease: None, id: None }
}

pub fn schedule(queue: &str, called: &str, timing: Timing, missed: MissedTicks) -> SetSchedule {
    let spec = ScheduleSpec { timing, missed, ..ScheduleSpec::default() };
    SetSchedule { queue: name(queue), name: name(called), spec }
}

/// The ticks of a schedule's jobs, in the order in which they were enqueued.
pub async fn ticks_of(engine: &Engine, queue: &str, schedule: &str) -> Vec<Timestamp> {
    let (mut ticks, mut page) = (BTreeMap::new(), PageRequest::default());
    loop {
        let list = ListJobs { of: JobsOf::Queue(name(queue)), states: Vec::new(), page };
        let Page { items, next } = engine.list_jobs(NS, list).await.unwrap();
        let own = items.iter().filter(|job| job.payload.header(SCHEDULE_HEADER) == Some(schedule));
        ticks.extend(own.map(|job| (job.id, job.payload.tick().unwrap())));
        if next.is_none() {
            return ticks.into_values().collect();
        }
        page = PageRequest { after: next, limit: None };
    }
}

pub fn page_of(stream: &StreamRef, from: Option<Offset>) -> Read {
    Read { from, ..Read::new(stream.clone()) }
}

pub fn rows(store: &MemoryStore, space: Space) -> Rows {
    store.scan(space, &every_key(), Budget::rows(usize::MAX)).unwrap()
}

/// The journal's rows, and then the packed ones.
pub fn all_rows(store: &MemoryStore) -> [Rows; 2] {
    SPACES.map(|space| rows(store, space))
}

/// The reverse of [`all_rows`].
pub fn store_of(spaces: [Rows; 2]) -> MemoryStore {
    let store = MemoryStore::default();
    for (space, rows) in SPACES.into_iter().zip(spaces) {
        let rows = rows.into_iter().map(|(key, value)| (key, Some(value))).collect();
        store.write(space, WriteBatch { rows, ..WriteBatch::default() }).unwrap();
    }
    store
}

pub fn set_row(store: &MemoryStore, space: Space, key: Bytes, value: Option<Bytes>) {
    store.write(space, WriteBatch { rows: vec![(key, value)], ..WriteBatch::default() }).unwrap();
}

/// A stored value after a change, with a checksum that passes.
pub fn forged(key: &[u8], stored: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut value = stored[..stored.len() - CHECKSUM_BYTES].to_vec();
    change(&mut value);
    value.extend(crc32fast::hash(&[key, &value].concat()).to_le_bytes());
    value.into()
}
