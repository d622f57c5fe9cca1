//! Producers fill a tree of streams that link each other, beside followers, a consumer, workers,
//! trims and deletes. The store is then held to what each was told, through the public calls alone.

use std::collections::BTreeMap;

use anabranch_engine::Engine;
use anabranch_types::*;
use futures::future::join_all;
use futures::{FutureExt, TryStreamExt};

use super::dump::{Dump, Seen};
use super::stage::{Stage, calmly};
use super::world::*;
use super::{readers, workers, writers};
use crate::model::{self, DEFAULT_LIMITS, Log, Shown, Stamp, assert_same};

/// With a dump, the actors go on from where they were when it was made.
pub fn play(world: &World, dump: Option<&Dump>) {
    let mut stage = Stage::stormy(world);
    for name in TREE.into_iter().chain([INBOX]) {
        stage.add(writers::fill(world, name));
    }
    for index in 0..3 {
        stage.add(readers::follow(world, dump.map(|dump| &dump.followers[index])));
    }
    // Two copies of one consumer, as when a deploy overlaps.
    stage.add(join_all([0, 1].map(|_| readers::consume(world))).map(drop));
    stage.add(writers::trim(world));
    stage.add(writers::write_and_delete(world));
    stage.add_workers(3, dump.into_iter().flat_map(Dump::held).collect());
    stage.run();

    // Workers stay on, for the jobs that no follower waited for.
    stage.add(await_jobs(world));
    stage.run_to_end();
    world.restart();
    calmly(world, check(world));
}

/// Each job, with its payload and whether its record may have been trimmed.
fn jobs(told: &Told) -> Vec<(JobId, Data, bool)> {
    let mut jobs = Vec::new();
    for batch @ (append, ack) in told.acknowledged.values().flatten() {
        let may_be_trimmed = append.stream == stream(INBOX) && ack.first < told.inbox_floor;
        jobs.extend(workers::jobs_of(batch).map(|(id, data)| (id, data, may_be_trimmed)));
    }
    jobs
}

async fn await_jobs(world: &World) {
    let jobs = jobs(&world.told.borrow());
    for (job, _, may_be_trimmed) in jobs {
        let awaited = world.await_close(&StreamRef::of_job(job)).await;
        assert!(awaited.map_or(may_be_trimmed, |awaited| awaited.outcome.is_some()), "job {job}");
    }
}

async fn check(world: &World) {
    let (engine, told) = (world.engine(), world.told.take());
    for (stream, acknowledged) in &told.acknowledged {
        check_stream(&engine, stream, acknowledged, &told).await;
    }
    check_views(world, &told.views).await;
    check_jobs(&engine, &told).await;
    world.told.replace(told);
}

/// What a stream must hold: each acknowledged batch at its offsets, the marks of new attempts, and
/// nothing else.
fn expected_bodies(acknowledged: &[(Append, Ack)]) -> Vec<Body> {
    let mut batches: Vec<_> = acknowledged.iter().collect();
    batches.sort_by_key(|(_, ack)| ack.first);
    let (mut bodies, mut last_of) = (Vec::new(), BTreeMap::new());
    for (append, ack) in batches {
        let BatchIdentity { id, attempt, sequence, .. } = append.producer.clone().unwrap();
        let last = last_of.insert(id, (attempt, sequence));
        assert!(last < Some((attempt, sequence)), "a producer's batches are out of order");
        if last.is_some_and(|(earlier, _)| earlier < attempt) {
            bodies.push(Body::Superseded);
        }
        assert_eq!(ack.first, bodies.len() as u64, "acknowledged ranges overlap, or leave a hole");
        let mut jobs = ack.jobs.iter();
        bodies.extend(append.entries.decode().map(|entry| match entry {
            Entry::Data(data) => Body::Data(data),
            Entry::Open(link) => Body::Open(link.starting_at(0)),
            Entry::Join(join) => Body::Join(join),
            Entry::Close(outcome) => Body::Close(outcome),
            Entry::Job(job) => {
                let NewJob { queue, payload, link, .. } = *job;
                Body::Job(Box::new(JobRecord { id: *jobs.next().unwrap(), queue, payload, link }))
            }
        }));
    }
    bodies
}

async fn check_stream(engine: &Engine, name: &StreamRef, batches: &[(Append, Ack)], told: &Told) {
    let bodies = |records: Vec<Record>| records.into_iter().map(|it| it.body).collect::<Vec<_>>();
    let mut expected = expected_bodies(batches);
    if *name == stream(INBOX) {
        let copy = |body| Body::Data(Data::text(format!("{body:?}")));
        let copies: Vec<_> = expected.iter().map(copy).collect();
        assert_eq!(
            bodies(read_all(engine, &stream(COPIES)).await),
            copies,
            "the consumer's copies"
        );
        expected.drain(..told.inbox_floor as usize);
    }
    assert_eq!(bodies(read_all(engine, name).await), expected, "stream {name}");
}

/// The model's view of the streams of the tree, and of their jobs, as the store holds them.
async fn modelled_view(world: &World) -> Vec<Shown> {
    let (mut log, mut streams) = (Log::default(), Vec::from(TREE.map(stream)));
    while let Some(stream) = streams.pop() {
        let records = read_all(&world.engine(), &stream).await;
        for (Record { body, .. }, stamp) in records.into_iter().zip(world.stamps(&stream)) {
            if let Body::Job(job) = &body {
                streams.push(StreamRef::of_job(job.id));
            }
            log.push(&stream, stamp, body);
        }
    }
    model::replay(&log, &stream(TREE[0]), DEFAULT_LIMITS, Stamp::MAX)
}

async fn check_views(world: &World, views: &[(Vec<Seen>, View)]) {
    let engine = &world.engine();
    let pages = engine.follow(NS, Follow::new(stream(TREE[0]))).await.unwrap();
    let pages: Vec<_> = pages.try_collect().await.unwrap();
    let items = pages.iter().flat_map(|page| page.items.decode().unwrap());
    let replay: View = items.map(|item| (item.place, item.event)).collect();
    let shown: Vec<_> = replay.iter().map(|(place, event)| Shown::of(place, event)).collect();
    assert_same(&shown, &modelled_view(world).await, "the replay");
    assert!(!views.is_empty());
    for (seen, view) in views {
        let (before, rest) = replay.split_at(replay.len().saturating_sub(view.len()));
        assert_eq!(view, rest, "a live view and the replay");
        let before = before.iter().map(|(place, event)| match event {
            Event::Record(record) => (place.stream.clone(), Some(record.offset)),
            Event::Report(_) => (place.stream.clone(), None),
        });
        assert_eq!(*seen, Vec::from_iter(before), "a view that was resumed, and the replay");
    }

    let mut shown = BTreeMap::<_, Vec<_>>::new();
    for (place, event) in replay {
        if let Event::Record(record) = event {
            shown.entry(place.stream.clone()).or_default().push(record);
        }
    }
    for (name, records) in shown {
        let stored = read_all(engine, &name).await;
        assert!(stored.starts_with(&records), "the view skips or repeats records of {name}");
        assert!(name != stream(TREE[0]) || stored == records, "the view lacks some of the root");
    }
}

async fn check_jobs(engine: &Engine, told: &Told) {
    let (jobs, mut counts) = (jobs(told), JobCounts::default());
    for (job, _) in &told.leases {
        assert!(jobs.iter().any(|(id, ..)| id == job), "job {job} ran, and was never enqueued");
    }
    for (id, payload, may_be_trimmed) in jobs.iter().cloned() {
        let endings = &told.endings[&id];
        let accepted: Vec<_> = endings.iter().filter(|(_, accepted)| *accepted).collect();
        assert!(!endings.is_empty() && accepted.len() <= 1, "job {id} ended as {endings:?}");
        let info = match engine.get_job(NS, JobRef { job: id }).await {
            Err(_) if may_be_trimmed => continue,
            info => info.unwrap(),
        };
        *counts.of(info.state) += 1;
        let outcome = info.outcome.unwrap();
        assert!(outcome.data().unwrap().bytes.starts_with(&payload.bytes), "job {id}'s payload");
        assert!(endings.contains(&(outcome.clone(), false)), "no worker sent {outcome:?}");
        assert!(accepted.iter().all(|(said, _)| *said == outcome), "job {id} has two outcomes");

        let records = read_all(engine, &StreamRef::of_job(id)).await;
        let close = records.iter().position(|record| matches!(record.body, Body::Close(_)));
        assert_eq!(close, Some(records.len() - 1), "job {id} has one close, at the end");
    }
    let queue = engine.get_queue(NS, QueueRef { queue: name(QUEUE) }).await;
    assert_eq!(queue.map(|queue| queue.counts).unwrap_or_default(), counts);
}
