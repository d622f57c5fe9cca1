//! A data folder that an earlier build wrote must read as if it had been written today.
//!
//! A released fixture is never rewritten. For a new format version, change `FIXTURE`, run the
//! ignored test once, and keep testing the old folder too.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{MemoryStore, RocksStore, maintenance};
use anabranch_types::*;

use crate::rig::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const DAY: Duration = Duration::from_hours(24);

fn batches(root: &str) -> Vec<Append> {
    let child = format!("{root}-child");
    let options = JobOptions {
        key: Some(name("key")),
        unique: Some(name(root)),
        max_attempts: Some(1),
        ..JobOptions::default()
    };
    let (queue, payload) = (name(root), Data::raw_json("{}").with_header("trace", "1"));
    let job = Entry::Job(Box::new(NewJob { queue, payload, link: Some(name("job")), options }));
    let join = Entry::Join(Join { name: name("child"), until: None });
    vec![
        batch(root, "p", (1, 0), vec![text("draft"), link("child", &child)]),
        batch(root, "p", (2, 0), vec![text("final"), job]),
        batch(&child, "p", (1, 0), vec![text("long ".repeat(500))]),
        batch(&child, "q", (1, 0), vec![Entry::Close(Outcome::Completed(Some(Data::text("ok"))))]),
        batch(root, "q", (1, 0), vec![join]),
    ]
}

/// Writes every kind of record and row, and gives a position in the middle of the view.
async fn fill(rig: &Rig, root: &str) -> FollowPosition {
    let (engine, queue) = (&rig.engine, name(root));
    for append in batches(root) {
        engine.append(NS, append).await.unwrap();
    }
    let plain = |delay| PlainJob {
        payload: Data::text("plain"),
        options: JobOptions { delay, ..JobOptions::default() },
    };
    let jobs = [Duration::ZERO, Duration::ZERO, Duration::ZERO, DAY].map(plain).into();
    let enqueue = Enqueue { queue: queue.clone(), jobs, idempotency_key: Some(name("once")) };
    engine.enqueue(NS, enqueue).await.unwrap();
    let claim = claim_now(root, 3);
    let leases = engine.claim(NS, claim).await.unwrap().jobs.into_iter().map(|job| job.lease);
    let verdicts = [Verdict::Fail { error: "no".into() }, Verdict::Complete(None)];
    let attempts = leases.zip(verdicts).map(|(lease, verdict)| FinishedAttempt { lease, verdict });
    engine.finish(NS, Finish { queue, attempts: attempts.collect() }).await.unwrap();

    let trimmed = stream(&format!("{root}-trimmed"));
    let settings =
        StreamSettings { content_type: Some(TEXT.into()), expiry: Some(Expiry::Idle(DAY)), tag: 0 };
    let create =
        CreateStream { stream: trimmed.clone(), settings, entries: vec![text(0), text(1)] };
    engine.create_stream(NS, create).await.unwrap();
    let trim = Trim { stream: trimmed.clone(), stream_id: None, before: 1, force: false };
    engine.trim(NS, trim).await.unwrap();
    engine
        .set_age_limit(NS, SetAgeLimit { stream: Some(trimmed), max_age: Some(DAY) })
        .await
        .unwrap();
    // The limit's first pass takes an id, so it must come where it did in the stored folder.
    engine.cleaned().await.unwrap();

    let position = rig.view(Follow::new(stream(root))).await.unwrap().positions.remove(4);
    let save = SaveConsumer {
        stream: stream(root),
        name: name("reader"),
        position: position.clone(),
        version: 0,
        scope: None,
    };
    engine.save_consumer(NS, save).await.unwrap();
    position
}

/// All that a client can learn, apart from the text of positions, which each store signs.
async fn observe(rig: &Rig, root: &str) -> Vec<String> {
    let engine = &rig.engine;
    let streams = engine.list_streams(NS, ListStreams::default()).await.unwrap().items;
    let of = JobsOf::Queue(name(root));
    let jobs = ListJobs { of, states: Vec::new(), page: PageRequest::default() };
    let consumer = ConsumerRef { stream: stream(root), name: name("reader") };
    let consumer = engine.get_consumer(NS, consumer).await.unwrap();
    let mut seen = vec![
        format!("{streams:?}"),
        format!("{:?}", engine.list_jobs(NS, jobs).await.unwrap()),
        format!("{:?}", engine.list_queues(NS, ListQueues::default()).await.unwrap()),
        format!("{:?}", engine.list_age_limits(NS, ListAgeLimits::default()).await.unwrap()),
        format!("{:?}", rig.view(after(root, &consumer.position)).await.unwrap().items),
    ];
    seen.push(format!("{:?}", rig.view(Follow::new(StreamRef::FEED)).await.unwrap().items));
    for info in streams {
        seen.push(format!("{:?}", rig.view(Follow::new(info.stream)).await.unwrap().items));
    }
    for resend in batches(root) {
        seen.push(format!("{:?}", engine.append(NS, resend).await.unwrap()));
    }
    seen
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { fs::copy(from, to).map(drop).unwrap() }
    }
}

/// One tree ends up packed, and the other only in the journal.
async fn write(folder: &Path) -> FollowPosition {
    let open = |pack_bytes| Rig::on(Arc::new(RocksStore::open(folder).unwrap()), pack_bytes);
    let position = fill(&open(usize::MAX), "packed").await;
    open(1).append("filler", vec![text("")]).await;
    fill(&open(usize::MAX), "journal").await;
    position
}

#[tokio::test]
async fn a_stored_folder_of_format_1_opens_and_reads_whole() {
    let [stored, fresh] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    copy(Path::new(FIXTURE), stored.path());
    write(fresh.path()).await;
    let inspected = Arc::new(RocksStore::inspect(stored.path()).unwrap());
    let findings =
        maintenance::repair(inspected, Arc::new(MemoryStore::default()), &|_| ()).unwrap();
    assert_eq!((findings.jobs, findings.problems), (10, Vec::new()));

    let [stored_rig, fresh_rig] = [&stored, &fresh]
        .map(|folder| Rig::on(Arc::new(RocksStore::open(folder.path()).unwrap()), usize::MAX));
    for root in ["packed", "journal"] {
        assert_eq!(observe(&stored_rig, root).await, observe(&fresh_rig, root).await);
    }
    let position = fs::read_to_string(stored.path().join("position")).unwrap();
    let resumed = stored_rig.view(after("packed", &position.as_str().into())).await.unwrap();
    assert_eq!(
        resumed.items,
        fresh_rig.view(Follow::new(stream("packed"))).await.unwrap().items[5..]
    );
}

#[tokio::test]
#[ignore = "writes the fixture"]
async fn write_the_fixture() {
    let folder = Path::new(FIXTURE);
    assert!(!folder.exists(), "a fixture is never rewritten");
    let position = write(folder).await;
    fs::write(folder.join("position"), position.to_string()).unwrap();
}
