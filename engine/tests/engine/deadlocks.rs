//! Jobs that wait for each other in a circle are failed by name, and no others are.

use anabranch_engine::Engine;
use anabranch_types::*;

use crate::stepped::*;
use crate::worker::*;

fn run<T: 'static>(test: impl AsyncFnOnce(&Engine) -> Result<T> + 'static) -> T {
    Stepped::new(usize::MAX).run(test).unwrap()
}

/// Enqueues `count` jobs with the key `line` in the queue `keyed`, and gives the last.
async fn join_line(engine: &Engine, count: usize, after: &[JobId]) -> Result<JobId> {
    let options = JobOptions { key: Some(name("line")), after: after.into(), ..Default::default() };
    let jobs = vec![PlainJob { payload: Data::text("x"), options }; count];
    let enqueue = Enqueue { queue: name("keyed"), jobs, idempotency_key: None };
    Ok(engine.enqueue(NS, enqueue).await?.jobs[count - 1])
}

async fn key_holder(engine: &Engine) -> Result<Worker> {
    join_line(engine, 1, &[]).await?;
    Worker::claim(engine, "keyed").await
}

fn all(jobs: &[JobId]) -> Wait {
    for_streams(jobs.iter().copied().map(StreamRef::of_job))
}

fn any(jobs: &[JobId]) -> Wait {
    Wait { any: true, ..all(jobs) }
}

/// Has the job give up its worker for these waits. Gives its error if that kills it.
async fn suspend(engine: &Engine, worker: &mut Worker, waits: &[Wait]) -> Result<Option<String>> {
    for (key, wait) in waits.iter().enumerate() {
        worker.wait(&key.to_string(), wait.clone()).await?;
    }
    error_of(engine, worker.suspend().await?).await
}

async fn error_of(engine: &Engine, job: JobId) -> Result<Option<String>> {
    engine.cleaned().await?;
    let info = engine.get_job(NS, JobRef { job }).await?;
    assert!(matches!(info.state, JobState::Waiting | JobState::Dead), "{:?}", info.state);
    Ok(info.outcome.and_then(|outcome| String::from_utf8(outcome.data()?.bytes.to_vec()).ok()))
}

#[tokio::test]
async fn the_last_to_wait_in_a_circle_through_a_key_is_failed_whichever_that_is() {
    for parent_is_last in [false, true] {
        run(async move |engine| {
            let mut parent = key_holder(engine).await?;
            let mut child = Worker::start(engine, "run", "q").await?;
            let (p, c, g) = (parent.lease.job, child.lease.job, join_line(engine, 1, &[]).await?);
            let behind = format!("is behind job {p} with the key line");
            let mut order = [
                (
                    &mut parent,
                    c,
                    format!(
                        "job {p} would wait for ever: it waits for job {c}, which waits for job {g}, which {behind}"
                    ),
                ),
                (
                    &mut child,
                    g,
                    format!(
                        "job {c} would wait for ever: it waits for job {g}, which {behind}, which waits for job {c}"
                    ),
                ),
            ];
            order.rotate_left(parent_is_last.into());
            let [(first, awaited, _), (last, last_awaited, error)] = order;
            assert_eq!(suspend(engine, first, &[all(&[awaited])]).await?, None);
            assert_eq!(suspend(engine, last, &[all(&[last_awaited])]).await?, Some(error));
            // The parent has been woken, or else has left its key to the grandchild.
            let next = Worker::claim(engine, "keyed").await?.lease.job;
            assert_eq!(next, if parent_is_last { g } else { p });
            Ok(())
        });
    }
}

#[tokio::test]
async fn a_circle_is_found_however_long_the_line_or_wide_the_wait() {
    // Each of these is more than a search reads in one direction.
    for (in_line, waiters) in [(33_000, 0), (1_000, 5_000)] {
        let error = run(async move |engine| {
            let mut parent = key_holder(engine).await?;
            let mut child = Worker::start(engine, "run", "q").await?;
            let mut last = parent.lease.job;
            for _ in 0..in_line / 1_000 {
                last = join_line(engine, 1_000, &[]).await?;
            }
            for _ in 0..waiters / 1_000 {
                let jobs = vec![after_job("later", child.lease.job); 1_000];
                engine.append(NS, Append::new(stream("run"), jobs)).await?;
            }
            suspend(engine, &mut parent, &[all(&[child.lease.job])]).await?;
            suspend(engine, &mut child, &[all(&[last])]).await
        });
        assert!(error.unwrap().contains("with the key line"));
    }
}

#[tokio::test]
async fn a_circle_is_found_from_the_end_of_a_tree_that_is_too_large_to_search() {
    let error = run(async |engine| {
        let mut parent = key_holder(engine).await?;
        let mut children = Vec::new();
        for _ in 0..5 {
            let mut child = Worker::start(engine, "run", "q").await?;
            let gates = (0..7_000).map(|number| stream(&format!("gate-{number}")));
            let last = StreamRef::of_job(join_line(engine, 1, &[]).await?);
            suspend(engine, &mut child, &[for_streams(gates.chain([last]))]).await?;
            children.push(child.lease.job);
        }
        suspend(engine, &mut parent, &[all(&children)]).await
    });
    assert!(error.unwrap().contains("with the key line"));
}

#[tokio::test]
async fn a_wait_for_a_job_that_runs_after_the_waiter_is_a_circle() {
    let error = run(async |engine| {
        let mut parent = Worker::start(engine, "run", "q").await?;
        let next = parent.send("", vec![after_job("q", parent.lease.job)]).await?.jobs;
        suspend(engine, &mut parent, &[all(&next)]).await
    });
    assert!(error.unwrap().contains("would wait for ever"));
}

#[tokio::test]
async fn a_circle_that_closes_as_a_key_passes_on_is_found() {
    let error = run(async |engine| {
        let holder = key_holder(engine).await?;
        let mut waiter = Worker::start(engine, "run", "q").await?;
        let next = join_line(engine, 1, &[waiter.lease.job]).await?;
        let last = join_line(engine, 1, &[]).await?;
        assert_eq!(suspend(engine, &mut waiter, &[all(&[last])]).await?, None);
        holder.end(Verdict::Complete(None)).await?;
        error_of(engine, next).await
    });
    assert!(error.unwrap().contains("with the key line"));
}

#[tokio::test]
async fn a_circle_with_a_way_out_is_left_alone() {
    type Waits = fn(JobId, JobId, JobId) -> Vec<Wait>;
    let cases: [(Waits, bool); 8] = [
        (|stuck, _, _| vec![Wait { timeout_ms: Some(60_000), ..all(&[stuck]) }], false),
        (|stuck, _, _| vec![all(&[stuck]), for_signal("go")], false),
        (|stuck, free, _| vec![all(&[stuck]), all(&[free])], false),
        (|stuck, free, _| vec![any(&[stuck, free])], false),
        (|stuck, _, waits_for_free| vec![any(&[stuck, waits_for_free])], false),
        (|stuck, free, _| vec![all(&[stuck, free])], true),
        (|stuck, _, _| vec![any(&[stuck, stuck])], true),
        (|stuck, free, _| vec![all(&[stuck]), all(&[free, stuck])], true),
    ];
    // A long line makes the search go the other way.
    for in_line in [1, 200] {
        for (number, (waits, is_stuck)) in cases.into_iter().enumerate() {
            let error = run(async move |engine| {
                let mut parent = key_holder(engine).await?;
                let mut child = Worker::start(engine, "run", "q").await?;
                let free = Worker::start(engine, "run", "q").await?.lease.job;
                let later = Append::new(stream("run"), vec![after_job("q", free)]);
                let waits_for_free = engine.append(NS, later).await?.jobs[0];
                let stuck = join_line(engine, in_line, &[]).await?;
                suspend(engine, &mut child, &waits(stuck, free, waits_for_free)).await?;
                suspend(engine, &mut parent, &[all(&[child.lease.job])]).await
            });
            assert_eq!(error.is_some(), is_stuck, "case {number}, with {in_line} in line");
        }
    }
}
