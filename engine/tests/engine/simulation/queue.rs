//! Workers wait in line on a queue that has delays, groups, debounce and limits, and that is paused
//! now and then. The jobs' own streams then show when each attempt began and ended, which is held to
//! the true time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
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
        group_concurrency: Some(dice.pick(&[0, 1, 2])),
        group_rate: Some(dice.pick(&[0, 0, 1, 2])),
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
            let group = dice.pick(&[None, Some("a"), Some("b")]).map(name);
            let time = Duration::from_secs(3);
            let debounce = dice.one_in(4).then(|| Debounce { key: name("burst"), time, max: None });
            PlainJob {
                payload,
                options: JobOptions { delay, group, debounce, ..Default::default() },
            }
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

async fn check(world: &World, settings: &QueueSettings, mut jobs: Vec<(JobId, PlainJob)>) {
    // Batches that share a reading of the clock are stamped a few nanoseconds apart.
    let shortest_lease = settings.lease - Duration::from_millis(1);
    let (engine, mut by_group) = (world.engine(), BTreeMap::<_, Vec<_>>::new());
    let mut bursts = Vec::new();
    jobs.sort_by_key(|(job, _)| *job);
    for (job, PlainJob { payload, options }) in jobs {
        let info = engine.get_job(NS, JobRef { job }).await.unwrap();
        let (attempts, enqueued) = (attempts(world, job).await, world.time.at(info.enqueued));
        let started = attempts.first().map(|attempt| attempt.start.passed);
        if let Some(debounce) = &options.debounce {
            assert_eq!(started.is_none(), info.state == JobState::Cancelled, "debounced job {job}");
            assert!(started.is_none_or(|it| it - enqueued.passed >= debounce.time), "job {job}");
            bursts.push((enqueued.passed, started));
            if started.is_none() {
                continue;
            }
        }
        let waited = started.unwrap() - enqueued.passed;
        assert!(waited >= options.delay, "job {job} started before its delay was over");
        for failure in info.failures.iter().filter(|it| it.cause != FailureCause::Error) {
            let began = &attempts[failure.attempt as usize - 1].start;
            let held = world.time.at(failure.time).served - began.served;
            assert!(held >= shortest_lease, "job {job} lost its lease early, after {held:?}");
        }
        let outcome = info.outcome.unwrap();
        assert!(outcome.data().unwrap().bytes.starts_with(&payload.bytes), "job {job}'s payload");
        let spans = attempts.iter().map(|attempt| attempt.start.passed..attempt.end.passed);
        by_group.entry(options.group).or_default().extend(spans);
    }
    check_bursts(&bursts);
    let all: Vec<_> = by_group.values().flatten().cloned().collect();
    check_limits(all, settings.concurrency, settings.rate, settings.rate_period);
    for spans in by_group.into_values() {
        check_limits(spans, settings.group_concurrency, settings.group_rate, settings.rate_period);
    }
}

/// Takes the times at which each debounced job was enqueued and first started, in order.
fn check_bursts(jobs: &[(Duration, Option<Duration>)]) {
    assert!(jobs.last().is_none_or(|(_, started)| started.is_some()), "nothing replaced a job");
    for pair in jobs.windows(2) {
        let ((_, started), (next_enqueued, _)) = (pair[0], pair[1]);
        assert!(started.is_none_or(|it| it <= next_enqueued), "a job ran after it was replaced");
    }
}

fn check_limits(mut attempts: Vec<Range<Duration>>, concurrency: u32, rate: u32, period: Duration) {
    attempts.sort_by_key(|attempt| attempt.start);
    let rate = rate as usize;
    for run in attempts.windows(rate + 1).filter(|_| rate > 0) {
        assert!(run[rate].start - run[0].start >= period, "the rate limit was broken at {run:?}");
    }
    for attempt in attempts.iter().filter(|_| concurrency > 0) {
        let running = attempts.iter().filter(|other| other.contains(&attempt.start)).count();
        assert!(running <= concurrency as usize, "{running} jobs ran at once at {attempt:?}");
    }
}

/// When each attempt of a finished job began and ended.
async fn attempts(world: &World, job: JobId) -> Vec<Range<TrueTime>> {
    // The engine's own records come in pairs: a start, and then a failure, a release or the close.
    let is_from_engine = |record: &&Record| match &record.body {
        Body::Data(data) => data.headers.iter().any(|(name, _)| name == JOB_EVENT_HEADER),
        body => matches!(body, Body::Close(_)),
    };
    let records = read_all(&world.engine(), &StreamRef::of_job(job)).await;
    let times: Vec<_> = records.iter().filter(is_from_engine).map(|record| record.time).collect();
    times.chunks_exact(2).map(|pair| world.time.at(pair[0])..world.time.at(pair[1])).collect()
}
