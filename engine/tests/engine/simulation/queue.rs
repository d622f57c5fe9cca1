//! Workers wait in line on a queue that has delays and limits, and that is paused now and then. The
//! jobs' own streams then show when each attempt began and ended, which is held to the true time.

use std::cell::RefCell;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;

use super::stage::{Stage, calmly};
use super::time::TrueTime;
use super::world::*;

pub fn play(world: &World) {
    let (dice, enqueued) = (&world.dice, RefCell::default());
    let changes = QueueChanges {
        rate: Some(dice.pick(&[0, 1, 3])),
        rate_period: Some(Duration::from_secs(dice.pick(&[1, 5, 60]))),
        concurrency: Some(dice.pick(&[0, 0, 2])),
        max_attempts: Some(u32::MAX),
        max_backoff: Some(Duration::from_secs(20)),
        keep_finished: Some(YEAR),
        ..QueueChanges::default()
    };
    let settings = calmly(world, configure(world, changes));
    let mut stage = Stage::stormy(world);
    for producer in ["p", "q"] {
        stage.add(enqueue_and_await(world, producer, &enqueued));
    }
    stage.add(pause_now_and_then(world));
    stage.add_workers(1 + dice.below(6), Vec::new());
    stage.run_to_end();
    calmly(world, check(world, &settings, enqueued.take()));
}

async fn configure(world: &World, changes: QueueChanges) -> QueueSettings {
    let request = ConfigureQueue { queue: name(QUEUE), changes };
    let configure = async |engine: &Engine| engine.configure_queue(NS, request.clone()).await;
    world.call(configure).await.unwrap().settings
}

async fn pause_now_and_then(world: &World) {
    for _ in 0..world.dice.below(3) {
        for paused in [true, false] {
            world.dawdle().await;
            configure(world, QueueChanges { paused: Some(paused), ..QueueChanges::default() })
                .await;
        }
    }
}

async fn enqueue_and_await(world: &World, producer: &str, all: &RefCell<Vec<(JobId, PlainJob)>>) {
    let (dice, mut own) = (&world.dice, Vec::new());
    for batch in 0..1 + dice.below(3) {
        let job = |index| {
            let delay = Duration::from_millis(dice.pick(&[0, 0, 700, 5_000, 60_000]));
            let payload = Data::text(format!("{producer} {batch} {index}"));
            PlainJob { payload, options: JobOptions { delay, ..JobOptions::default() } }
        };
        let jobs = (0..1 + dice.below(3)).map(job).collect();
        let idempotency_key = Some(name(&format!("{producer}{batch}")));
        let enqueue = Enqueue { queue: name(QUEUE), jobs, idempotency_key };
        let enqueued = world.call(async |engine| engine.enqueue(NS, enqueue.clone()).await).await;
        own.extend(enqueued.unwrap().jobs.into_iter().zip(enqueue.jobs));
        world.dawdle().await;
    }
    for (job, _) in &own {
        world.await_close(&StreamRef::of_job(*job)).await.unwrap();
    }
    all.borrow_mut().extend(own);
}

async fn check(world: &World, settings: &QueueSettings, jobs: Vec<(JobId, PlainJob)>) {
    // Batches that share a reading of the clock are stamped a few nanoseconds apart.
    let shortest_lease = settings.lease - Duration::from_millis(1);
    let (engine, mut all_starts) = (world.engine(), Vec::new());
    for (job, PlainJob { payload, options }) in jobs {
        let info = engine.get_job(NS, JobRef { job }).await.unwrap();
        let starts = starts(world, job).await;
        let waited = starts[0].passed - world.time.at(info.enqueued).passed;
        assert!(waited >= options.delay, "job {job} started before its delay was over");
        for failure in info.failures.iter().filter(|it| it.cause != FailureCause::Error) {
            let held =
                world.time.at(failure.time).served - starts[failure.attempt as usize - 1].served;
            assert!(held >= shortest_lease, "job {job} lost its lease early, after {held:?}");
        }
        let outcome = info.outcome.unwrap();
        assert!(outcome.data().unwrap().bytes.starts_with(&payload.bytes), "job {job}'s payload");
        all_starts.extend(starts.iter().map(|start| start.passed));
    }
    all_starts.sort();
    let rate = settings.rate as usize;
    for run in all_starts.windows(rate + 1).filter(|_| rate > 0) {
        assert!(run[rate] - run[0] >= settings.rate_period, "the rate limit was broken at {run:?}");
    }
}

/// When each attempt of a job began.
async fn starts(world: &World, job: JobId) -> Vec<TrueTime> {
    let is_start = |record: &&Record| match &record.body {
        Body::Data(data) => data
            .headers
            .iter()
            .any(|(name, value)| name == JOB_EVENT_HEADER && value == job_event::STARTED),
        _ => false,
    };
    let records = read_all(&world.engine(), &StreamRef::of_job(job)).await;
    records.iter().filter(is_start).map(|record| world.time.at(record.time)).collect()
}
