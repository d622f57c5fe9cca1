//! Damages one packed row or commit group, of either format, as a disk would: its checksum fails.
//! Every answer must then be the right one, or an error that names the row's key.

#![no_main]

use std::sync::{Arc, LazyLock};

use anabranch_engine::{Engine, MemoryStore, maintenance};
use anabranch_fuzz::samples::{Choice, SAMPLES, index_of, with_changed_row};
use anabranch_fuzz::*;
use anabranch_types::*;

/// What each sample holds when it is whole.
static TRUTH: LazyLock<Vec<Truth>> = LazyLock::new(|| {
    let truth = |rows: &_| {
        let mut rig = open(Arc::new(store_of(Clone::clone(rows)))).unwrap();
        let streams = rig.run(streams).unwrap();
        let mut read = |info: StreamInfo| {
            let page = rig.run(async |it| it.read(NS, page_of(&info.stream, None)).await?.decode());
            (info, page.unwrap().records)
        };
        let streams = streams.into_iter().map(&mut read).collect();
        Truth { streams, listings: rig.run(listings).unwrap().map(Result::unwrap) }
    };
    SAMPLES.iter().map(truth).collect()
});

struct Truth {
    streams: Vec<(StreamInfo, Vec<Record>)>,
    listings: [String; 5],
}

libfuzzer_sys::fuzz_target!(|change: (Choice, Edit)| {
    let (choice @ (sample, ..), mut is_whole) = (change.0, false);
    let (store, key) = with_changed_row(choice, |key, stored| {
        let mut damaged = stored.to_vec();
        edit(&mut damaged, change.1);
        // The fuzzer learns from comparisons, so it can find the checksum of what it has written.
        is_whole = damaged.len() >= 4 && forged(key, &damaged, |_| ()) == damaged;
        damaged.into()
    });
    if is_whole {
        return;
    }
    let names_key = |text: &str| text.contains(&format!("at key {} ", key.escape_ascii()));
    let check_error = |error: Error| {
        assert!(*error.kind() == ErrorKind::Corrupt && names_key(error.message()), "{error}");
    };
    let mut rig = match open(store.clone()) {
        Ok(rig) => rig,
        Err(error) => return check_error(error),
    };

    let (truth, mut met_damage) = (&TRUTH[index_of(sample)], false);
    let mut note = |error| {
        met_damage = true;
        check_error(error);
    };
    for (listing, right) in rig.run(listings).unwrap().into_iter().zip(&truth.listings) {
        listing.map_or_else(&mut note, |listing| assert_eq!(listing, *right));
    }
    for (info, right) in &truth.streams {
        let mut records = Vec::new();
        let read = rig.run(async |engine| read_into(engine, info, &mut records).await);
        assert!(right.starts_with(&records) && (read.is_err() || records.len() == right.len()));
        read.unwrap_or_else(&mut note);
    }
    // A view reports a stream that it cannot read, and goes on without it.
    for (item, _) in rig.view("root", Start::Oldest).map_err(&mut note).unwrap_or_default() {
        let (_, right) = truth.streams.iter().find(|it| it.0.stream == item.place.stream).unwrap();
        assert!(!matches!(&item.event, Event::Record(record) if !right.contains(record)));
    }
    if met_damage {
        let problems = maintenance::verify(store, &|_| ()).unwrap().problems;
        assert!(problems.iter().any(|problem| names_key(problem)), "{problems:?}");
    }
});

/// All calls here are queries, so no timer runs and the store stays as it is.
fn open(store: Arc<MemoryStore>) -> Result<Stepped> {
    Stepped::open(store, 20_000, 100)
}

async fn streams(engine: &Engine) -> Result<Vec<StreamInfo>> {
    let list = |prefix: &str| ListStreams { prefix: prefix.into(), ..ListStreams::default() };
    let mut streams = engine.list_streams(NS, list("")).await?.items;
    streams.extend(engine.list_streams(NS, list(JOB_PREFIX)).await?.items);
    Ok(streams)
}

async fn listings(engine: &Engine) -> Result<[Result<String>; 5]> {
    fn shown(answer: Result<impl std::fmt::Debug>) -> Result<String> {
        answer.map(|answer| format!("{answer:?}"))
    }
    let (of, page) = (JobsOf::Queue(name("work")), PageRequest::default());
    Ok([
        shown(streams(engine).await),
        shown(engine.list_jobs(NS, ListJobs { of, states: Vec::new(), page }).await),
        shown(engine.list_queues(NS, ListQueues::default()).await),
        shown(engine.list_consumers(NS, ListConsumers::default()).await),
        shown(journals(engine).await),
    ])
}

/// The samples of format 1 have no such workflow.
async fn journals(engine: &Engine) -> Result<Vec<(JobInfo, JournalPage)>> {
    let (of, page) = (JobsOf::Workflow(name("durable")), PageRequest::default());
    let mut journals = Vec::new();
    for job in engine.list_jobs(NS, ListJobs { of, states: Vec::new(), page }).await?.items {
        let read = ReadJournal { job: job.id, from: 0, wait: None };
        journals.push((job, engine.read_journal(NS, read).await?));
    }
    Ok(journals)
}

/// Keeps the records that come before an error.
async fn read_into(engine: &Engine, info: &StreamInfo, records: &mut Vec<Record>) -> Result<()> {
    loop {
        let from = Some(info.floor + records.len() as u64);
        let page = engine.read(NS, page_of(&info.stream, from)).await?.decode()?;
        if page.records.is_empty() {
            return Ok(());
        }
        records.extend(page.records);
    }
}
