//! Jobs as records of a workflow's stream.

use anabranch::{Batch, JobSpec, Queue};

use super::{for_good, options};
use crate::harness::*;

fn linked(name: &str) -> JobSpec {
    JobSpec::new("work", name).linked(name)
}

async fn each_linked_job_releases_its_join_with_its_outcome(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let jobs = Batch::from_iter(["a", "b", "c"].map(linked));
    let ids = producer.append(jobs.join("a").join("b").join("c").complete("done")).await?.jobs;
    let mut live = run.follow();
    let mut seen = take(&mut live, 6).await?;
    // A job's link has no end to its patience.
    world.clock.advance(24 * HOUR);

    let first = world.claim().await?;
    first.info("working").await?;
    world.queue().complete(&first, "result").await?;
    world.queue().finish(&world.claim().await?, for_good("no")).await?;
    world.client.job(ids[2]).cancel().await?;
    seen.extend(rest(&mut live).await?);
    let expected = [
        ["a: started 1", "a: info working", "a: close completed", "a: DONE completed", "join a"]
            .as_slice(),
        &["b: started 1", "b: failed 1", "b: close failed", "b: DONE failed", "join b"],
        &["c: close cancelled", "c: DONE cancelled", "join c", "close completed"],
    ];
    assert_eq!(seen[6..], expected.concat());
    assert_eq!(view(&run).await?, seen);
    Ok(())
}

async fn a_retried_workflow_links_its_unique_job_and_does_not_repeat_it(world: World) -> Test {
    let run = world.stream("run");
    let job = linked("mail").with_options(options(|job| job.unique = "mail-1".parse().ok()));
    let first = run.restart_producer("agent").await?.append(job.clone()).await?;
    world.queue().complete(&world.claim().await?, "sent").await?;
    let second = run.restart_producer("agent").await?.append(Batch::from(job).join("mail")).await?;

    assert_eq!(second.jobs, first.jobs);
    assert_eq!(world.queue().len().await?, 0);
    assert_eq!(view(&run).await?.last().unwrap(), "join mail");
    Ok(())
}

async fn a_job_links_streams_and_enqueues_jobs_of_its_own(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(linked("outer")).await?;
    let outer = world.claim().await?;
    outer.output().append(Batch::from(linked("inner")).link("notes", "notes")).await?;
    let inner = world.claim().await?;
    inner.output().append("deep").await?;
    world.stream("notes").producer().append("noted").await?;
    assert!(
        view(&run).await?.ends_with(&["outer/inner: deep".into(), "outer/notes: noted".into()])
    );
    let source = world.client.job(inner.id()).info().await?.source;
    assert_eq!(source.as_ref(), Some(outer.output().stream()));

    assert_eq!(run.cancel_cascade().await?.streams, 4);
    assert_eq!(world.counts().await?.cancelled, 2);
    Ok(())
}

contract!(
    each_linked_job_releases_its_join_with_its_outcome,
    a_retried_workflow_links_its_unique_job_and_does_not_repeat_it,
    a_job_links_streams_and_enqueues_jobs_of_its_own,
);
