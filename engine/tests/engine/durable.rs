//! The edges of steps, waits and successors: what meets them in one commit, their limits, and their cost.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anabranch_engine::Engine;
use anabranch_types::*;
use futures::FutureExt;

use crate::stepped::*;
use crate::worker::*;

const DAY: Duration = Duration::from_hours(24);

fn rig() -> Stepped {
    Stepped::new(300_000)
}

async fn state(engine: &Engine, job: JobId) -> Result<JobState> {
    engine.cleaned().await?;
    Ok(engine.get_job(NS, JobRef { job }).await?.state)
}

async fn delete(engine: &Engine, stream: StreamRef, force: bool) -> Result<()> {
    engine.delete(NS, Delete { stream, stream_id: None, force }).await
}

#[track_caller]
fn refused<T>(answer: Result<T>, kind: ErrorKind, words: &str) {
    let error = answer.err().unwrap();
    assert!(*error.kind() == kind && error.message().contains(words), "{error}");
}

fn gates(count: usize) -> Wait {
    for_streams((0..count).map(|number| stream(&format!("gate-{number}"))))
}

#[tokio::test]
async fn a_job_can_enqueue_another_to_run_after_itself() {
    let test = async |engine: &Engine| {
        let mut worker = Worker::start(engine, "run", "q").await?;
        let next = worker.send("", vec![after_job("q", worker.lease.job)]).await?.jobs[0];
        assert_eq!(state(engine, next).await?, JobState::Waiting);
        worker.end(Verdict::Complete(None)).await?;
        state(engine, next).await
    };
    assert_eq!(rig().run(test), Ok(JobState::Ready));
}

#[tokio::test]
async fn steps_that_finish_together_share_one_sync_with_their_output() {
    let mut rig = Stepped::new(usize::MAX);
    let lease = rig.run(async |engine| Worker::start(engine, "run", "q").await).unwrap().lease;
    rig.settle();
    let before = rig.disk.commits.load(Relaxed);
    let finished = || journal_record(JournalEvent::Finished, Data::text("result"));
    let batches = [("a", text("x")), ("b", text("y")), ("a", finished()), ("b", finished())];
    let appends = (0..).zip(batches).map(|(at, (key, it))| by_worker(lease, key, at, vec![it]));
    let appends = appends.collect();
    let send = async |it: &Engine| it.append_session(NS).await?.submit(appends).await?.await;
    assert!(rig.run(send).unwrap().iter().all(Result::is_ok));
    rig.settle();
    assert_eq!(rig.disk.commits.load(Relaxed), before + 1);
}

#[tokio::test]
async fn forgetting_an_error_leaves_the_output_of_an_inner_step_whose_error_stands() {
    let test = async |engine: &Engine| {
        let mut worker = Worker::start(engine, "run", "q").await?;
        for step in ["outer/inner", "outer"] {
            worker.send(step, vec![text(step)]).await?;
            worker.note(step, JournalEvent::Raised).await?;
            worker.note(step, JournalEvent::Caught).await?;
        }
        worker.note("outer", JournalEvent::Forgotten).await?;
        worker.end(Verdict::Release).await?;
        let job = Worker::claim(engine, "q").await?.lease.job;
        engine.read(NS, page_of(&StreamRef::of_job(job), None)).await?.decode()
    };
    let records = rig().run(test).unwrap().records.into_iter();
    let superseded = records.filter(|record| record.body == Body::Superseded);
    let authors: Vec<_> = superseded.map(|record| record.author.unwrap().producer).collect();
    assert_eq!(authors, [name("worker/outer@1")]);
}

#[tokio::test]
async fn a_worker_that_breaks_the_protocol_is_refused_before_it_loses_a_wake_up_or_a_signal() {
    let test = async |engine: &Engine| {
        let mut worker = Worker::start(engine, "run", "q").await?;
        send_signal(engine, worker.lease.job, "go").await?;
        worker.wait("signal", for_signal("go")).await?;
        refused(worker.wait("signal", for_signal("go")).await, ErrorKind::Invalid, "has begun");
        worker.wait("gate", gates(1)).await?;
        refused(worker.end(Verdict::Wait { seen: 4 }).await, ErrorKind::Invalid, "has 3 entries");
        state(engine, worker.suspend().await?).await
    };
    assert_eq!(rig().run(test), Ok(JobState::Ready));
}

#[tokio::test]
async fn each_limit_on_a_job_is_refused_by_name_and_fails_no_other_request() {
    let (mut rig, most) = (Stepped::new(usize::MAX), MAX_OPEN_IN_JOB);
    let lease = rig.run(async |engine| Worker::start(engine, "run", "q").await).unwrap().lease;
    let child = |topic| link("child", &format!("{JOB_PREFIX}{}/{topic}", lease.job));
    let mut batches = vec![("all".to_owned(), vec![waiting(&gates(most))])];
    batches.extend((1..most).map(|key| (format!("wait {key}"), vec![waiting(&for_signal("go"))])));
    batches.extend((0..most).map(|key| (format!("step {key}"), vec![text("")])));
    batches.push((String::new(), (0..most).map(child).collect()));
    let appends =
        (0..).zip(batches).map(|(at, (key, entries))| by_worker(lease, &key, at, entries));
    let mut appends: Vec<_> = appends.collect();
    let next = appends.len() as u64;
    // The first refusal comes while there is room for one more wait.
    let mut expected = vec![(
        1,
        by_worker(lease, "more", 1, vec![waiting(&gates(1))]),
        "streams that a job waits for is 10001",
    )];
    let (long, deep) = ("x".repeat(4_001), ["x"; 33].join("/"));
    for (key, entry, words) in [
        ("more", waiting(&for_signal("go")), "a job's waits is 10001"),
        ("more", text(""), "steps that write at once is 10001"),
        ("", child(most), "open child streams is 10001"),
        (&long, text(""), "a step's key is 4001"),
        (&deep, text(""), "depth of a step is 33"),
    ] {
        expected.push((next, by_worker(lease, key, next, vec![entry]), words));
    }
    let mut sent = 0;
    for (due, append, words) in expected {
        let before: Vec<_> = appends.drain(..(due - sent) as usize).collect();
        sent = due;
        let send = async |it: &Engine| it.append_session(NS).await?.submit(before).await?.await;
        assert!(rig.run(send).unwrap().iter().all(Result::is_ok));
        let beside =
            rig.start(async |it| it.append(NS, Append::new(stream("other"), vec![text("")])).await);
        refused(
            rig.run(async |engine| engine.append(NS, append).await),
            ErrorKind::TooLarge,
            words,
        );
        rig.finish(beside).unwrap();
    }
}

#[tokio::test]
async fn jobs_that_wait_for_very_many_streams_are_cancelled_a_few_in_each_commit() {
    const JOBS: usize = 12;
    for way in ["its parent", "a cascade", "a forced delete", "its queue's delete"] {
        let mut rig = Stepped::new(usize::MAX);
        let parent = rig.run(async move |engine| {
            let mut parent = Worker::start(engine, "run", "parents").await?;
            for number in 0..JOBS {
                parent.spawn(&number.to_string(), "q").await?;
                Worker::claim(engine, "q").await?.wait("all", gates(1_500)).await?;
            }
            // A cascade goes through the closed stream of a parent, and finds the children by their links.
            if way == "a cascade" {
                parent.end(Verdict::Complete(None)).await?;
            }
            Ok(parent.lease.job)
        });
        let job = parent.unwrap();
        let mut call = rig.start(async move |engine| match way {
            "its parent" => engine.cancel_job(NS, JobRef { job }).await,
            "a cascade" => {
                let cancel = Cancel { stream: StreamRef::of_job(job), cascade: true, within: None };
                engine.cancel(NS, cancel).await.map(drop)
            }
            "a forced delete" => delete(engine, StreamRef::of_job(job), true).await,
            _ => engine.delete_queue(NS, QueueRef { queue: name("q") }).await,
        });
        while rig.counts("q").running == JOBS as u64 {
            assert!(call.as_mut().now_or_never().is_none() && rig.commit());
        }
        assert!(rig.counts("q").running >= JOBS as u64 / 2, "by {way}");
        rig.finish(call).unwrap();
        rig.settle();
        let list = ListQueues::default();
        let queues = rig.run(async |engine| engine.list_queues(NS, list).await).unwrap().items;
        assert!(queues.iter().all(|it| it.name != name("q") || it.counts.running == 0), "by {way}");
    }
}

#[tokio::test]
async fn a_cancel_reaches_every_grandchild_though_the_parent_goes_meanwhile() {
    for way in ["expires", "is deleted", "expires as a successor", "loses its journal by force"] {
        let mut rig = Stepped::new(3_000);
        let keep_finished = Some(if way.starts_with("expires") { Duration::ZERO } else { DAY });
        rig.configure("parents", QueueChanges { keep_finished, ..QueueChanges::default() });
        let first = rig.enqueue("parents", 1, Duration::ZERO)[0];
        let parent = rig.run(async move |engine| {
            let mut parent = Worker::claim(engine, "parents").await?;
            // The cancel needs several steps to come to the spawn behind these.
            parent.finish_steps(12_000).await?;
            if way.contains("successor") || way.contains("force") {
                parent = parent.die_and_go_on().await?;
            }
            parent.spawn("child", "children").await?;
            let mut child = Worker::claim(engine, "children").await?;
            child.spawn("grandchild", "q").await?;
            child.end(Verdict::Complete(None)).await?;
            Ok(parent.lease.job)
        });
        let job = parent.unwrap();
        let own = StreamRef::of_job(job);
        if way.contains("force") {
            rig.run(async move |it| delete(it, StreamRef::of_job(first), true).await).unwrap();
        } else {
            rig.run(async move |engine| engine.cancel_job(NS, JobRef { job }).await).unwrap();
        }
        if way == "is deleted" {
            let own = own.clone();
            let early = rig.run(async |engine| delete(engine, own, false).await);
            refused(early, ErrorKind::Blocked, "a cancel is still on its way");
        }
        let store = std::sync::Arc::new(store_of(all_rows(&rig.disk.rows)));
        let found = anabranch_engine::maintenance::verify(store, &|_| {}).unwrap();
        assert_eq!(found.problems, [""; 0], "when the parent {way}");
        rig.settle();
        assert_eq!(rig.counts("q").unfinished(), 0, "when the parent {way}");

        rig.clock.jump_wall(30 * DAY);
        rig.run(async |engine| engine.cleaned().await).unwrap();
        assert_eq!(rig.state_of(own.as_str()), None, "when the parent {way}");
    }
}

#[tokio::test]
async fn a_job_is_retried_a_thousand_times_at_most_and_then_holds_up_no_other() {
    let test = async |engine: &Engine| {
        let mut worker = Worker::start(engine, "run", "q").await?;
        for _ in 0..1_000 {
            worker = worker.die_and_go_on().await?;
        }
        refused(worker.die_and_go_on().await, ErrorKind::TooLarge, "is retried is 1001");
        Worker::start(engine, "run", "q").await?.end(Verdict::Fail { error: "no".into() }).await?;
        let retried = engine.retry_dead(NS, DeadJobs { queue: name("q"), job: None }).await?;
        Ok((retried.count, state(engine, worker.lease.job).await?))
    };
    assert_eq!(rig().run(test), Ok((1, JobState::Dead)));
}

#[tokio::test]
async fn on_a_full_disk_waiters_are_woken_only_once_there_is_room_and_hold_up_no_cleaning() {
    let mut rig = rig();
    let expiring = rig.enqueue("other", 1, Duration::ZERO)[0];
    let start = async move |engine: &Engine| {
        engine.cancel_job(NS, JobRef { job: expiring }).await?;
        let mut worker = Worker::start(engine, "run", "q").await?;
        worker.wait("gate", gates(1)).await?;
        worker.suspend().await
    };
    rig.run(start).unwrap();
    rig.disk.is_full.store(true, Relaxed);
    rig.run(async |engine| delete(engine, stream("gate-0"), false).await).unwrap();
    rig.settle();
    rig.clock.jump_wall(30 * DAY);
    rig.run(async |engine| delete(engine, stream("none"), false).await).unwrap_err();
    rig.settle();
    assert_eq!(rig.state_of(StreamRef::of_job(expiring).as_str()), None);
    assert_eq!(rig.counts("q").waiting, 1);

    rig.disk.is_full.store(false, Relaxed);
    rig.clock.advance(Duration::from_secs(2));
    rig.settle();
    assert_eq!(rig.counts("q").ready, 1);
}

#[tokio::test]
async fn a_child_stream_is_kept_for_as_long_as_its_job_needs_its_own() {
    let test = async |engine: &Engine| {
        let mut worker = Worker::start(engine, "run", "q").await?;
        let child = worker.child_stream("beside");
        worker.send("", vec![link("beside", &child)]).await?;
        refused(delete(engine, stream(&child), false).await, ErrorKind::Blocked, "running");
        let all = DeleteAll { scope: Scope::Namespace, force: false };
        assert_eq!(engine.delete_all(NS, all).await?.streams, 0);

        // One that is deleted by force and written again is still only one.
        delete(engine, stream(&child), true).await?;
        worker.send("", vec![link("beside", &child)]).await?;
        worker.end(Verdict::Complete(None)).await?;
        Ok(engine.get_stream(NS, GetStream { stream: stream(&child) }).await?.state)
    };
    let mut rig = rig();
    assert_eq!(rig.run(test), Ok(StreamState::Cancelled));
    let store = std::sync::Arc::new(store_of(all_rows(&rig.disk.rows)));
    assert_eq!(anabranch_engine::maintenance::verify(store, &|_| {}).unwrap().problems, [""; 0]);
}

#[tokio::test]
async fn successors_expire_once_the_job_that_led_to_them_is_deleted() {
    let mut rig = rig();
    let chain = rig.run(async |engine| {
        let mut first = Worker::start(engine, "run", "q").await?;
        first.note("step", JournalEvent::Finished).await?;
        let second = first.die_and_go_on().await?;
        let third = second.die_and_go_on().await?;
        third.end(Verdict::Complete(None)).await?;
        delete(engine, StreamRef::of_job(first.lease.job), false).await?;
        assert_eq!(state(engine, third.lease.job).await?, JobState::Succeeded);
        Ok([second.lease.job, third.lease.job])
    });
    let [second, job] = chain.unwrap();
    // This packs the delete, which takes the journal's rows away.
    for _ in 0..3 {
        rig.append("filler", vec![text("x".repeat(400_000))]).unwrap();
    }
    let read = async move |it: &Engine| {
        it.read_journal(NS, ReadJournal { job, from: 0, wait: None }).await
    };
    refused(rig.run(read), ErrorKind::NotFound, "has gone with the dead job");

    rig.clock.jump_wall(30 * DAY);
    rig.run(async |engine| engine.cleaned().await).unwrap();
    assert_eq!([second, job].map(|job| rig.state_of(StreamRef::of_job(job).as_str())), [None; 2]);
}

#[tokio::test]
async fn a_plain_dead_job_with_no_journal_is_not_kept_for_its_successor() {
    let mut rig = rig();
    let first = rig.enqueue("q", 1, Duration::ZERO)[0];
    rig.run(async |engine| Worker::claim(engine, "q").await?.die_and_go_on().await).unwrap();
    rig.clock.jump_wall(30 * DAY);
    rig.run(async |engine| engine.cleaned().await).unwrap();
    assert_eq!(
        (rig.state_of(StreamRef::of_job(first).as_str()), rig.counts("q").running),
        (None, 1)
    );
}
