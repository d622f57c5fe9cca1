//! A stream is trimmed and then deleted by force, while producers enqueue jobs in it, workers run
//! those and enqueue more, and consumers are saved on it. Beside that, a namespace ages.

use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;
use futures::TryStreamExt;

use super::stage::{Stage, calmly};
use super::world::*;
use super::{aging, workers};
use crate::shorthand::text;

const DOOMED: &str = "doomed";

pub fn play(world: &World) {
    let (id, position) = &calmly(world, prepare(world));
    let mut stage = Stage::stormy(world);
    for producer in ["p", "q"] {
        stage.add(enqueue(world, *id, producer));
    }
    stage.add(save_consumers(world, position, "late"));
    stage.add(async {
        for _ in 0..world.dice.below(3) {
            trim(world).await;
        }
        delete(world, *id).await;
    });
    stage.add_workers(2, Vec::new());
    stage.run_to_end();
    calmly(world, check(world));
}

/// Gives the stream's id, and the position of its start.
async fn prepare(world: &World) -> (StreamId, FollowPosition) {
    aging::prepare(world).await;
    let engine = world.engine();
    // Jobs are released 256 at a time, so only a wide stream leaves any to a later step.
    let count = if world.dice.one_in(40) { 270 } else { 1 + world.dice.below(12) };
    let append = Append::new(stream(DOOMED), jobs(world, "first", count));
    let ack = engine.append(NS, append.clone()).await.unwrap();
    let id = ack.stream_id;
    world.told.borrow_mut().note_acknowledged(append, ack);
    let mut pages = engine.follow(NS, Follow::new(stream(DOOMED))).await.unwrap();
    let position = pages.try_next().await.unwrap().unwrap().position;
    save_consumers(world, &position, "early").await;
    (id, position)
}

fn jobs(world: &World, label: &str, count: usize) -> Vec<Entry> {
    let dice = &world.dice;
    let job = |index| {
        let payload = format!("{} {label} {index}", dice.pick(&["leaf", workers::PARENT]));
        let options = JobOptions {
            delay: dice.pick(&[Duration::ZERO, Duration::from_secs(10), YEAR]),
            key: dice.pick(&[None, None, Some(name("key"))]),
            ..JobOptions::default()
        };
        let (queue, payload) = (name(QUEUE), Data::text(payload));
        Entry::Job(Box::new(NewJob { queue, payload, link: None, options }))
    };
    (0..count).map(job).collect()
}

async fn enqueue(world: &World, id: StreamId, producer: &str) {
    for index in 0..world.dice.below(12) {
        let label = format!("{producer}{index}");
        let append = Append::new(stream(DOOMED), jobs(world, &label, 1 + world.dice.below(2)));
        let append =
            Append { stream_id: Some(id), producer: identity(&name(&label), 1, 0), ..append };
        match world.call(async |engine| engine.append(NS, append.clone()).await).await {
            Ok(ack) => world.told.borrow_mut().note_acknowledged(append, ack),
            Err(error) => return assert_eq!(*error.kind(), ErrorKind::Deleted, "{error}"),
        }
    }
}

async fn save_consumers(world: &World, position: &FollowPosition, prefix: &str) {
    for index in 0..world.dice.below(4) {
        let (name, position) = (name(&format!("{prefix}{index}")), position.clone());
        let save = SaveConsumer { stream: stream(DOOMED), name, position, version: 0, scope: None };
        if let Err(error) = world.call(async |it| it.save_consumer(NS, save.clone()).await).await {
            let is_gone = matches!(error.kind(), ErrorKind::Deleted | ErrorKind::Trimmed { .. });
            assert!(is_gone, "{error}");
        }
    }
}

/// Sends the trim only once. If its answer is lost, it must be done in full or not at all.
async fn trim(world: &World) {
    let StreamInfo { stream, floor, next, .. } = world.info(&stream(DOOMED)).await.unwrap();
    let before = next - world.dice.below(1 + (next - floor).min(8) as usize) as u64;
    let trim = Trim { stream: stream.clone(), stream_id: None, before, force: true };
    if let Some(trimmed) = unless_passing(world.engine().trim(NS, trim).await) {
        assert_eq!(trimmed.unwrap(), Trimmed { floor: before, stopped_by: None });
        assert_eq!(world.info(&stream).await.unwrap().floor, before, "a trim answered early");
    }
    check_none_is_half_done(world).await;
}

/// Repeats the delete only if it has not been committed.
async fn delete(world: &World, id: StreamId) {
    let delete = Delete { stream: stream(DOOMED), stream_id: Some(id), force: true };
    loop {
        pause().await;
        if let Some(deleted) = unless_passing(world.engine().delete(NS, delete.clone()).await) {
            deleted.unwrap();
            assert!(world.info(&delete.stream).await.is_err(), "a delete answered early");
        }
        check_none_is_half_done(world).await;
        if world.info(&delete.stream).await.is_err() {
            return;
        }
        let probe = Append::new(stream(DOOMED), vec![text("probe")]);
        let probed = world.call(async |engine| engine.append(NS, probe.clone()).await).await;
        assert!(probed.is_ok(), "a removal was left half done: {probed:?}");
    }
}

/// Only a removal cancels jobs here, and it ends by taking them out of their queue.
async fn check_none_is_half_done(world: &World) {
    world.settle().await;
    let cancelled = world.call(async |engine| counts(engine).await).await.unwrap().cancelled;
    assert_eq!(cancelled, 0, "a removal was left half done");
}

async fn counts(engine: &Engine) -> Result<JobCounts> {
    Ok(engine.get_queue(NS, QueueRef { queue: name(QUEUE) }).await?.counts)
}

async fn check(world: &World) {
    let engine = world.engine();
    assert_eq!(counts(&engine).await.unwrap(), JobCounts::default(), "jobs outlived their stream");
    let consumers = engine.list_consumers(NS, ListConsumers::default()).await.unwrap().items;
    assert!(consumers.is_empty(), "consumers outlived their stream: {consumers:?}");
    let job_streams = ListStreams { prefix: JOB_PREFIX.into(), ..ListStreams::default() };
    assert_eq!(engine.list_streams(NS, job_streams).await.unwrap().items, []);
    workers::check_payloads(&world.told.borrow());
}
