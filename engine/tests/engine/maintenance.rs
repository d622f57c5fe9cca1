//! Backup, restore, verify and repair.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anabranch_engine::maintenance::{self, Findings};
use anabranch_engine::store::{Budget, Space};
use anabranch_engine::{MemoryStore, RocksStore, SealedTarget, Store};
use anabranch_types::*;
use bytes::Bytes;

use crate::rig::*;

const CHILDREN: usize = 40;

/// It names its child, and is otherwise noise, so that it is stored as it is and a test can find it.
fn payload(child: &str) -> Data {
    let mut noise = vec![0; 800];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    Data::binary([child.repeat(2).as_bytes(), &noise].concat())
}

/// A parent with linked children and keyed jobs, some of it packed and some only in the journal.
async fn fill(rig: &Rig) {
    for child in (0..CHILDREN).map(|number| format!("child-{number}")) {
        let options = JobOptions { key: Some(name("key")), ..JobOptions::default() };
        let keyed = NewJob { queue: name("q"), payload: Data::text(&child), link: None, options };
        rig.append("parent", vec![link("child", &child), Entry::Job(Box::new(keyed))]).await;
        rig.append(
            &child,
            vec![Entry::Data(payload(&child)), Entry::Close(Outcome::Completed(None))],
        )
        .await;
    }
}

fn restore(pages: &[Bytes]) -> Result<Arc<MemoryStore>> {
    let store = Arc::new(MemoryStore::default());
    maintenance::restore(store.clone(), pages.iter().map(Ok)).map(|_| store)
}

fn verify(store: Arc<dyn Store>) -> Findings {
    maintenance::verify(store, &|_| {}).unwrap()
}

/// Repairs a store, checks that the result is sound and can be worked, and says what was dropped.
async fn repair(damaged: Arc<dyn Store>) -> (Rig, Vec<String>) {
    assert_ne!(verify(damaged.clone()).problems, [""; 0]);
    let repaired = Arc::new(MemoryStore::default());
    let problems = maintenance::repair(damaged, repaired.clone(), &|_| {}).unwrap().problems;
    assert_eq!(verify(repaired.clone()).problems, [""; 0], "after {problems:?}");

    let rig = Rig::on(repaired, 20_000);
    rig.engine.cleaned().await.unwrap();
    while let Some(job) = rig.engine.claim(NS, claim_now("q", 9)).await.unwrap().jobs.pop() {
        let attempts = vec![FinishedAttempt { lease: job.lease, verdict: Verdict::Complete(None) }];
        rig.engine
            .finish(NS, Finish { queue: name("q"), attempts })
            .await
            .unwrap()
            .answers
            .remove(0)
            .unwrap();
    }
    let queues = rig.engine.list_queues(NS, ListQueues::default()).await.unwrap().items;
    assert!(
        queues.iter().all(|queue| queue.counts.unfinished() == 0),
        "{queues:?} after {problems:?}"
    );
    (rig, problems)
}

#[tokio::test]
async fn a_backup_taken_under_writes_restores_the_same_views_and_positions() {
    let rig = Rig::on_rocksdb(50_000);
    fill(&rig).await;
    rig.engine
        .delete(NS, Delete { stream: stream("child-3"), stream_id: None, force: false })
        .await
        .unwrap();
    let before = rig.view(Follow::new(stream("parent"))).await.unwrap();

    let mut pages = Vec::new();
    let write_meanwhile = |page| {
        pages.push(page);
        let append = Append::new(stream("later"), vec![text("x".repeat(60_000))]);
        futures::executor::block_on(rig.engine.append(NS, append)).map(drop)
    };
    rig.engine.backup(write_meanwhile).unwrap();

    let store = restore(&pages).unwrap();
    let findings = verify(store.clone());
    assert_eq!((findings.problems.len(), findings.jobs), (0, CHILDREN as u64));
    let restored = Rig::on(store, 50_000);
    assert_eq!(restored.view(Follow::new(stream("parent"))).await.unwrap().items, before.items);
    assert_eq!(
        restored.view(after("parent", &before.positions[9])).await.unwrap().items,
        before.items[10..]
    );

    let cause = |pages: &[Bytes]| restore(pages).err().unwrap().to_string();
    assert!(cause(&pages[..pages.len() - 1]).contains("incomplete"));
    assert!(cause(&pages[1..]).contains("page 1 fails"));
}

#[tokio::test]
async fn whichever_row_is_damaged_a_repair_leaves_a_sound_store() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 20_000);
    fill(&rig).await;
    rig.engine.close().await;
    let mut tried = std::collections::BTreeMap::<u8, u32>::new();
    for (victim, _) in rows(&store, Space::Packed).into_iter().filter(|(key, _)| key[0] != b'#') {
        let count = tried.entry(victim[0]).or_default();
        *count += 1;
        if *count > 3 {
            continue;
        }
        let damaged = Arc::new(store_of(all_rows(&store)));
        set_row(&damaged, Space::Packed, victim, Some("damaged".into()));
        assert!(repair(damaged).await.1[0].contains("checksum"));
    }
    assert!(tried.len() >= 10, "{tried:?}");
}

async fn filled_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::on(Arc::new(RocksStore::open(folder.path()).unwrap()), 120_000);
    fill(&rig).await;
    rig.engine.close().await;
    folder
}

/// Flips a bit in the last copy of `text` that a file of the folder has.
fn damage(folder: &Path, text: &str) -> PathBuf {
    let holder = |path: PathBuf| {
        let bytes = std::fs::read(&path).ok()?;
        Some((
            bytes.windows(text.len()).rposition(|window| window == text.as_bytes())?,
            bytes,
            path,
        ))
    };
    let (at, mut bytes, path) =
        std::fs::read_dir(folder).unwrap().find_map(|entry| holder(entry.unwrap().path())).unwrap();
    bytes[at] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    path
}

async fn whole_children(rig: &Rig) -> usize {
    let seen = rig.view(Follow::new(stream("parent"))).await.unwrap();
    let is_whole = |(place, event): &&(Place, Event)| {
        let expected = Body::Data(payload(&place.stream.workflow_id()));
        matches!(event, Event::Record(record) if record.body == expected)
    };
    seen.items.iter().filter(is_whole).count()
}

#[tokio::test]
async fn a_repair_of_a_damaged_table_file_loses_one_block_and_names_its_streams() {
    let folder = filled_folder().await;
    damage(&folder.path().join("packed"), "child-12child-12");
    let (rig, problems) = repair(Arc::new(RocksStore::inspect(folder.path()).unwrap())).await;
    assert!(
        problems.iter().any(|problem| problem.contains("stream child-12/events")),
        "{problems:?}"
    );
    assert!((CHILDREN - 6..CHILDREN).contains(&whole_children(&rig).await), "{problems:?}");
}

#[tokio::test]
async fn a_repair_of_a_damaged_journal_keeps_what_came_before_the_damage() {
    let folder = filled_folder().await;
    let path = damage(&folder.path().join("journal"), "child-38child-38");
    let (rig, problems) = repair(Arc::new(RocksStore::inspect(folder.path()).unwrap())).await;
    assert!(problems[0].contains(path.to_str().unwrap()), "{problems:?}");
    assert_eq!(whole_children(&rig).await, 38);
}

/// Changes the packed row that is the first with this tag, and gives it a checksum that passes.
fn forge(store: &MemoryStore, tag: u8, change: impl FnOnce(&mut Vec<u8>)) {
    let range = Bytes::from(vec![tag])..vec![tag + 1].into();
    let (key, stored) = store.scan(Space::Packed, &range, Budget::rows(1)).unwrap().remove(0);
    let value = forged(&key, &stored, change);
    set_row(store, Space::Packed, key, Some(value));
}

/// The stream `s`, with one job.
async fn one_packed_job() -> (Arc<MemoryStore>, JobId) {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    let id = rig.append("s", vec![job("q")]).await.jobs[0];
    rig.append("the pack comes before this", vec![text("")]).await;
    rig.engine.close().await;
    (store, id)
}

/// Damages the first packed row whose key begins so.
fn damage_row(store: &MemoryStore, prefix: &[u8]) {
    let mut keys = rows(store, Space::Packed).into_iter().map(|(key, _)| key);
    let key = keys.find(|key| key.starts_with(prefix)).unwrap();
    set_row(store, Space::Packed, key, Some("damaged".into()));
}

#[tokio::test]
async fn a_repair_closes_the_stream_of_a_job_whose_row_is_lost() {
    let (store, id) = one_packed_job().await;
    damage_row(&store, b"j");
    let (rig, _) = repair(store).await;
    let seen = rig.view(Follow::new(StreamRef::of_job(id))).await.unwrap();
    assert_eq!((seen.items.len(), seen.end), (1, Some(FollowEnd::Finished)));
}

#[tokio::test]
async fn a_repair_that_drops_a_job_drops_those_that_it_enqueued() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    let ack = rig.append("s", vec![job("q")]).await;
    rig.engine.claim(NS, claim_now("q", 1)).await.unwrap();
    let parent = StreamRef::of_job(ack.jobs[0]);
    let children = batch(parent.as_str(), "worker", (1, 0), vec![job("q"), job("q")]);
    let finished = rig.engine.append(NS, children).await.unwrap().jobs[0];
    rig.engine.cancel_job(NS, JobRef { job: finished }).await.unwrap();
    rig.append("the pack comes before this", vec![text("")]).await;
    rig.engine.close().await;
    damage_row(&store, &[&b"s"[..], &ack.stream_id.0.to_be_bytes()].concat());
    let (rig, problems) = repair(store).await;
    assert_eq!(problems.iter().filter(|problem| problem.contains("cannot be kept")).count(), 2);
    let queue = rig.engine.get_queue(NS, QueueRef { queue: name("q") }).await.unwrap();
    assert_eq!(queue.counts, JobCounts::default());
}

#[tokio::test]
async fn a_repair_takes_a_lost_push_target_off_its_queue() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    let configure = ConfigureQueue { queue: name("q"), changes: QueueChanges::default() };
    let target = SealedTarget { shown: "a".into(), ciphertext: Default::default() };
    rig.engine.configure_push_queue(NS, configure, target).await.unwrap();
    rig.append("the pack comes before this", vec![text("")]).await;
    rig.engine.close().await;
    damage_row(&store, b"T");
    let (_, problems) = repair(store).await;
    assert!(problems[1].contains("queue q has lost its push target"), "{problems:?}");
}

#[tokio::test]
async fn a_head_that_claims_a_trillion_records_is_reported_at_once() {
    let (store, _) = one_packed_job().await;
    // A head begins with an id of 8 bytes, its floor and its next offset.
    forge(&store, b'h', |head| drop(head.splice(9..10, [0x80, 0x80, 0x80, 0x80, 0x80, 0x20])));
    assert_eq!(
        verify(store).problems,
        [format!("stream s/events of namespace default lacks records 1..{}", 1u64 << 40)]
    );
}

#[tokio::test]
async fn a_queue_whose_count_is_too_low_goes_on() {
    let (store, job) = one_packed_job().await;
    let counts = [0, 1, 0, 0, 0, 0];
    forge(&store, b'q', |queue| {
        let at = queue.windows(counts.len()).rposition(|bytes| bytes == counts).unwrap();
        queue[at + 1] = 0;
    });
    assert_ne!(verify(store.clone()).problems, [""; 0]);
    let engine = Rig::on(store, usize::MAX).engine;
    engine.cancel_job(NS, JobRef { job }).await.unwrap();
    let counts = engine.get_queue(NS, QueueRef { queue: name("q") }).await.unwrap().counts;
    assert_eq!(counts, JobCounts { cancelled: 1, ..JobCounts::default() });
}

#[tokio::test]
async fn a_head_with_any_byte_zeroed_does_not_stop_the_writer() {
    let numbered = |sequence| batch("s", "p", (1, sequence), vec![text("x")]);
    for at in 0..80 {
        let store = Arc::new(MemoryStore::default());
        let mut rig = Rig::on(store.clone(), 1);
        rig.append("s", vec![text("before the producer")]).await;
        rig.engine.append(NS, numbered(0)).await.unwrap();
        rig.append("the pack comes before this", vec![text("")]).await;
        rig.engine.close().await;
        forge(&store, b'h', |head| {
            if let Some(byte) = head.get_mut(at) {
                *byte = 0;
            }
        });
        rig.reopen().await;
        let answer = rig.engine.append(NS, numbered(1)).await;
        assert!(!answer.is_err_and(|error| error.is_retryable()), "byte {at}");
    }
}
