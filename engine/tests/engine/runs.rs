//! The list of runs, the list of recent jobs and the search, across packs, restarts and backups.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::store::{Budget, KeyRange, Rows, Space, WriteBatch};
use anabranch_engine::{Engine, MemoryStore, Store, maintenance};
use anabranch_types::*;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::rig::*;

/// The tag of the index of runs, in `schema/keys.rs`.
const RUN_INDEX: u8 = b'L';

type Listed = Vec<(String, StreamState)>;

/// Goes through a list to its oldest item and back, and gives the items.
async fn both_ways<T: Clone + PartialEq + std::fmt::Debug>(
    limit: u32,
    fetch: impl AsyncFn(TwoWayRequest) -> TwoWayPage<T>,
) -> Vec<T> {
    let request = |after, before| TwoWayRequest { after, before, limit: Some(limit) };
    let mut pages = vec![fetch(request(None, None)).await];
    assert_eq!(pages[0].previous, None);
    while let Some(next) = pages.last().unwrap().next.clone() {
        assert_eq!(pages.last().unwrap().items.len(), limit as usize);
        pages.push(fetch(request(Some(next), None)).await);
        assert!(!pages.last().unwrap().items.is_empty(), "a next page is empty");
    }
    let mut page = pages.last().unwrap().clone();
    for newer in pages.iter().rev().skip(1) {
        page = fetch(request(None, Some(page.previous.unwrap()))).await;
        assert_eq!(page.items, newer.items);
        let again = fetch(request(Some(page.next.clone().unwrap()), None)).await;
        assert!(!again.items.iter().any(|item| page.items.contains(item)));
    }
    assert_eq!(page.previous, None);
    pages.into_iter().flat_map(|page| page.items).collect()
}

async fn runs(engine: &Engine, request: ListRuns, limit: u32) -> Listed {
    let fetch =
        async |page| engine.list_runs(NS, ListRuns { page, ..request.clone() }).await.unwrap();
    let runs = both_ways(limit, fetch).await;
    runs.into_iter().map(|run| (run.stream.workflow_id().into(), run.state)).collect()
}

fn completed() -> Entry {
    Entry::Close(Outcome::Completed(None))
}

async fn enqueue(engine: &Engine, queue: &str, options: JobOptions) -> JobId {
    let jobs = vec![PlainJob { payload: Data::text("work"), options }];
    let enqueue = Enqueue { queue: name(queue), jobs, idempotency_key: None };
    engine.enqueue(NS, enqueue).await.unwrap().jobs[0]
}

async fn finish(engine: &Engine, lease: Lease, verdict: Verdict) {
    let finish = Finish { queue: name("q"), attempts: vec![FinishedAttempt { lease, verdict }] };
    engine.finish(NS, finish).await.unwrap().answers.remove(0).unwrap();
}

async fn delete(engine: &Engine, workflow: &str) -> Result<()> {
    engine.delete(NS, Delete { stream: stream(workflow), stream_id: None, force: true }).await
}

/// Makes one random change, to the engine and to `expected`, which has the oldest run first.
async fn change(rig: &Rig, random: &mut fastrand::Rng, expected: &mut Listed) {
    let (engine, workflow) = (&rig.engine, format!("run-{}", random.u8(..60)));
    let found = engine.get_stream(NS, GetStream { stream: stream(&workflow) }).await.ok();
    let (entry, state) = match random.u8(..12) {
        0 => {
            expected.retain(|(run, _)| *run != workflow);
            return drop(delete(engine, &workflow).await);
        }
        1 => {
            expected.retain(|(run, _)| *run != workflow);
            return drop(rig.append("parent", vec![link("child", &workflow)]).await);
        }
        2 => {
            let job = enqueue(engine, "q", JobOptions::default()).await;
            let lease = engine.claim(NS, claim_now("q", 1)).await.unwrap().jobs[0].lease;
            let has_output = random.bool();
            if has_output {
                engine.append(NS, by_worker(lease, "", 0, vec![text("output")])).await.unwrap();
            }
            let (verdict, state) = match random.bool() {
                true => (Verdict::Complete(None), StreamState::Completed),
                false => (Verdict::Fail { error: "no".into() }, StreamState::Failed),
            };
            finish(engine, lease, verdict).await;
            return expected.extend(has_output.then(|| (format!("job:{job}"), state)));
        }
        3 => return rig.clock.advance(Duration::from_micros(random.u64(..3_000))),
        4 => (completed(), StreamState::Completed),
        5 => (Entry::Close(Outcome::Cancelled), StreamState::Cancelled),
        _ => (text("a line"), StreamState::Open),
    };
    match found {
        Some(info) if info.state != StreamState::Open => return,
        Some(_) => {}
        None => expected.push((workflow.clone(), state)),
    }
    rig.append(&workflow, vec![entry]).await;
    expected.iter_mut().filter(|(run, _)| *run == workflow).for_each(|run| run.1 = state);
}

#[tokio::test]
async fn the_list_of_runs_is_true_both_ways_whatever_is_packed() {
    for (seed, pack_bytes) in [(1, 1), (2, 4_000), (3, 30_000), (4, usize::MAX)] {
        let store = Arc::new(MemoryStore::default());
        let (mut rig, mut random) =
            (Rig::on(store.clone(), pack_bytes), fastrand::Rng::with_seed(seed));
        rig.append("parent", vec![text("a line")]).await;
        let mut expected = vec![("parent".to_owned(), StreamState::Open)];
        for round in 0..12 {
            for _ in 0..30 {
                change(&rig, &mut random, &mut expected).await;
            }
            if round % 4 == 3 {
                rig.reopen().await;
            }
            let states: Vec<_> = StreamState::ALL.into_iter().filter(|_| random.bool()).collect();
            let kind =
                random.choice([None, None, Some(RunKind::Workflow), Some(RunKind::Job)]).unwrap();
            let mut wanted = expected.clone();
            wanted.reverse();
            assert_eq!(runs(&rig.engine, ListRuns::default(), 7).await, wanted, "seed {seed}");
            wanted.retain(|(run, state)| {
                (states.is_empty() || states.contains(state))
                    && kind.is_none_or(|kind| kind == RunKind::of(&stream(run)))
            });
            let request = ListRuns { states, kind, ..ListRuns::default() };
            assert_eq!(runs(&rig.engine, request, random.u32(1..5)).await, wanted, "seed {seed}");
        }
        rig.engine.close().await;
        assert_eq!(maintenance::verify(store, &|_| {}).unwrap().problems, [""; 0]);
    }
}

/// A store that can count the rows that are read, and can run something once an export has its moment.
#[derive(Default)]
struct Watched {
    rows: MemoryStore,
    rows_read: Mutex<usize>,
    during_export: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Watched {
    fn counted<T>(&self, rows: Result<Vec<T>>) -> Result<Vec<T>> {
        rows.inspect(|rows| *self.rows_read.lock() += rows.len())
    }
}

impl Store for Watched {
    fn get(&self, space: Space, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        self.counted(self.rows.get(space, keys))
    }

    fn scan(&self, space: Space, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.counted(self.rows.scan(space, range, budget))
    }

    fn scan_backwards(&self, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.counted(self.rows.scan_backwards(range, budget))
    }

    fn write(&self, space: Space, batch: WriteBatch) -> Result<()> {
        self.rows.write(space, batch)
    }

    fn recover(&self, _: Space) -> Result<()> {
        Ok(())
    }

    fn close(&self) {}

    fn export(&self, take: &mut dyn FnMut(Bytes, Bytes) -> Result<()>) -> Result<()> {
        let moment = rows(&self.rows, Space::Packed);
        if let Some(work) = self.during_export.lock().take() {
            work();
        }
        moment.into_iter().try_for_each(|(key, value)| take(key, value))
    }
}

/// Gives a rig whose store has all that was written so far, and that packs nothing more.
async fn packed(mut rig: Rig, store: Arc<dyn Store>) -> Rig {
    rig.engine.close().await;
    // With the smallest packs, the writer's first turn begins a pack of the whole journal.
    rig.engine = Engine::open(store.clone(), config(&rig.clock, 1)).unwrap();
    rig.engine.append(&name("other"), Append::new(stream("turn"), vec![text(0)])).await.unwrap();
    rig.engine.close().await;
    rig.engine = Engine::open(store, config(&rig.clock, usize::MAX)).unwrap();
    rig
}

#[tokio::test]
async fn a_backup_has_the_runs_of_its_own_moment_although_a_later_pack_has_changed_their_block() {
    let store = Arc::new(Watched::default());
    let rig = Rig::on(store.clone(), usize::MAX);
    for workflow in ["stays", "closes"] {
        rig.append(workflow, vec![text(0)]).await;
    }
    let rig = packed(rig, store.clone()).await;
    rig.append("closes", vec![completed()]).await;
    rig.append("new", vec![text(0)]).await;

    let live = store.clone();
    *store.during_export.lock() = Some(Box::new(move || {
        let blocks =
            rows(&live.rows, Space::Packed).into_iter().filter(|row| row.0[0] == RUN_INDEX);
        blocks.for_each(|(key, _)| set_row(&live.rows, Space::Packed, key, None));
    }));
    let mut pages = Vec::new();
    let keep = |page| {
        pages.push(Ok(page));
        Ok(())
    };
    rig.engine.backup(keep).unwrap();

    let restored = Arc::new(MemoryStore::default());
    assert_eq!(maintenance::restore(restored.clone(), pages).unwrap().problems, [""; 0]);
    let (open, closed) = (StreamState::Open, StreamState::Completed);
    let expected = [("new".into(), open), ("closes".into(), closed), ("stays".into(), open)];
    assert_eq!(runs(&Rig::on(restored, usize::MAX).engine, ListRuns::default(), 2).await, expected);
}

#[tokio::test]
async fn a_damaged_block_stops_no_write_and_a_repair_rebuilds_it() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), usize::MAX);
    rig.append("old", vec![text(0)]).await;
    let rig = packed(rig, store.clone()).await;
    let (key, _) =
        rows(&store, Space::Packed).into_iter().find(|row| row.0[0] == RUN_INDEX).unwrap();
    set_row(&store, Space::Packed, key, Some(Bytes::from_static(b"damaged")));

    rig.append("new", vec![text(0)]).await;
    let rig = packed(rig, store.clone()).await;
    rig.append("new", vec![text(1)]).await;
    let error = rig.engine.list_runs(NS, ListRuns::default()).await.unwrap_err();
    assert_eq!(*error.kind(), ErrorKind::Corrupt);
    rig.engine.close().await;

    let repaired = Arc::new(MemoryStore::default());
    maintenance::repair(store, repaired.clone(), &|_| {}).unwrap();
    let listed = runs(&Rig::on(repaired, usize::MAX).engine, ListRuns::default(), 9).await;
    assert_eq!(listed, ["new", "old"].map(|run| (run.to_owned(), StreamState::Open)));
}

fn reach(workflows: &[&str], prefixes: &[&str]) -> Option<Reach> {
    let names = |names: &[&str]| names.iter().map(|it| name(it)).collect();
    Some(Reach {
        workflows: names(workflows),
        workflow_prefixes: names(prefixes),
        ..Reach::default()
    })
}

#[tokio::test]
async fn a_page_or_a_search_reads_no_more_rows_for_all_that_it_leaves_out() {
    const MANY: usize = 2_500;
    let store = Arc::new(Watched::default());
    let rig = Rig::on(store.clone(), usize::MAX);
    rig.append("first", vec![Entry::Close(Outcome::Cancelled)]).await;
    let mut session = rig.engine.append_session(NS).await.unwrap();
    for first in (0..MANY).step_by(50) {
        let streams =
            (first..first + 50).flat_map(|it| [format!("many-{it}"), format!("big/topic/{it}")]);
        let appends = streams.map(|to| Append::new(stream(&to), vec![text(0)])).collect();
        session.submit(appends).await.unwrap().await.unwrap();
        rig.clock.advance(Duration::from_millis(5));
    }
    drop(session);
    rig.append("bigger", vec![job("q"); MANY]).await;
    let rig = packed(rig, store.clone()).await;
    let engine = &rig.engine;
    let index = rows(&store.rows, Space::Packed).into_iter().filter(|row| row.0[0] == RUN_INDEX);
    assert!(index.count() < MANY / 20, "runs that begin together do not share their rows");

    let take_rows_read = || std::mem::take(&mut *store.rows_read.lock());
    let page = || TwoWayRequest { limit: Some(10), ..TwoWayRequest::default() };
    let first_of = async |request| {
        take_rows_read();
        let run = engine
            .list_runs(NS, ListRuns { page: page(), ..request })
            .await
            .unwrap()
            .items
            .remove(0);
        (run.stream.workflow_id().into_owned(), take_rows_read() < 100)
    };
    assert_eq!(first_of(ListRuns::default()).await, ("bigger".into(), true));
    let rare = ListRuns { states: vec![StreamState::Cancelled], ..ListRuns::default() };
    assert_eq!(first_of(rare).await, ("first".into(), true));
    let narrow = ListRuns { within: reach(&["first"], &[]), ..ListRuns::default() };
    assert_eq!(first_of(narrow).await, ("first".into(), true));

    let jobs = ListRecentJobs { queue: name("q"), states: Vec::new(), page: page() };
    assert_eq!(engine.list_recent_jobs(NS, jobs).await.unwrap().items.len(), 10);
    assert!(take_rows_read() < 100);

    let search = Search { text: "big".into(), ..Search::default() };
    let found = engine.search(NS, search).await.unwrap().workflows;
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it.stream.as_str())),
        ["big/topic/0", "bigger/events"]
    );
    assert!(take_rows_read() < 1_000);

    // This reach has too many streams to be read by name, so it is picked out of the index.
    let wide = ListRuns { within: reach(&["first"], &["many-"]), ..ListRuns::default() };
    let listed = runs(engine, wide, 900).await.into_iter().map(|(run, _)| run);
    assert!(listed.eq((0..MANY).rev().map(|it| format!("many-{it}")).chain(["first".into()])));
}

#[tokio::test]
async fn recent_jobs_of_all_states_come_in_one_order_both_ways() {
    for rig in [Rig::in_memory(6_000), Rig::on_rocksdb(6_000), Rig::in_memory(usize::MAX)] {
        let (engine, mut random, mut expected) =
            (&rig.engine, fastrand::Rng::with_seed(1), Vec::new());
        for _ in 0..60 {
            rig.clock.advance(Duration::from_millis(random.u64(..2)));
            expected.insert(0, enqueue(engine, "q", JobOptions::default()).await);
        }
        for claimed in engine.claim(NS, claim_now("q", 45)).await.unwrap().jobs {
            match random.u8(..3) {
                0 => finish(engine, claimed.lease, Verdict::Complete(None)).await,
                1 => finish(engine, claimed.lease, Verdict::Fail { error: "no".into() }).await,
                _ => {}
            }
        }
        for states in [vec![], vec![JobState::Dead], vec![JobState::Ready, JobState::Succeeded]] {
            let mut wanted = Vec::new();
            for job in &expected {
                let state = engine.get_job(NS, JobRef { job: *job }).await.unwrap().state;
                wanted.extend((states.is_empty() || states.contains(&state)).then_some(*job));
            }
            let fetch = async |page| {
                let request = ListRecentJobs { queue: name("q"), states: states.clone(), page };
                engine.list_recent_jobs(NS, request).await.unwrap()
            };
            let listed = both_ways(5, fetch).await;
            assert_eq!(Vec::from_iter(listed.iter().map(|job| job.id)), wanted);
        }
    }
}
