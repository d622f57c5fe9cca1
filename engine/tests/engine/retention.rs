//! Age limits, bulk deletes, and what is left in the store afterwards.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::MemoryStore;
use anabranch_engine::store::Space;
use anabranch_types::*;
use bytes::Bytes;

use crate::rig::*;

const HOUR: Duration = Duration::from_hours(1);

impl Rig {
    async fn limit_age(&self, of: Option<&str>, max_age: Option<Duration>) {
        self.engine
            .set_age_limit(NS, SetAgeLimit { stream: of.map(stream), max_age })
            .await
            .unwrap();
    }

    async fn age_limits(&self) -> Vec<AgeLimitInfo> {
        self.engine.list_age_limits(NS, ListAgeLimits::default()).await.unwrap().items
    }

    /// Each stream, with the offsets that it retains.
    async fn retained(&self) -> Vec<String> {
        let streams = self.engine.list_streams(NS, ListStreams::default()).await.unwrap().items;
        streams.iter().map(|info| format!("{} {:?}", info.stream, info.floor..info.next)).collect()
    }

    async fn delete_all(&self, scope: Scope, force: bool) -> DeletedAll {
        self.engine.delete_all(NS, DeleteAll { scope, force }).await.unwrap()
    }
}

fn once(key: &str) -> Append {
    batch("s", key, (1, 0), vec![text(key)])
}

#[tokio::test]
async fn an_age_limit_trims_old_records_and_deletes_old_closed_streams() {
    let mut rig = Rig::in_memory(2_000);
    rig.limit_age(None, Some(10 * HOUR)).await;
    rig.append("closed", vec![text(""), Entry::Close(Outcome::Cancelled)]).await;
    rig.append("idle", vec![text("")]).await;
    rig.append("own", vec![text("")]).await;
    rig.limit_age(Some("own"), Some(100 * HOUR)).await;
    for _ in 0..9 {
        rig.append("busy", vec![text(""), text("")]).await;
        rig.pass(HOUR).await;
    }
    assert_eq!(
        rig.retained().await,
        ["busy/events 0..18", "closed/events 0..2", "idle/events 0..1", "own/events 0..1"]
    );
    rig.reopen().await;
    rig.pass(3 * HOUR).await;
    assert_eq!(rig.retained().await, ["busy/events 6..18", "idle/events 1..1", "own/events 0..1"]);

    rig.limit_age(None, None).await;
    rig.pass(100 * HOUR).await;
    assert_eq!(rig.retained().await, ["busy/events 6..18", "idle/events 1..1", "own/events 1..1"]);
    rig.delete_all(Scope::Workflow(name("own")), false).await;
    assert_eq!(rig.age_limits().await, []);
}

#[tokio::test]
async fn an_age_limit_stops_at_a_job_says_so_and_goes_on_once_it_has_finished() {
    let rig = Rig::in_memory(2_000);
    let job = rig
        .append("s", vec![text(""), job("q"), text(""), Entry::Close(Outcome::Completed(None))])
        .await
        .jobs[0];
    rig.limit_age(None, Some(HOUR)).await;
    rig.pass(2 * HOUR).await;
    assert_eq!(rig.retained().await, ["s/events 1..4"]);
    let limit = rig.age_limits().await.remove(0);
    assert!(limit.blocked == 1 && limit.stopped_by.unwrap().contains(&job.to_string()));

    rig.engine.cancel_job(NS, JobRef { job }).await.unwrap();
    rig.pass(HOUR).await;
    assert!(rig.retained().await.is_empty());
    assert_eq!(rig.age_limits().await[0].blocked, 0);
}

#[tokio::test]
async fn a_bulk_delete_takes_its_scope_and_keeps_what_is_needed() {
    let rig = Rig::in_memory(20_000);
    for to in ["a", "a/log", "a/log/step", "ab", "a%2Fb", "b"] {
        rig.append(to, vec![text("")]).await;
    }
    rig.append("ab/jobs", vec![job("q")]).await;
    assert_eq!(rig.delete_all(Scope::Workflow(name("a")), false).await.streams, 3);
    let deleted = rig.delete_all(Scope::Prefix(name("a")), false).await;
    assert_eq!((deleted.streams, deleted.kept), (2, 1));
    assert!(deleted.stopped_by[0].contains("of queue q is ready"), "{deleted:?}");
    assert_eq!(rig.retained().await, ["ab/jobs 0..1", "b/events 0..1"]);
}

/// Twelve streams, each with 500 finished jobs to let go of.
async fn many_finished_jobs(store: Arc<MemoryStore>) -> Rig {
    let rig = Rig::on(store, usize::MAX);
    for number in 0..12 {
        rig.append(&format!("s-{number}"), vec![job("q"); 500]).await;
    }
    rig.engine.delete_queue(NS, QueueRef { queue: name("q") }).await.unwrap();
    rig
}

#[tokio::test]
async fn a_bulk_delete_of_streams_with_many_jobs_takes_several_commits() {
    let store = Arc::new(MemoryStore::default());
    let rig = many_finished_jobs(store.clone()).await;
    let before = rows(&store, Space::Journal).len();
    assert_eq!(rig.delete_all(Scope::Prefix(name("s-")), false).await.streams, 12);
    let deletes_a_stream = |(_, group): &&(_, Bytes)| {
        group.windows(7).any(|bytes| bytes.starts_with(b"s-") && bytes.ends_with(b"/eve"))
    };
    assert!(rows(&store, Space::Journal)[before..].iter().filter(deletes_a_stream).count() > 1);
}

#[tokio::test]
async fn an_age_limit_on_streams_with_many_jobs_takes_several_steps() {
    let rig = many_finished_jobs(Arc::default()).await;
    let trimmed =
        async || rig.retained().await.iter().filter(|it| it.ends_with(" 500..500")).count();
    rig.limit_age(None, Some(HOUR)).await;
    rig.pass(Duration::ZERO).await;
    rig.pass(HOUR).await;
    assert!((1..12).contains(&trimmed().await));
    for _ in 0..5 {
        rig.pass(Duration::from_secs(1)).await;
    }
    assert_eq!(trimmed().await, 12);
}

#[tokio::test]
async fn a_position_in_a_deleted_stream_cannot_be_saved_for_a_new_one_of_its_name() {
    let close = || Entry::Close(Outcome::Cancelled);
    for entries in [vec![text("")], vec![close()], vec![link("child", "c"), close()]] {
        let rig = Rig::in_memory(2_000);
        rig.append("s", entries).await;
        let position = rig.view(Follow::new(stream("s"))).await.unwrap().last.unwrap();
        rig.delete_all(Scope::Workflow(name("s")), false).await;
        rig.append("s", vec![text("new")]).await;
        let save = SaveConsumer {
            stream: stream("s"),
            name: name("c"),
            position,
            version: 0,
            scope: None,
        };
        let refusal = rig.engine.save_consumer(NS, save).await.unwrap_err();
        assert_eq!(*refusal.kind(), ErrorKind::Deleted);
    }
}

#[tokio::test]
async fn a_forced_delete_of_a_namespace_leaves_no_row_behind() {
    let store = Arc::new(MemoryStore::default());
    let mut rig = Rig::on(store.clone(), 50_000);
    let links = (0..2_500).map(|number| link("child", &format!("child-{number}")));
    rig.append("parent", links.chain([job("q"), job("q")]).collect()).await;
    for key in ["a", "b", "c"] {
        rig.engine.append(NS, once(key)).await.unwrap();
    }
    let jobs = vec![PlainJob { payload: Data::text(""), options: JobOptions::default() }];
    rig.engine
        .enqueue(NS, Enqueue { queue: name("q"), jobs, idempotency_key: Some(name("key")) })
        .await
        .unwrap();
    let position = rig.view(Follow::new(stream("parent"))).await.unwrap().last.unwrap();
    rig.engine
        .save_consumer(
            NS,
            SaveConsumer {
                stream: stream("parent"),
                name: name("c"),
                position,
                version: 0,
                scope: None,
            },
        )
        .await
        .unwrap();

    assert_eq!(rig.delete_all(Scope::Namespace, true).await.streams, 2_503);
    rig.pass(8 * 24 * HOUR).await;
    // The feed remembers for a day the streams of the jobs that have just expired.
    rig.pass(2 * 24 * HOUR).await;
    // The delete of a stream calls for a pack, however little else has changed. This one has no
    // record, whose removal the feed would remember for a day.
    let create =
        CreateStream { stream: stream("last"), settings: <_>::default(), entries: Vec::new() };
    rig.engine.create_stream(NS, create).await.unwrap();
    rig.delete_all(Scope::Namespace, false).await;
    rig.clock.advance(HOUR);
    // A commit that changes nothing, to start the pack; closing waits for it.
    rig.delete_all(Scope::Namespace, false).await;
    rig.reopen().await;
    let rows = rows(&store, Space::Packed);
    let left: Vec<_> =
        rows.into_iter().map(|(key, _)| key).filter(|key| !b"#R".contains(&key[0])).collect();
    assert!(left.is_empty(), "{left:?}");
}

#[tokio::test]
async fn a_trimmed_producer_is_known_for_seven_days_and_then_forgotten() {
    let rig = Rig::in_memory(2_000);
    for key in ["trimmed", "kept", "last"] {
        rig.engine.append(NS, once(key)).await.unwrap();
    }
    rig.engine
        .trim(NS, Trim { stream: stream("s"), stream_id: None, before: 1, force: false })
        .await
        .unwrap();
    rig.pass(167 * HOUR).await;
    assert!(rig.engine.append(NS, once("trimmed")).await.unwrap().duplicate);
    rig.pass(2 * HOUR).await;
    let producer = GetProducer { stream: stream("s"), producer: name("trimmed") };
    assert_eq!(rig.engine.get_producer(NS, producer).await.unwrap().attempt, None);
    assert!(rig.engine.append(NS, once("kept")).await.unwrap().duplicate);
}

#[tokio::test]
async fn a_stream_that_is_written_and_trimmed_keeps_a_bounded_number_of_rows() {
    let store = Arc::new(MemoryStore::default());
    let mut rig = Rig::on(store.clone(), 2_000);
    let send = async |rig: &Rig, attempt, sequence| {
        let large = vec![text("x".repeat(100_000))];
        rig.engine.append(NS, batch("s", "agent", (attempt, sequence), large)).await
    };
    for sequence in 0..60 {
        send(&rig, 1, sequence).await.unwrap();
        let before = sequence.saturating_sub(2);
        let trim = Trim { stream: stream("s"), stream_id: None, before, force: false };
        rig.engine.trim(NS, trim).await.unwrap();
    }
    // The feed's index is tidied a while after a trim, and the next pack stores that.
    rig.pass(HOUR).await;
    rig.append("filler", vec![text("x".repeat(2_000))]).await;
    rig.delete_all(Scope::Workflow(name("filler")), false).await;
    rig.pass(HOUR).await;
    // Packs run in the background, and closing waits for the one that is under way.
    rig.reopen().await;
    let kept = rows(&store, Space::Packed);
    let (run_index, others): (Vec<_>, Vec<_>) = kept.iter().partition(|(key, _)| key[0] == b'L');
    assert_eq!(run_index.len(), 1);
    assert!(others.len() < 20, "{} rows", others.len());

    for attempt in [1, 2] {
        send(&rig, attempt, if attempt == 1 { 60 } else { 0 }).await.unwrap();
        for trimmed in [0, 56] {
            assert_eq!(*send(&rig, 1, trimmed).await.unwrap_err().kind(), ErrorKind::TooOld);
        }
        assert!(send(&rig, 1, 57).await.unwrap().duplicate);
    }
}
