//! Holds each job's journal and output to its script, once every job has ended.

use std::collections::{BTreeMap, BTreeSet};

use anabranch_types::*;

use super::script::*;
use crate::simulation::world::*;

pub async fn check(cast: &Cast<'_>) {
    let (world, engine) = (cast.world, cast.world.engine());
    for (called, chain) in cast.chains.take() {
        let (mut records, job) = (Vec::new(), *chain.last().unwrap());
        let mut view = Vec::new();
        for stream in chain.into_iter().map(StreamRef::of_job) {
            let own = read_all(&engine, &stream).await;
            for record in &own {
                view.push((stream.clone(), record.clone()));
                if let Body::Open(StreamLink { stream: child, .. }) = &record.body
                    && child.job().is_none()
                {
                    let records = read_all(&engine, child).await;
                    let is_closed = matches!(records.last().unwrap().body, Body::Close(_));
                    assert!(is_closed, "the child stream {child} was left open");
                    view.extend(records.into_iter().map(|record| (child.clone(), record)));
                }
            }
            records.push(own);
        }
        let journal =
            engine.read_journal(NS, ReadJournal { job, from: 0, wait: None }).await.unwrap();
        let JobInfo { state, waits, .. } = engine.get_job(NS, JobRef { job }).await.unwrap();
        assert!(state.is_final() && waits.is_empty() && !journal.more, "job {job} has not ended");
        check_each_ends_once(job, &journal.entries);
        check_signals(job, &journal.entries, &records);
        check_deadlines(world, job, &records);
        check_output(job, &view, pieces(&cast.script(&called)), state == JobState::Succeeded);
    }
}

fn check_each_ends_once(job: JobId, journal: &[JournalEntry]) {
    use JournalEvent::*;
    let (mut open, mut ended, mut finished) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for JournalEntry { key, event, .. } in journal {
        match event {
            Waiting => _ = open.insert(key),
            Closed => {
                assert!(open.contains(key), "{key} of {job} was told of a close after its end")
            }
            Woken | Signalled | TimedOut => {
                assert!(open.remove(key) && ended.insert(key), "a wait ended twice: {key} of {job}")
            }
            Forgotten => _ = (open.remove(key), ended.remove(key)),
            Finished => assert!(finished.insert(key), "a finished step ran again: {key} of {job}"),
            Raised | Caught | Sealed => {}
        }
    }
}

fn check_signals(job: JobId, journal: &[JournalEntry], records: &[Vec<Record>]) {
    let mut taken = Vec::new();
    for JournalEntry { key, event, data, .. } in journal {
        match event {
            JournalEvent::Signalled => taken.push((key, data.as_ref().unwrap())),
            JournalEvent::Forgotten => taken.retain(|(by, _)| *by != key),
            _ => {}
        }
    }
    let taken = taken.into_iter().map(|(_, signal)| signal).collect();
    let stored = events(records).filter(|(event, ..)| *event == job_event::SIGNAL);
    for signals in [taken, Vec::from_iter(stored.map(|(_, data, _)| data))] {
        let is_in_order = (0..).zip(&signals).all(|(number, it)| text_of(it).parse() == Ok(number));
        assert!(is_in_order, "a signal was lost, doubled or out of order: {job} has {signals:?}");
    }
}

fn check_deadlines(world: &World, job: JobId, records: &[Vec<Record>]) {
    let mut deadlines = BTreeMap::new();
    for (event, data, Record { time, author, .. }) in events(records) {
        let now = || world.time.at(*time).passed;
        if event == JournalEvent::Waiting.word() {
            let (_, key) = author.as_ref().unwrap().producer.split_once('/').unwrap();
            let wait: Wait = serde_json::from_slice(&data.bytes).unwrap();
            deadlines.insert(key, wait.timeout().map(|timeout| now() + timeout));
        } else if event == JournalEvent::TimedOut.word() {
            let key = data.header(WAIT_HEADER).unwrap();
            assert!(deadlines[key].is_some_and(|it| it <= now()), "{key} of {job} timed out early");
        }
    }
}

/// A job that was cancelled has only the first pieces of each scope.
fn check_output(
    job: JobId,
    view: &[(StreamRef, Record)],
    all: BTreeMap<String, usize>,
    is_whole: bool,
) {
    let mut counts = BTreeMap::new();
    for piece in shown(view) {
        let (scope, number) = piece.split_once(' ').unwrap();
        let count = counts.entry(scope.to_owned()).or_default();
        *count += 1;
        assert_eq!(number.parse(), Ok(*count), "a reader of {job} sees the wrong piece: {piece}");
    }
    assert!(!is_whole || counts == all, "a reader of {job} misses a piece: {counts:?} of {all:?}");
}

/// The output that is left to a reader who applies `superseded`.
fn shown(view: &[(StreamRef, Record)]) -> impl Iterator<Item = &str> {
    let mut shown = Vec::new();
    for (stream, Record { author, body, .. }) in view {
        match (author, body) {
            (Some(author), Body::Data(data)) if data.header(JOB_EVENT_HEADER).is_none() => {
                shown.push((stream, author, text_of(data)))
            }
            (Some(by), Body::Superseded) => {
                shown.retain(|(source, author, _)| !by.supersedes(stream, author, source))
            }
            _ => {}
        }
    }
    shown.into_iter().map(|(.., piece)| piece)
}

fn events(records: &[Vec<Record>]) -> impl Iterator<Item = (&str, &Data, &Record)> {
    records.iter().flatten().filter_map(|record| match &record.body {
        Body::Data(data) => Some((data.header(JOB_EVENT_HEADER)?, data, record)),
        _ => None,
    })
}
