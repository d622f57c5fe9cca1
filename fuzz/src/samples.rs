//! The stores whose rows the targets damage. Each has a tree whose root is the stream `root`.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anabranch_engine::MemoryStore;
use anabranch_engine::store::Rows;
use anabranch_types::*;
use bytes::Bytes;

use crate::shorthand::*;
use crate::simulation::checkpoints::is_checkpoint;
use crate::simulation::dump::DUMPS;
use crate::stepped::Stepped;
use crate::worker::fill_journals;

/// Every tag of `schema/keys.rs`, except those of the feed, and that of push targets, which only a
/// server can set.
const TAGS: &[u8] = b"#RhHslcpAqDjeWJSwvadrxkKuozVX";
const JOURNAL_PARTS: &[u8] = b"jgGiuUkwtn";

/// The journal's rows and the packed rows of each store. The first has all its rows packed, the
/// second has the same ones in its journal, and the others are of format 1.
pub static SAMPLES: LazyLock<Vec<[Rows; 2]>> = LazyLock::new(|| {
    let store = Arc::new(MemoryStore::default());
    let mut rig = Stepped::open(store.clone(), usize::MAX, 1).unwrap();
    fill(&mut rig);
    // The cascade below closes this stream, and leaves the pass over its waiters undone.
    rig.run(async |engine| fill_journals(engine, "x").await).unwrap();
    leave_sweeps_unfinished(&mut rig);
    let journalled = all_rows(&store);
    // The writer's first turn packs the journal, before it changes anything.
    let _ = Stepped::open(store.clone(), 1, 1).unwrap().run_for(1, async |it| it.cleaned().await);
    let [_, packed] = all_rows(&store);

    for tag in TAGS {
        assert!(
            packed.iter().any(|(key, _)| key[0] == *tag),
            "no row has the tag {}",
            *tag as char
        );
    }
    for part in JOURNAL_PARTS {
        let is_found = packed.iter().any(|(key, _)| key[0] == b's' && key[9] == *part);
        assert!(is_found, "no journal has a row of the kind {}", *part as char);
    }
    assert!(packed.iter().any(|(key, _)| is_checkpoint(key)), "no view has a checkpoint");
    let is_chunk = |key: &Bytes| key[0] == b's' && key[9] == b'c';
    assert!(packed.iter().any(|(key, chunk)| is_chunk(key) && chunk[0] != 0), "none is compressed");
    let format_1 = DUMPS.iter().map(|dump| dump.rows.clone());
    [[Rows::new(), packed], journalled].into_iter().chain(format_1).collect()
});

/// Which sample, whether a packed row or a commit group, and which one.
pub type Choice = (u8, bool, u16);

/// Gives a sample in which `change` has replaced one value, and that value's key.
pub fn with_changed_row(
    (sample, is_packed, row): Choice,
    change: impl FnOnce(&Bytes, &Bytes) -> Bytes,
) -> (Arc<MemoryStore>, Bytes) {
    let mut spaces = SAMPLES[index_of(sample)].clone();
    let rows = &mut spaces[usize::from(is_packed || spaces[0].is_empty())];
    let row = usize::from(row) % rows.len();
    let (key, stored) = &mut rows[row];
    *stored = change(key, stored);
    let key = key.clone();
    (Arc::new(store_of(spaces)), key)
}

/// Half of all choices go to the current format.
pub fn index_of(sample: u8) -> usize {
    let sample = usize::from(sample);
    if sample < 128 { sample % 2 } else { 2 + sample % DUMPS.len() }
}

fn job_with(link: Option<Name>, options: JobOptions) -> Entry {
    Entry::Job(Box::new(NewJob { queue: name("work"), payload: Data::text("work"), link, options }))
}

fn fill(rig: &mut Stepped) {
    let minute = Duration::from_mins(1);
    let keyed = |link| job_with(link, JobOptions { key: Some(name("k")), ..JobOptions::default() });
    let delayed = JobOptions { delay: minute, unique: Some(name("u")), ..JobOptions::default() };
    let join = Entry::Join(Join { name: name("c"), until: None });
    let tokens = (0..30).map(|n| batch("a", "p", (1, n), vec![text(format!("token number {n}"))]));
    let tree = [
        batch("root", "p", (1, 0), vec![text("x"), link("c", "b"), keyed(Some(name("j")))]),
        batch("root", "p", (2, 0), vec![keyed(None), job_with(None, delayed), job("work")]),
        batch("root", "q", (1, 0), vec![link("t", "a")]),
        batch("root", "p", (2, 1), vec![join, text("x")]),
        batch("b", "p", (1, 0), vec![text("x"), Entry::Close(Outcome::Cancelled)]),
    ];
    rig.run(async |engine| {
        let appends = tokens.chain(tree).collect();
        engine.append_session(NS).await?.submit(appends).await?.await?;
        let changes = QueueChanges { rate: Some(5), ..QueueChanges::default() };
        engine.configure_queue(NS, ConfigureQueue { queue: name("work"), changes }).await?;
        engine.claim(NS, claim_now("work", 1)).await?;

        let jobs = vec![PlainJob { payload: Data::text("plain"), options: JobOptions::default() }];
        let enqueue = Enqueue { queue: name("work"), jobs, idempotency_key: Some(name("once")) };
        let job = engine.enqueue(NS, enqueue).await?.jobs[0];
        engine.cancel_job(NS, JobRef { job }).await?;

        let settings = StreamSettings {
            content_type: None,
            expiry: Some(Expiry::At(Timestamp(1 << 51))),
            tag: 0,
        };
        let create = CreateStream { stream: stream("c"), settings, entries: vec![text("x")] };
        engine.create_stream(NS, create).await?;
        engine
            .trim(NS, Trim { stream: stream("a"), stream_id: None, before: 2, force: false })
            .await?;
        engine
            .set_age_limit(NS, SetAgeLimit { stream: Some(stream("c")), max_age: Some(minute) })
            .await
    })
    .unwrap();
    let (_, position) = rig.view("root", Start::Oldest).unwrap().remove(3);
    let save =
        SaveConsumer { stream: stream("root"), name: name("c"), position, version: 0, scope: None };
    rig.run(async |engine| engine.save_consumer(NS, save).await).unwrap();
}

/// Commits only the first step of a cascade and of a forced delete.
fn leave_sweeps_unfinished(rig: &mut Stepped) {
    let parent = job_with(Some(name("j")), JobOptions::default());
    let entries = [("x", vec![link("y", "y")]), ("y", vec![link("x", "x"), parent])];
    for (to, entries) in entries.into_iter().chain([("doomed", vec![job("other")])]) {
        rig.run(async |engine| engine.append(NS, Append::new(stream(to), entries)).await).unwrap();
    }
    rig.run(async |engine| {
        let job = engine.claim(NS, claim_now("other", 1)).await?.jobs[0].lease.job;
        let child =
            batch(StreamRef::of_job(job).as_str(), &Name::WORKER, (1, 0), vec![self::job("other")]);
        engine.append(NS, child).await
    })
    .unwrap();
    let within = Some(Reach { all_workflows: true, ..Reach::default() });
    let cancel = Cancel { stream: stream("x"), cascade: true, within };
    let delete = Delete { stream: stream("doomed"), stream_id: None, force: true };
    let both =
        rig.run_for(1, async |it| futures::try_join!(it.cancel(NS, cancel), it.delete(NS, delete)));
    assert!(both.is_err());
}
