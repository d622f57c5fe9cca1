//! The feed across packs, restarts, backups and repairs, and the bounds on what it costs.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_engine::{MemoryStore, maintenance};
use anabranch_types::*;
use futures::TryStreamExt;

use crate::rig::*;

const DAY: Duration = Duration::from_hours(24);

fn feed(start: Start) -> Follow {
    Follow { start, ..Follow::new(StreamRef::FEED) }
}

/// Each record as `stream offset`, and each report as `stream reason`.
fn lines(seen: &Seen) -> Vec<String> {
    let line = |(place, event): &(Place, Event)| match event {
        Event::Record(record) => format!("{} {}", place.stream.workflow_id(), record.offset),
        Event::Report(report) => format!("{} {}", place.stream, report.reason().unwrap()),
    };
    seen.items.iter().map(line).collect()
}

impl Rig {
    async fn whole_feed(&self) -> Seen {
        self.view(feed(Start::Oldest)).await.unwrap()
    }

    async fn feed_after(&self, position: &FollowPosition) -> Result<Vec<String>> {
        self.view(feed(Start::After(position.clone()))).await.map(|seen| lines(&seen))
    }

    async fn trim(&self, of: &str, before: Offset, force: bool) -> Trimmed {
        let trim = Trim { stream: stream(of), stream_id: None, before, force };
        self.engine.trim(NS, trim).await.unwrap()
    }

    async fn delete(&self, of: &str) {
        let delete = Delete { stream: stream(of), stream_id: None, force: false };
        self.engine.delete(NS, delete).await.unwrap();
    }

    /// Appends each `(stream, records, bytes in each)` in this order, and gives their lines.
    async fn write(&self, batches: Vec<(String, usize, usize)>) -> Vec<String> {
        let (mut session, mut lines) = (self.engine.append_session(NS).await.unwrap(), Vec::new());
        for some in batches.chunks(500) {
            let append = |(to, count, bytes): &(String, usize, usize)| {
                Append::new(stream(to), vec![text("x".repeat(*bytes)); *count])
            };
            let acks = session.submit(some.iter().map(append).collect()).await.unwrap().await;
            for ((to, ..), ack) in some.iter().zip(acks.unwrap()) {
                let Ack { first, next, .. } = ack.unwrap();
                lines.extend((first..next).map(|offset| format!("{to} {offset}")));
            }
        }
        lines
    }
}

fn side_by_side(streams: usize, batches: usize) -> Vec<(String, usize, usize)> {
    let mut random = fastrand::Rng::with_seed(1);
    let batch =
        |_| (format!("s{}", random.usize(..streams)), random.usize(1..3), random.usize(..400));
    (0..batches).map(batch).collect()
}

fn tagged(store: &MemoryStore, tag: u8) -> Vec<bytes::Bytes> {
    let keys = rows(store, Space::Packed).into_iter().map(|(key, _)| key);
    keys.filter(|key| key[0] == tag).collect()
}

#[tokio::test]
async fn streams_that_were_written_side_by_side_come_in_commit_order_packed_or_not() {
    for pack_bytes in [usize::MAX, 6 << 20, 300_000] {
        let rig = Rig::in_memory(pack_bytes);
        let written = rig.write(side_by_side(3_000, 16_000)).await;
        let seen = rig.whole_feed().await;
        assert!(lines(&seen) == written, "with packs of {pack_bytes}");
        for index in [0, 7_001, written.len() - 1] {
            assert!(rig.feed_after(&seen.positions[index]).await.unwrap() == written[index + 1..]);
        }
    }
}

#[tokio::test]
async fn every_item_of_short_and_long_batches_is_a_place_to_resume_also_once_it_is_trimmed() {
    let mut rig = Rig::in_memory(100_000);
    let mut written = Vec::new();
    for (count, bytes) in [(3, 1), (255, 1), (1_500, 1), (40, 100_000), (2, 1), (1_100, 70)] {
        written.extend(rig.write(vec![("s".into(), count, bytes)]).await);
        rig.pass(Duration::from_secs(100)).await;
    }
    let seen = rig.whole_feed().await;
    assert_eq!(lines(&seen), written);
    rig.reopen().await;
    for index in (0..written.len()).filter(|it| it % 97 == 0 || (1_756..1_760).contains(it)) {
        let position = &seen.positions[index];
        assert!(position.to_string().len() <= 120);
        rig.trim("s", index as u64 + 1, false).await;
        assert!(rig.feed_after(position).await.unwrap() == written[index + 1..], "after {index}");
    }
}

#[tokio::test]
async fn a_removal_ahead_of_a_reader_is_reported_by_name_for_a_day_and_then_without_one() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    for to in ["read", "trimmed", "deleted", "kept"] {
        rig.append(to, vec![text(0), text(1)]).await;
    }
    let Seen { positions, last, .. } = rig.whole_feed().await;
    rig.delete("read").await;
    rig.trim("trimmed", 1, false).await;
    rig.delete("deleted").await;
    let told =
        ["trimmed/events trimmed", "deleted/events deleted", "trimmed 1", "kept 0", "kept 1"];
    let resumed = rig.view(feed(Start::After(positions[1].clone()))).await.unwrap();
    assert_eq!(lines(&resumed), told);
    assert_eq!(rig.feed_after(&resumed.positions[0]).await.unwrap(), told[1..]);
    assert_eq!(lines(&rig.whole_feed().await), told[2..]);

    rig.pass(DAY / 2).await;
    assert_eq!(rig.feed_after(&positions[1]).await.unwrap(), told);
    rig.pass(DAY).await;
    assert_eq!(rig.feed_after(&positions[1]).await.unwrap()[..2], ["/feed trimmed", "trimmed 1"]);
    assert_eq!(rig.feed_after(&last.unwrap()).await.unwrap(), [""; 0]);

    rig.delete("trimmed").await;
    rig.delete("kept").await;
    rig.pass(2 * DAY).await;
    assert_eq!(rig.feed_after(&positions[1]).await.unwrap(), ["/feed trimmed"]);
    rig.engine.append(&name("other"), Append::new(stream("s"), vec![text(0)])).await.unwrap();
    rig.engine.close().await;
    let is_left = |key: &bytes::Bytes| key[1..].starts_with(b"default");
    assert!(!b"imF".iter().any(|tag| tagged(&store, *tag).iter().any(is_left)));
}

#[tokio::test]
async fn a_narrowed_reader_is_told_of_the_streams_that_go_after_the_job_which_made_them() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    let start = rig.whole_feed().await.last.unwrap();
    let mut trees = Vec::new();
    for run in ["mine", "theirs"] {
        rig.append(run, vec![job(run)]).await;
        let lease = rig.engine.claim(NS, claim_now(run, 1)).await.unwrap().jobs[0].lease;
        let (parent, child) = (StreamRef::of_job(lease.job), format!("job:{}/child", lease.job));
        let made = by_worker(lease, "", 0, vec![link("child", &child), job("spawned")]);
        let spawned = StreamRef::of_job(rig.engine.append(NS, made).await.unwrap().jobs[0]);
        let output = batch(&child, &Name::WORKER, (lease.attempt, 0), vec![text(0)]);
        rig.engine.append(NS, output).await.unwrap();
        let delete = Delete { stream: stream(run), stream_id: None, force: true };
        rig.engine.delete(NS, delete).await.unwrap();
        trees
            .push([stream(run), parent, stream(&child), spawned].map(|it| format!("{it} deleted")));
    }
    rig.pass(Duration::from_mins(1)).await;

    let within = Some(Reach { workflows: vec![name("mine")], ..Reach::default() });
    let scope = Some(FeedScope { within, ..FeedScope::default() });
    let mut told = lines(&rig.view(Follow { scope, ..feed(Start::After(start)) }).await.unwrap());
    told.sort();
    trees[0].sort();
    assert_eq!(told, trees[0]);

    rig.pass(2 * DAY).await;
    rig.engine.append(&name("other"), Append::new(stream("s"), vec![text(0)])).await.unwrap();
    rig.engine.close().await;
    assert!(tagged(&store, b'M').is_empty());
}

#[tokio::test]
async fn the_index_of_a_stream_that_is_trimmed_all_the_time_stays_small() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    for round in 0..100 {
        rig.append("s", vec![text(round)]).await;
        rig.trim("s", round, false).await;
        rig.pass(Duration::from_hours(2)).await;
    }
    assert!(tagged(&store, b'i').len() <= 3);
    assert!(tagged(&store, b'm').len() <= 15);
    assert_eq!(lines(&rig.whole_feed().await), ["s 99"]);
}

#[tokio::test]
async fn a_feed_since_a_time_starts_at_the_first_record_from_then_on() {
    let rig = Rig::in_memory(2_000);
    for number in 0..60 {
        rig.append(&format!("s{}", number % 7), vec![text(number)]).await;
        rig.pass(Duration::from_secs(1)).await;
    }
    let all = rig.whole_feed().await;
    for (index, (_, event)) in all.items.iter().enumerate() {
        let Event::Record(Record { time, .. }) = event else { panic!("{event:?}") };
        for (since, first) in [(*time, index), (Timestamp(time.0 + 1), index + 1)] {
            assert_eq!(
                rig.view(feed(Start::Since(since))).await.unwrap().items,
                all.items[first..]
            );
        }
    }
}

#[tokio::test]
async fn a_position_that_is_forged_foreign_or_beyond_a_restored_backup_is_refused_by_name() {
    let (rig, mut pages) = (Rig::in_memory(usize::MAX), Vec::new());
    rig.append("s", vec![text(0), text(1)]).await;
    let keep = |page| {
        pages.push(Ok(page));
        Ok(())
    };
    rig.engine.backup(keep).unwrap();
    rig.append("s", vec![text(2), text(3)]).await;
    let seen = rig.whole_feed().await;

    let store = Arc::new(MemoryStore::default());
    assert_eq!(maintenance::restore(store.clone(), pages).unwrap().problems, [""; 0]);
    let restored = Rig::on(store, usize::MAX);
    restored.pass(DAY).await;
    restored.append("new", vec![text(0)]).await;
    assert_eq!(restored.feed_after(&seen.positions[0]).await.unwrap(), ["s 1", "new 0"]);
    restored.delete("s").await;
    assert_eq!(
        restored.feed_after(&seen.positions[0]).await.unwrap(),
        ["s/events deleted", "new 0"]
    );

    let marked = &seen.positions[0];
    let of_a_view = rig.view(Follow::new(stream("s"))).await.unwrap().last.unwrap();
    for (rig, position, cause) in [
        (&restored, seen.positions[2].clone(), "beyond the backup"),
        (&restored, seen.last.unwrap(), "beyond the backup"),
        (&rig, marked.at(marked.mark().unwrap() ^ 1 << 20), "damaged"),
        (&rig, "nonsense".into(), "damaged"),
        (&rig, of_a_view, "from a follow"),
        (&Rig::in_memory(1), marked.clone(), "another store"),
    ] {
        let error = rig.feed_after(&position).await.unwrap_err();
        assert!(
            *error.kind() == ErrorKind::BadPosition && error.message().contains(cause),
            "{error}"
        );
    }
    let foreign = rig.engine.follow(&name("other"), feed(Start::After(marked.clone()))).await;
    assert!(foreign.is_err_and(|error| error.message().contains("namespace")));
}

#[tokio::test]
async fn a_repair_rebuilds_a_damaged_index_in_the_same_order() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 100_000);
    let written = rig.write(side_by_side(700, 3_000)).await;
    let position = rig.whole_feed().await.positions.remove(99);
    rig.engine.close().await;
    set_row(&store, Space::Packed, tagged(&store, b'i').remove(2), None);

    let problems = maintenance::verify(store.clone(), &|_| {}).unwrap().problems;
    assert!(problems.concat().contains("the feed's index lacks records"), "{problems:?}");
    let repaired = Arc::new(MemoryStore::default());
    assert_eq!(maintenance::repair(store, repaired.clone(), &|_| {}).unwrap().problems, problems);
    assert_eq!(tagged(&repaired, b'I').len(), 0);
    assert!(Rig::on(repaired, 100_000).feed_after(&position).await.unwrap() == written[100..]);
}

#[tokio::test]
async fn lost_records_stop_the_feed_until_a_repair_stands_in_for_them() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), 1);
    for to in ["a", "b", "a", "b", "a", "b"] {
        rig.append(to, vec![text(0)]).await;
    }
    let whole = lines(&rig.whole_feed().await);
    rig.engine.close().await;
    set_row(&store, Space::Packed, tagged(&store, b's').remove(1), None);

    let damaged = Rig::on(store.clone(), 1);
    let error = damaged.view(feed(Start::Oldest)).await.err().unwrap();
    assert_eq!(*error.kind(), ErrorKind::Corrupt);
    damaged.engine.close().await;
    let repaired = Arc::new(MemoryStore::default());
    maintenance::repair(store, repaired.clone(), &|_| {}).unwrap();
    assert_eq!(lines(&Rig::on(repaired, 1).whole_feed().await), whole);
}

#[tokio::test]
async fn a_quiet_namespace_is_read_without_the_rows_of_a_busy_one() {
    let (store, quiet) = (Arc::new(MemoryStore::default()), &name("quiet"));
    let mut rig = Rig::on(store.clone(), 50_000);
    rig.write(side_by_side(50, 1_000)).await;
    rig.engine.append(quiet, Append::new(stream("q"), vec![text(0)])).await.unwrap();
    rig.write(side_by_side(50, 2_000)).await;
    rig.reopen().await;
    for key in [b'i', b'h'].into_iter().flat_map(|tag| tagged(&store, tag)) {
        if key[1..].starts_with(b"default") {
            set_row(&store, Space::Packed, key, Some("unreadable".into()));
        }
    }
    let pages = rig.engine.follow(quiet, Follow { wait: false, ..feed(Start::Oldest) }).await;
    let pages: Vec<_> = pages.unwrap().try_collect().await.unwrap();
    assert_eq!(pages.iter().map(|page| page.items.len()).sum::<usize>(), 1);
}

#[tokio::test]
async fn a_consumers_lag_and_hold_are_exact_in_the_middle_of_chunks_and_batches() {
    let rig = Rig::in_memory(200_000);
    let written = rig.write(side_by_side(5, 2_000)).await;
    let seen = rig.whole_feed().await;
    for (version, index) in (0..).zip((0..written.len()).step_by(211)) {
        let (stream, name, position) = (StreamRef::FEED, name("c"), seen.positions[index].clone());
        let consumer = ConsumerRef { stream: stream.clone(), name: name.clone() };
        let save = SaveConsumer { stream, name, position, version, scope: None };
        rig.engine.save_consumer(NS, save).await.unwrap();
        let lag = rig.engine.get_consumer(NS, consumer).await.unwrap().lag;
        assert_eq!(lag as usize, written.len() - index - 1);
        let count =
            |lines: &[String]| lines.iter().filter(|it| it.starts_with("s0 ")).count() as u64;
        assert_eq!(rig.trim("s0", count(&written), false).await.floor, count(&written[..=index]));
    }
}

#[tokio::test]
async fn a_consumer_holds_back_the_expiry_of_streams_and_jobs_until_it_has_read_them() {
    let rig = Rig::in_memory(2_000);
    let save = async |position, version| {
        let (stream, name) = (StreamRef::FEED, name("c"));
        let save = SaveConsumer { stream, name, position, version, scope: None };
        rig.engine.save_consumer(NS, save).await.unwrap();
    };
    save(rig.whole_feed().await.last.unwrap(), 0).await;
    let settings = StreamSettings { expiry: Some(Expiry::Idle(DAY)), ..StreamSettings::default() };
    let create = CreateStream { stream: stream("idle"), settings, entries: vec![text(0)] };
    rig.engine.create_stream(NS, create).await.unwrap();
    let jobs = vec![PlainJob { payload: Data::text("plain"), options: JobOptions::default() }];
    let enqueue = Enqueue { queue: name("q"), jobs, idempotency_key: None };
    let job = rig.engine.enqueue(NS, enqueue).await.unwrap().jobs[0];
    rig.engine.cancel_job(NS, JobRef { job }).await.unwrap();

    rig.pass(30 * DAY).await;
    let seen = rig.whole_feed().await;
    assert_eq!(lines(&seen), ["idle 0".into(), format!("job:{job} 0"), format!("job:{job} 1")]);
    save(seen.last.unwrap(), 1).await;
    rig.pass(DAY).await;
    assert_eq!(lines(&rig.whole_feed().await), [""; 0]);
}
