//! A job's trace, in a program that has no tracer. `tests/suite/spans.rs` has one.

use anabranch::{Batch, Data, JobOptions, PlainJob, TraceContext};

use super::*;

fn context(span: u8) -> TraceContext {
    let parent = format!("00-4bf92f3577b34da6a3ce929d0e0e4736-{span:016x}-01");
    TraceContext::parse(&parent, Some("team=blue")).unwrap()
}

fn under(span: u8, text: &str) -> Data {
    let mut payload = Data::text(text);
    payload.join_trace(&context(span));
    payload
}

async fn a_trace_reaches_each_attempt_and_child_across_a_wait_a_restart_and_a_death(
    world: World,
) -> Test {
    let (trace, parent) = (Trace::default(), world.queue().enqueue(under(1, "parent")).await?);
    let handler = async |job: Job| {
        assert_eq!(job.trace(), Some(context(1)));
        job.spawn(child("spawned")).await?;
        job.output().enqueue("children", "enqueued").await?;
        job.wait_signal::<bool>("go", None).await?;
        if job.id() == parent {
            return Err(JobError::permanent("not yet"));
        }
        job.spawn(child("late")).await.map(drop)
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.restart().await?;
    world.client.job(parent).signal("go", &true).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "dead: not yet");
    world.queue().retry_dead().await?;
    assert_eq!(world.attempt(&trace, handler).await?, "");
    let children = world.claim_children().await?;
    assert_eq!(Vec::from_iter(children.iter().map(Job::trace)), vec![Some(context(1)); 3]);
    Ok(())
}

async fn a_resend_under_another_span_is_a_duplicate_and_other_content_is_not(world: World) -> Test {
    let stream = world.client.stream("run")?;
    let append = |payload: Data| {
        let batch = Batch::new().with(under(9, "data")).with(JobSpec::new("work", payload));
        stream.producer_at("p", 1, 0).append(batch)
    };
    let enqueue = async |payload| {
        let job = PlainJob { payload, options: JobOptions::default() };
        world.queue().enqueue_once("once", &[job]).await
    };
    let first = [append(under(1, "a")).await?.jobs, enqueue(under(1, "a")).await?];
    world.restart().await?;
    for again in [under(2, "a"), Data::text("a")] {
        assert_eq!([append(again.clone()).await?.jobs, enqueue(again).await?], first);
    }
    for other in [under(1, "b"), under(1, "a").with_header("more", "")] {
        refused!(append(other.clone()).await, Divergent);
        refused!(enqueue(other).await, Divergent);
    }
    // The headers of data are content, whatever their names.
    let other_data = Batch::new().with(under(8, "data")).with(JobSpec::new("work", under(1, "a")));
    refused!(stream.producer_at("p", 1, 0).append(other_data).await, Divergent);
    let jobs = world.queue().claim(10, MINUTE).await?;
    assert_eq!(Vec::from_iter(jobs.iter().map(Job::trace)), vec![Some(context(1)); 2]);
    Ok(())
}

contract!(
    a_trace_reaches_each_attempt_and_child_across_a_wait_a_restart_and_a_death,
    a_resend_under_another_span_is_a_duplicate_and_other_content_is_not,
);
