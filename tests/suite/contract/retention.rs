//! Trims and deletes, and the jobs that stop them.

use anabranch::{Batch, JobSpec, JobState, Outcome, Queue};

use super::{for_good, options};
use crate::harness::*;

async fn a_read_below_the_floor_names_the_floor(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from_iter(&numbers(0..5))).await?;
    assert_eq!(run.trim(3).await?.floor, 3);
    assert_eq!(run.trim(1).await?.floor, 3);
    world.restart().await?;
    refused!(run.read_from(2).try_next().await, Trimmed { floor: 3 }, "3");
    assert_eq!(records(&run).await?, numbers(3..5));
    assert_eq!(producer.append("next").await?.first, 5);
    Ok(())
}

async fn a_trim_keeps_the_close(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.append(Batch::from("a").complete("result")).await?;
    assert_eq!(run.trim(2).await?.floor, 1);
    assert_eq!(run.result::<String>().await?, "result");
    Ok(())
}

async fn a_deleted_stream_stays_gone_and_its_name_starts_afresh(world: World) -> Test {
    let (run, producer) = world.writer("run");
    refused!(run.delete().await, NotFound);
    for _ in 0..40 {
        producer.append(filler(1_000)).await?;
    }
    run.delete().await?;
    world.restart().await?;
    refused!(run.info().await, NotFound);
    assert_eq!(world.client.streams("").count().await, 0);
    run.producer().append("new").await?;
    assert_eq!(records(&run).await?, ["new"]);
    Ok(())
}

async fn a_trim_stops_at_running_delayed_and_dead_jobs_and_says_why(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let job = |payload| JobSpec::new("work", payload);
    let delayed = job("delayed").with_options(options(|job| job.delay = HOUR));
    let batch = Batch::from("a").with(job("running")).with(delayed).with(job("dead")).with("b");
    let ids = producer.append(batch).await?.jobs;
    let running = world.claim().await?;
    world.queue().finish(&world.claim().await?, for_good("no")).await?;
    let stops_at = async |index: usize| -> Test {
        let trimmed = run.trim(5).await?;
        assert_eq!(trimmed.floor, index as u64 + 1);
        assert!(trimmed.stopped_by.unwrap().contains(&ids[index].to_string()));
        refused!(run.delete().await, Blocked, &ids[index].to_string());
        Ok(())
    };

    stops_at(0).await?;
    world.queue().complete(&running, ()).await?;
    stops_at(1).await?;
    world.client.job(ids[1]).cancel().await?;
    stops_at(2).await?;
    world.client.job(ids[2]).discard().await?;
    let trimmed = run.trim(5).await?;
    assert_eq!((trimmed.floor, trimmed.stopped_by), (5, None));
    assert_eq!(world.counts().await?, Default::default());
    Ok(())
}

async fn forcing_a_trim_or_a_delete_cancels_the_jobs_in_the_way(world: World) -> Test {
    let (run, producer) = world.writer("run");
    let ids = producer
        .append(Batch::from_iter(["a", "b"].map(|job| JobSpec::new("work", job))))
        .await?
        .jobs;
    let running = world.claim().await?;
    assert_eq!(run.force_trim(1).await?.floor, 1);
    refused!(world.queue().complete(&running, ()).await, LeaseLost | NotFound);
    assert_eq!(world.state(ids[1]).await?, JobState::Ready);

    run.force_delete().await?;
    assert_eq!(world.queue().len().await?, 0);
    assert!(world.claim_ready().await?.is_empty());
    let outcome = world.client.job(ids[1]).outcome().await;
    assert!(!matches!(outcome, Ok(Outcome::Completed(_) | Outcome::Failed(_))));
    Ok(())
}

async fn a_finished_plain_job_is_kept_for_a_week_and_a_workflows_with_its_record(
    world: World,
) -> Test {
    let plain = world.running("plain").await?;
    world.stream("run").producer().enqueue("work", "owned").await?;
    let owned = world.claim().await?;
    for job in [&plain, &owned] {
        world.queue().complete(job, "done").await?;
    }
    world.clock.advance(6 * 24 * HOUR);
    world.restart().await?;
    assert_eq!(world.client.job(plain.id()).result::<String>().await?, "done");

    world.clock.advance(2 * 24 * HOUR);
    // An expiry sends no signal, so this asks until it has happened.
    while world.client.job(plain.id()).info().await.is_ok() {
        tokio::task::yield_now().await;
    }
    refused!(world.client.job(plain.id()).outcome().await, NotFound);
    assert_eq!(world.client.job(owned.id()).result::<String>().await?, "done");
    assert_eq!(world.counts().await?.succeeded, 1);
    Ok(())
}

async fn forcing_a_delete_also_cancels_the_jobs_of_its_jobs(world: World) -> Test {
    let (run, producer) = world.writer("run");
    producer.enqueue("work", "parent").await?;
    let child = world.claim().await?.output().enqueue("work", "child").await?.jobs[0];
    run.force_delete().await?;
    assert!(world.queue().claim(1, Default::default()).await?.is_empty());
    assert_eq!(world.counts().await?.unfinished(), 0, "job {child} is left");
    Ok(())
}

contract!(
    forcing_a_delete_also_cancels_the_jobs_of_its_jobs,
    a_finished_plain_job_is_kept_for_a_week_and_a_workflows_with_its_record,
    a_read_below_the_floor_names_the_floor,
    a_trim_keeps_the_close,
    a_deleted_stream_stays_gone_and_its_name_starts_afresh,
    a_trim_stops_at_running_delayed_and_dead_jobs_and_says_why,
    forcing_a_trim_or_a_delete_cancels_the_jobs_in_the_way,
);
