//! Waits for a time and for other jobs.

use anabranch::{JobOptions, JobState, WorkerPool};
use futures::future::{join, try_join_all};

use super::*;
use crate::contract::{for_good, keyed, options, text};

async fn a_waiting_job_holds_nothing_but_its_place_in_its_key(world: World) -> Test {
    world.configure(|queue| (queue.concurrency, queue.max_attempts) = (Some(1), Some(1))).await?;
    let (trace, queue) = (Trace::default(), world.queue());
    let job = world.client.job(queue.enqueue_with("sleeper", keyed("k")).await?);
    queue.enqueue_with("behind", keyed("k")).await?;
    queue.enqueue("other").await?;
    let handler = async |job: Job| job.sleep(HOUR).await;
    assert_eq!(world.attempt(&trace, handler).await?, "waits");

    let info = job.info().await?;
    assert_eq!(
        (info.state, info.waits.len(), world.counts().await?.waiting),
        (JobState::Waiting, 1, 1)
    );
    assert!(info.waits[0].until > Some(info.enqueued.after(HOUR - MINUTE)));
    let other = world.claim().await?;
    assert_eq!(text(&other), "other");
    queue.complete(&other, ()).await?;

    world.restart().await?;
    world.pass(HOUR - MINUTE).await?;
    assert_eq!(world.claim_ready().await?, [""; 0]);
    world.pass(MINUTE).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "");
    assert_eq!(world.claim_ready().await?, ["behind"]);
    Ok(())
}

async fn a_waiting_job_leaves_its_groups_share_to_another(world: World) -> Test {
    world.configure(|queue| queue.group_concurrency = Some(1)).await?;
    let (trace, queue) = (Trace::default(), world.queue());
    for payload in ["sleeper", "other"] {
        queue.enqueue_with(payload, options(|job| job.group = "tenant".parse().ok())).await?;
    }
    let handler = async |job: Job| job.sleep(SECOND).await;
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    let other = world.claim().await?;
    world.pass(SECOND).await?;
    assert_eq!(world.claim_ready().await?, [""; 0]);
    queue.complete(&other, ()).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "");
    Ok(())
}

async fn more_parents_than_workers_wait_for_children_in_their_own_queue(world: World) -> Test {
    let _pool = WorkerPool::start(world.queue(), 2, |job: Job| async move {
        let number: u32 = job.payload()?;
        if number < 100 {
            return Ok(vec![number]);
        }
        let spawns = (0..10).map(|child| job.spawn(JobSpec::new("work", &child)));
        let results: Vec<Vec<u32>> = job.wait_all(&try_join_all(spawns).await?).await?;
        Ok(results.concat())
    })?;
    let queue = world.queue();
    for parent in try_join_all((0..8).map(|_| queue.enqueue(&100))).await? {
        assert_eq!(world.client.job(parent).result::<Vec<u32>>().await?, Vec::from_iter(0..10));
    }
    assert_eq!(world.counts().await?.succeeded, 8 * 11);
    Ok(())
}

async fn a_wait_gives_each_ending_in_order_and_keeps_it(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let children =
            try_join_all(["good", "dead", "cancelled", "removed"].map(|it| job.spawn(child(it))))
                .await?;
        let settled = job.wait_all_settled::<String>(&children).await?;
        trace.crash_on(&job, 2).await;
        let last_word = |error: JobError| error.message().rsplit(' ').next().unwrap().into();
        let words: Vec<String> =
            settled.into_iter().map(|it| it.unwrap_or_else(last_word)).collect();
        assert_eq!(words, ["good", "broken", "cancelled", "cancelled"]);
        job.wait_all::<String>(&children[1..2]).await
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    let children = world.claim_children().await?;
    let handle = |index: usize| world.client.job(children[index].id());
    handle(3).stream().force_delete().await?;
    handle(2).cancel().await?;
    world.end_child(&children[1], for_good("broken")).await?;
    world.pass(SECOND).await?;
    assert_eq!(job.info().await?.waits[0].streams, [handle(0).stream().name().clone()]);
    world.echo(&children[0]).await?;

    assert_eq!(world.attempt(&trace, handler).await?, "crashed");
    handle(0).stream().delete().await?;
    let ending = world.attempt(&trace, handler).await?;
    assert!(ending.starts_with("dead: ") && ending.ends_with("failed: broken"), "{ending}");
    Ok(())
}

async fn children_that_finished_before_the_wait_are_all_seen(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let names = numbers(0..300);
    let handler = async |job: Job| {
        let children = try_join_all(names.iter().map(|it| job.spawn(child(it)))).await?;
        trace.crash_on(&job, 1).await;
        Ok(job.wait_all::<String>(&children).await? == names)
    };
    world.attempt(&trace, handler).await?;
    try_join_all(world.claim_children().await?.iter().map(|job| world.echo(job))).await?;
    let mut ending = world.attempt(&trace, handler).await?;
    if ending == "waits" {
        ending = world.attempt(&trace, handler).await?;
    }
    assert_eq!(ending, "true");
    Ok(())
}

async fn wait_any_gives_the_first_to_finish_on_every_resume(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let children = try_join_all(["a", "b", "c"].map(|it| job.spawn(child(it)))).await?;
        let (first, result) = job.wait_any::<String>(&children).await?;
        trace.crash_on(&job, 2).await;
        let (second, _) = job.wait_any::<String>(&children[..2]).await?;
        Ok((first, result?, second))
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    let children = world.claim_children().await?;
    world.echo(&children[2]).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "crashed");
    // The crash has taken long enough for the other children to lose their leases.
    let mut rest = world.claim_children().await?;
    rest.sort_by_key(Job::id);
    world.echo(&rest[1]).await?;
    world.echo(&rest[0]).await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#"[2,"c",1]"#);
    Ok(())
}

async fn a_wait_ends_beside_a_running_step_and_does_not_cut_it_off(world: World) -> Test {
    let (trace, parent, is_awake) = (Trace::default(), world.parent().await?, Notify::new());
    let handler = async |job: Job| {
        let long = async {
            shows(parent.stream(), "waiting {\"timeout_ms\":1000}").await.unwrap();
            world.clock.advance(SECOND);
            is_awake.notified().await;
            trace.call("long").await
        };
        let sleeper = async { job.sleep(SECOND).await.map(|()| is_awake.notify_one()) };
        let (long, slept) = join(job.step("long", long), sleeper).await;
        slept.and(long)
    };
    assert_eq!(world.attempt(&trace, handler).await?, r#""long""#);
    Ok(())
}

async fn a_wait_that_a_deployment_adds_is_not_given_the_results_of_another(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let mut results = Vec::new();
        for name in if job.attempt() == 1 { &["search"][..] } else { &["moderate", "search"] } {
            results.extend(job.wait_all::<String>(&[job.spawn(child(name)).await?]).await?);
        }
        Ok(results)
    };
    for _ in 0..2 {
        assert_eq!(world.attempt(&trace, handler).await?, "waits");
        world.echo(&world.claim_children().await?[0]).await?;
    }
    assert_eq!(world.attempt(&trace, handler).await?, r#"["moderate","search"]"#);
    Ok(())
}

async fn a_wait_that_could_never_end_is_refused(world: World) -> Test {
    let (trace, queue) = (Trace::default(), world.queue());
    let id = queue.enqueue_with("parent", keyed("k")).await?;
    let behind = async |job: Job| {
        let child = job.spawn(JobSpec::new("work", "child").with_options(keyed("k"))).await?;
        let itself = job.wait_all::<()>(&[world.client.job(id)]).await.unwrap_err();
        assert!(itself.message().contains("cannot wait for itself"), "{itself:?}");
        job.wait_all::<()>(&[child]).await
    };
    let ending = world.attempt(&trace, behind).await?;
    assert!(
        ending.starts_with("dead: ") && ending.contains("behind it with the key k"),
        "{ending}"
    );

    let job = world.claim().await?;
    refused!(queue.finish(&job, Verdict::Wait { seen: 0 }).await, Invalid, "nothing to wait for");
    Ok(())
}

async fn a_wait_for_a_grandchild_with_the_key_of_its_grandparent_is_failed(world: World) -> Test {
    let trace = Trace::default();
    world.queue().enqueue_with("parent", keyed("k")).await?;
    let handler = async |job: Job| {
        let below = match job.payload::<String>()?.as_str() {
            "parent" => JobSpec::new("work", "child"),
            _ => JobSpec::new("work", "grandchild").with_options(keyed("k")),
        };
        job.wait_all::<()>(&[job.spawn(below).await?]).await
    };
    for _ in 0..2 {
        assert_eq!(world.attempt(&trace, handler).await?, "waits");
        world.pass(SECOND).await?;
    }
    let ending = world.attempt(&trace, handler).await?;
    assert!(ending.contains("would wait for ever") && ending.contains("the key k"), "{ending}");
    Ok(())
}

fn after(jobs: &[&Job]) -> JobOptions {
    options(|options| options.after = jobs.iter().map(|job| job.id()).collect())
}

async fn a_job_runs_after_others_have_succeeded_and_dies_if_one_does_not(world: World) -> Test {
    let queue = world.queue();
    let [a, b, c] =
        [world.running("a").await?, world.running("b").await?, world.running("c").await?];
    queue.complete(&a, ()).await?;
    let joined = queue
        .enqueue_with("joined", JobOptions { key: "k".parse().ok(), ..after(&[&a, &b]) })
        .await?;
    queue.enqueue_with("behind", keyed("k")).await?;
    let doomed = world.client.job(queue.enqueue_with("doomed", after(&[&b, &c])).await?);
    queue.enqueue_with("at once", after(&[&a])).await?;
    assert_eq!(world.state(joined).await?, JobState::Waiting);
    assert_eq!(world.claim_ready().await?, ["at once"]);

    queue.finish(&c, for_good("broke")).await?;
    refused!(
        doomed.result::<()>().await,
        Closed { .. },
        &format!("job {}, which this job was to run after, is dead", c.id())
    );
    let late = world.client.job(queue.enqueue_with("late", after(&[&c])).await?);
    refused!(late.result::<()>().await, Closed { .. }, "is dead");
    world.restart().await?;
    queue.complete(&b, ()).await?;
    assert_eq!(text(&world.claim().await?), "joined");

    let unknown = options(|options| options.after = vec![anabranch::JobId(7)]);
    refused!(queue.enqueue_with("lost", unknown).await, NotFound, "0000000000000007, to run after");
    Ok(())
}

async fn every_job_that_waits_for_one_is_woken_though_it_expires_at_once(world: World) -> Test {
    world.configure(|queue| queue.keep_finished = Some(Duration::ZERO)).await?;
    let (queue, first) = (world.queue(), world.running("first").await?);
    try_join_all((0..600).map(|_| queue.enqueue_with("next", after(&[&first])))).await?;
    queue.complete(&first, ()).await?;
    world.pass(SECOND).await?;
    let counts = world.counts().await?;
    assert_eq!((counts.ready, counts.waiting, counts.succeeded), (600, 0, 0));
    Ok(())
}

contract!(
    a_wait_for_a_grandchild_with_the_key_of_its_grandparent_is_failed,
    a_waiting_job_holds_nothing_but_its_place_in_its_key,
    a_waiting_job_leaves_its_groups_share_to_another,
    more_parents_than_workers_wait_for_children_in_their_own_queue,
    a_wait_gives_each_ending_in_order_and_keeps_it,
    children_that_finished_before_the_wait_are_all_seen,
    wait_any_gives_the_first_to_finish_on_every_resume,
    a_wait_ends_beside_a_running_step_and_does_not_cut_it_off,
    a_wait_that_a_deployment_adds_is_not_given_the_results_of_another,
    a_wait_that_could_never_end_is_refused,
    a_job_runs_after_others_have_succeeded_and_dies_if_one_does_not,
    every_job_that_waits_for_one_is_woken_though_it_expires_at_once,
);
