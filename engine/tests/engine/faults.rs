//! A store that fails, is damaged, or goes back in time.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anabranch_engine::store::{Budget, KeyRange, Space, WriteBatch};
use anabranch_engine::{MemoryStore, RocksStore, Store};
use anabranch_types::*;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::rig::*;

#[derive(Clone, Copy)]
struct Fault {
    space: Space,
    /// Whether a write that reports failure has happened all the same.
    lands: bool,
}

#[derive(Default)]
struct FaultyStore {
    inner: MemoryStore,
    fault: Mutex<Option<Fault>>,
    scans: AtomicUsize,
    /// Reads of the keys that begin with this fail.
    unreadable: Mutex<Option<Vec<u8>>>,
}

impl FaultyStore {
    fn fault(&self, space: Space) -> Option<Fault> {
        self.fault.lock().filter(|fault| fault.space == space)
    }

    fn check_readable(&self, key: &[u8]) -> Result<()> {
        let unreadable = self.unreadable.lock().clone().filter(|prefix| key.starts_with(prefix));
        unreadable.map_or(Ok(()), |_| Err(Error::unavailable("a read timed out")))
    }

    fn copy(&self) -> Arc<FaultyStore> {
        Arc::new(FaultyStore { inner: store_of(all_rows(&self.inner)), ..FaultyStore::default() })
    }
}

impl Store for FaultyStore {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        keys.iter().try_for_each(|key| self.check_readable(key))?;
        self.inner.get(space, keys)
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Vec<(Bytes, Bytes)>> {
        self.scans.fetch_add(1, Ordering::Relaxed);
        self.check_readable(&range.start)?;
        self.inner.scan(space, range, budget)
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        let fault = self.fault(space);
        if fault.is_none_or(|fault| fault.lands) {
            self.inner.write(space, batch)?;
        }
        fault.map_or(Ok(()), |_| Err(Error::unavailable("no space left")))
    }

    fn recover(&self, space: Space) -> Result<()> {
        self.fault(space).map_or(Ok(()), |_| Err(Error::unavailable("no space left")))
    }

    fn close(&self) {}
}

fn numbered(sequence: u64) -> Append {
    batch("s", "p", (1, sequence), vec![text(sequence)])
}

async fn stored(rig: &Rig) -> usize {
    rig.view(Follow::new(stream("s"))).await.unwrap().items.len()
}

#[tokio::test]
async fn a_failed_sync_is_not_acknowledged_and_its_resend_is_stored_once() {
    for lands in [false, true] {
        let store = Arc::new(FaultyStore::default());
        let rig = Rig::on(store.clone(), usize::MAX);
        rig.engine.append(NS, numbered(0)).await.unwrap();

        *store.fault.lock() = Some(Fault { space: Space::Journal, lands });
        assert_eq!(
            *rig.engine.append(NS, numbered(1)).await.unwrap_err().kind(),
            ErrorKind::Indeterminate
        );
        assert_eq!(
            *rig.engine.append(NS, numbered(1)).await.unwrap_err().kind(),
            ErrorKind::Unavailable
        );
        assert!(rig.engine.health().unwrap_err().message().contains("no space left"));
        assert_eq!(stored(&rig).await, 1, "reads go on, and show only what was acknowledged");

        *store.fault.lock() = None;
        assert_eq!(rig.engine.append(NS, numbered(1)).await.unwrap().duplicate, lands);
        assert_eq!((stored(&rig).await, rig.engine.health()), (2, Ok(())));
    }
}

#[tokio::test]
async fn a_failing_pack_stops_writes_and_loses_nothing() {
    for lands in [false, true] {
        let store = Arc::new(FaultyStore::default());
        let mut rig = Rig::on(store.clone(), 2_000);
        *store.fault.lock() = Some(Fault { space: Space::Packed, lands });
        let mut acknowledged = 0;
        while rig.engine.append(NS, numbered(acknowledged)).await.is_ok() {
            acknowledged += 1;
            assert!(acknowledged < 100, "memory must not grow while packs fail");
        }
        assert_eq!(
            stored(&Rig::on(store.copy(), 2_000)).await as u64,
            acknowledged,
            "after a crash"
        );

        *store.fault.lock() = None;
        for sequence in acknowledged..100 {
            rig.engine.append(NS, numbered(sequence)).await.unwrap();
        }
        rig.reopen().await;
        assert_eq!(stored(&rig).await, 100);
        assert!(
            rows(&store.inner, Space::Journal).len() < 50,
            "the journal behind a pack is dropped"
        );
    }
}

#[tokio::test]
async fn a_journal_with_a_gap_or_a_flipped_bit_is_refused() {
    for (replacement, cause) in
        [(None, "lacks commit group 2"), (Some(Bytes::from("damaged")), "checksum")]
    {
        let store = Arc::new(FaultyStore::default());
        let mut rig = Rig::on(store.clone(), usize::MAX);
        for sequence in 0..3 {
            rig.engine.append(NS, numbered(sequence)).await.unwrap();
        }
        set_row(
            &store.inner,
            Space::Journal,
            rows(&store.inner, Space::Journal).remove(1).0,
            replacement,
        );
        let error = rig.try_reopen().await.unwrap_err();
        assert!(*error.kind() == ErrorKind::Corrupt && error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_damaged_chunk_is_a_report_for_a_linked_stream_and_an_error_for_the_root() {
    let store = Arc::new(FaultyStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    rig.append(
        "parent",
        vec![link("c", "child"), Entry::Join(Join { name: name("c"), until: None })],
    )
    .await;
    for (to, content) in
        [("child", "whole"), ("child", "fragile"), ("parent", "goes on"), ("other", "")]
    {
        rig.append(to, vec![text(content)]).await;
    }
    rig.reopen().await;
    let is_fragile =
        |(_, value): &(Bytes, Bytes)| value.windows(7).any(|window| window == b"fragile");
    let (key, value) = rows(&store.inner, Space::Packed).into_iter().find(is_fragile).unwrap();
    set_row(&store.inner, Space::Packed, key, Some(value.to_ascii_uppercase().into()));

    let seen = rig.view(Follow::new(stream("parent"))).await.unwrap();
    let label = |(place, event): &(Place, Event)| match event {
        Event::Record(record) => format!("{} {}", place.stream.workflow_id(), record.offset),
        Event::Report(report) => report.reason().unwrap_or(report.word()).into(),
    };
    let labels: Vec<_> = seen.items.iter().map(label).collect();
    assert_eq!(labels, ["parent 0", "OPENED", "child 0", "corrupt", "parent 1", "parent 2"]);
    assert_eq!(
        *rig.view(Follow::new(stream("child"))).await.err().unwrap().kind(),
        ErrorKind::Corrupt
    );
}

#[tokio::test]
async fn a_position_from_beyond_a_backup_is_refused_even_once_the_log_has_grown_past_it() {
    let store = Arc::new(FaultyStore::default());
    let rig = Rig::on(store.clone(), usize::MAX);
    rig.append("s", vec![text("kept")]).await;
    let (kept, backup) =
        (rig.view(Follow::new(stream("s"))).await.unwrap().last.unwrap(), store.copy());
    rig.append("s", vec![text("lost")]).await;
    let lost = rig.view(Follow::new(stream("s"))).await.unwrap().last.unwrap();

    let mut restored = Rig::on(backup, usize::MAX);
    for appended in 0..3 {
        assert!(
            restored
                .view(after("s", &lost))
                .await
                .err()
                .unwrap()
                .message()
                .contains("beyond the backup")
        );
        assert_eq!(restored.view(after("s", &kept)).await.unwrap().items.len(), appended);
        restored.append("s", vec![text("new")]).await;
        restored.reopen().await;
    }
}

#[test]
fn a_data_folder_that_is_in_use_or_lacks_its_journal_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let first = RocksStore::open(folder.path()).unwrap();
    assert!(RocksStore::open(folder.path()).err().unwrap().message().contains("in use"));
    first.close();
    std::fs::remove_dir_all(folder.path().join("journal")).unwrap();
    assert!(RocksStore::open(folder.path()).err().unwrap().message().contains("journal"));
}

#[tokio::test]
async fn a_damaged_job_holds_up_no_other_timer() {
    let store = Arc::new(FaultyStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    let options = JobOptions { delay: Duration::from_secs(1), ..JobOptions::default() };
    let jobs = vec![PlainJob { payload: Data::text("x"), options }; 3];
    let enqueue = Enqueue { queue: name("q"), jobs, idempotency_key: None };
    let ids = rig.engine.enqueue(NS, enqueue).await.unwrap().jobs;
    rig.append("packs the jobs", vec![text("")]).await;
    rig.engine.close().await;
    let row = [&b"j"[..], &ids[1].0.to_be_bytes()].concat();
    set_row(&store.inner, Space::Packed, row.into(), Some("damaged".into()));
    rig.reopen().await;

    rig.clock.advance(Duration::from_secs(1));
    let claimed = rig.engine.claim(NS, claim_now("q", 3)).await.unwrap().jobs;
    assert_eq!(claimed.iter().map(|job| job.lease.job).collect::<Vec<_>>(), [ids[0], ids[2]]);
}

#[tokio::test]
async fn verdicts_stand_when_a_job_that_they_would_bring_is_damaged() {
    let store = Arc::new(FaultyStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    let ids = rig.append("s", vec![job("q"); 4]).await.jobs;
    let mut running = rig.engine.claim(NS, claim_now("q", 2)).await.unwrap().jobs;
    pack(&mut rig).await;
    let row = [&b"j"[..], &ids[3].0.to_be_bytes()].concat();
    set_row(&store.inner, Space::Packed, row.into(), Some("damaged".into()));

    // The damaged job comes second, and then first.
    for brought in [&ids[2..3], &[]] {
        let done = |job: &ClaimedJob| FinishedAttempt {
            lease: job.lease,
            verdict: Verdict::Complete(None),
        };
        let attempts = running.iter().map(done).collect();
        let request = FinishAndClaim { queue: name("q"), attempts, lease: None };
        let reply = rig.engine.finish_and_claim(NS, request).await.unwrap();
        assert_eq!(reply.answers, vec![Ok(()); running.len()]);
        running = reply.jobs;
        assert_eq!(running.iter().map(|job| job.lease.job).collect::<Vec<_>>(), brought);
    }
    let refusal = rig.engine.claim(NS, claim_now("q", 1)).await.unwrap_err();
    assert_eq!(*refusal.kind(), ErrorKind::Corrupt);
}

/// Packs all that has been written, and empties the engine's memory.
async fn pack(rig: &mut Rig) {
    rig.append("the pack comes before this", vec![text("")]).await;
    rig.reopen().await;
}

#[tokio::test]
async fn an_append_that_meets_damage_is_told_so_and_stores_nothing() {
    for tag in [b'h', b'q'] {
        let store = Arc::new(FaultyStore::default());
        let mut rig = Rig::on(store.clone(), 1);
        rig.append("fragile", vec![job("fragile")]).await;
        pack(&mut rig).await;
        let is_fragile =
            |key: &Bytes| key[0] == tag && key.windows(7).any(|window| window == b"fragile");
        let mut keys = rows(&store.inner, Space::Packed).into_iter().map(|(key, _)| key);
        set_row(&store.inner, Space::Packed, keys.find(is_fragile).unwrap(), Some("bad".into()));

        let sound = Append::new(stream("sound"), vec![text("")]);
        let entries = vec![job("q"), link("child", "fragile"), job("fragile")];
        let mut session = rig.engine.append_session(NS).await.unwrap();
        let acks = session.submit(vec![Append::new(stream("s"), entries), sound]).await.unwrap();
        let refusal = match acks.await {
            // A link's target is checked beforehand, so the other batch is not dragged down.
            Ok(acks) if tag == b'h' => acks[1].as_ref().and(acks[0].as_ref()).unwrap_err().clone(),
            acks => acks.unwrap_err(),
        };
        assert_eq!(*refusal.kind(), ErrorKind::Corrupt);
        let exists = async |name| rig.view(Follow::new(stream(name))).await.is_ok();
        assert_eq!((exists("s").await, exists("sound").await), (false, tag == b'h'));
    }
}

async fn enqueue_fragile(rig: &Rig, count: usize) -> Vec<JobId> {
    let options = JobOptions { max_attempts: Some(1), ..JobOptions::default() };
    let jobs = vec![PlainJob { payload: Data::text("x"), options }; count];
    let enqueue = Enqueue { queue: name("q"), jobs, idempotency_key: None };
    rig.engine.enqueue(NS, enqueue).await.unwrap().jobs
}

#[tokio::test]
async fn a_payload_that_cannot_be_read_for_the_moment_costs_its_job_no_attempt() {
    let store = Arc::new(FaultyStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    let id = enqueue_fragile(&rig, 1).await[0];
    pack(&mut rig).await;
    *store.unreadable.lock() = Some([&b"s"[..], &id.0.to_be_bytes()].concat());
    assert_eq!(rig.engine.claim(NS, claim_now("q", 1)).await.unwrap().jobs, []);

    *store.unreadable.lock() = None;
    rig.clock.advance(Duration::from_hours(1));
    let claimed = rig.engine.claim(NS, claim_now("q", 1)).await.unwrap().jobs;
    assert_eq!(claimed[0].lease.job, id);
}

#[tokio::test]
async fn a_discard_of_dead_jobs_that_fails_midway_says_that_it_has_written() {
    let store = Arc::new(FaultyStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    let ids = enqueue_fragile(&rig, 600).await;
    rig.engine.claim(NS, claim_now("q", 600)).await.unwrap();
    rig.clock.advance(Duration::from_hours(1));
    rig.append("the leases end before this", vec![text("")]).await;
    pack(&mut rig).await;
    *store.unreadable.lock() = Some([&b"j"[..], &ids[599].0.to_be_bytes()].concat());
    let all = DeadJobs { queue: name("q"), job: None };
    let failure = rig.engine.discard_dead(NS, all).await.unwrap_err();
    assert_eq!(*failure.kind(), ErrorKind::Indeterminate, "{failure}");
}

#[tokio::test]
async fn many_resends_and_refusals_in_one_message_read_the_store_a_few_times() {
    let store = Arc::new(FaultyStore::default());
    let mut rig = Rig::on(store.clone(), 1);
    let submit = async |rig: &Rig, appends| {
        let mut session = rig.engine.append_session(NS).await.unwrap();
        session.submit(appends).await.unwrap().await.unwrap()
    };
    let batches: Vec<_> = (0..2_000).map(numbered).collect();
    let outcome = Outcome::Completed(Some(Data::binary(vec![7; 1 << 20])));
    submit(&rig, batches.clone()).await;
    rig.append("s", vec![Entry::Close(outcome.clone())]).await;
    rig.append("packs the stream", vec![text("")]).await;
    rig.reopen().await;

    store.scans.store(0, Ordering::Relaxed);
    let acks = submit(&rig, batches).await.into_iter().map(|ack| ack.unwrap().first);
    assert!(acks.eq(0..2_000));
    let refusals = submit(&rig, vec![Append::new(stream("s"), vec![text("")]); 2_000]).await;
    let whole = ErrorKind::Closed { outcome };
    let is_whole = |refusal: &&Result<Ack>| *refusal.as_ref().unwrap_err().kind() == whole;
    assert_eq!(refusals.iter().filter(is_whole).count(), 65);
    assert!(store.scans.load(Ordering::Relaxed) < 50);
}
