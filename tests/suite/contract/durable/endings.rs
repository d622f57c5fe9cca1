//! Cancelling a durable job, and retrying a dead one.

use anabranch::{JobState, Outcome};
use futures::future::try_join_all;

use super::*;
use crate::contract::{for_good, options};

async fn cancelling_a_job_cancels_what_it_spawned_and_a_cascade_all_that_it_links(
    world: World,
) -> Test {
    let unique = || options(|job| job.unique = "shared".parse().ok());
    let shared = world.client.queue("others")?.enqueue_with("shared", unique()).await?;
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        job.output().link("linked", "elsewhere").await?;
        job.spawn(JobSpec::new("others", "shared").with_options(unique())).await?;
        let children = try_join_all((0..600).map(|_| job.spawn(child("child")))).await?;
        job.wait_all::<()>(&children).await
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    let finished = world.client.queue("children")?.claim(1, MINUTE).await?.remove(0);
    let verdict = finished.run(async { finished.spawn(child("grandchild")).await.map(drop) }).await;
    world.end_child(&finished, verdict).await?;

    job.cancel().await?;
    world.pass(SECOND).await?;
    let counts = world.client.queue("children")?.info().await?.counts;
    assert_eq!((counts.cancelled, counts.succeeded, counts.unfinished()), (600, 1, 0));
    assert_eq!(world.state(shared).await?, JobState::Ready);
    assert_eq!(job.cancel_cascade().await?.streams, 2);
    assert_eq!(world.stream("elsewhere").outcome().await?, Outcome::Cancelled);
    Ok(())
}

async fn a_successor_keeps_the_workflow_the_steps_and_the_signals_of_a_dead_job(
    world: World,
) -> Test {
    let (trace, (run, producer)) = (Trace::default(), world.writer("run"));
    let first = world
        .client
        .job(producer.append(JobSpec::new("work", "job").linked("agent")).await?.jobs[0]);
    let handler = async |job: Job| {
        job.output().append("once").await?;
        let plan = job.step("plan", trace.call("plan")).await?;
        if job.id() == job.origin() {
            return Err(JobError::permanent("a bug"));
        }
        let (early, late) =
            (job.wait_signal::<String>("early", None), job.wait_signal::<String>("late", None));
        Ok(plan + &early.await? + &late.await?)
    };
    first.signal("early", " early").await?;
    assert_eq!(world.attempt(&trace, handler).await?, "dead: a bug");
    let second = world.client.job(first.retry().await?);
    first.signal("late", " late").await?;

    let (old, new) = (first.info().await?, second.info().await?);
    assert_eq!((old.state, old.successor), (JobState::Dead, Some(new.id)));
    assert_eq!((new.origin, new.source), (Some(old.id), Some(run.name().clone())));
    refused!(first.retry().await, Conflict, &format!("as job {}", new.id));
    refused!(run.delete().await, Blocked, &new.id.to_string());
    let listed: Vec<_> =
        world.client.jobs_of("run", &[])?.map_ok(|job| job.id).try_collect().await?;
    assert_eq!(listed, [new.id]);

    assert_eq!(world.attempt(&trace, handler).await?, r#""plan early late""#);
    assert_eq!(trace.ran(), ["plan"]);
    producer.close().await?;
    let view: Vec<_> = run.follow().try_collect().await?;
    assert!(view.iter().any(|item| item.place.stream == *second.stream().name()));
    assert_eq!(shown(&second).await?, [""; 0]);

    run.delete().await?;
    world.pass(SECOND).await?;
    refused!(first.info().await, NotFound);
    refused!(second.stream().info().await, NotFound);
    Ok(())
}

async fn a_plain_dead_job_stays_for_as_long_as_its_successor_needs_its_steps(world: World) -> Test {
    let (trace, first) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let plan = job.step("plan", trace.call("plan")).await?;
        let go = job.wait_signal::<()>("go", None);
        if job.id() == job.origin() {
            let fail = job.step("fail", async { Err(JobError::permanent("a bug")) });
            futures::future::try_join(go, fail).await.map(|((), ())| ())?;
        } else {
            go.await?;
        }
        Ok(plan)
    };
    assert_eq!(world.attempt(&trace, handler).await?, "dead: a bug");
    let second = world.client.job(first.retry().await?);
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.pass(30 * 24 * HOUR).await?;
    refused!(first.stream().delete().await, Blocked, "waiting");
    second.signal("go", &()).await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#""plan""#);
    assert_eq!(trace.ran(), ["plan"]);
    world.pass(HOUR).await?;
    refused!(first.info().await, NotFound);
    Ok(())
}

async fn a_job_that_died_of_a_wait_waits_afresh_once_it_is_retried(world: World) -> Test {
    let (trace, first) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let results = job.wait_all::<String>(&[job.spawn(child("child")).await?]).await?;
        Ok(results.concat() + &job.wait_signal::<String>("go", Some(HOUR)).await?)
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    let dead = world.claim_children().await?.remove(0);
    world.end_child(&dead, for_good("broken")).await?;
    assert!(world.attempt(&trace, handler).await?.ends_with("failed: broken"));

    world.client.job(dead.id()).retry().await?;
    let second = world.client.job(first.retry().await?);
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.echo(&world.claim_children().await?[0]).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.pass(HOUR).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "dead: the signal go did not come in time");

    second.retry().await?;
    first.signal("go", " and signal").await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#""child and signal""#);
    Ok(())
}

contract!(
    a_job_that_died_of_a_wait_waits_afresh_once_it_is_retried,
    cancelling_a_job_cancels_what_it_spawned_and_a_cascade_all_that_it_links,
    a_successor_keeps_the_workflow_the_steps_and_the_signals_of_a_dead_job,
    a_plain_dead_job_stays_for_as_long_as_its_successor_needs_its_steps,
);
