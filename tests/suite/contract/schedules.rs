//! Schedules: their ticks, and the calls on them.

use anabranch::{Data, Debounce, Job, JobId, MissedTicks, Queue, ScheduleSpec, Scope, Timing};

use super::{for_good, options, text};
use crate::harness::*;

async fn each_tick_has_one_job_across_restarts_and_lost_replies(world: World) -> Test {
    let queue = world.queue();
    let spec = ScheduleSpec {
        timing: Timing::cron("0 * * * *").in_zone("Asia/Kathmandu"),
        payload: Data::raw_json(r#""report""#).with_header("team", "blue"),
        options: options(|job| (job.priority, job.group) = (7, "tenant".parse().ok())),
        missed: MissedTicks::All,
        skip_if_unfinished: false,
    };
    world.lose_reply("set_schedule");
    let declared = queue.schedule_with("hourly", spec.clone()).await?;
    assert_eq!(declared.spec, spec);
    for hour in 0..4 {
        if hour % 2 == 0 {
            world.pass(HOUR).await?;
            world.restart().await?;
        } else {
            world.stop().await;
            world.clock.advance(HOUR);
            world.start().await?;
        }
        queue.schedule_with("hourly", spec.clone()).await?;
        let job = world.claim().await?;
        assert_eq!(job.tick(), declared.next_tick.map(|first| first.after(hour * HOUR)));
        assert_eq!((text(&job).as_str(), job.data().header("team")), ("report", Some("blue")));
        assert_eq!(world.client.job(job.id()).info().await?.priority, 7);
        queue.complete(&job, ()).await?;
        assert_eq!(queue.len().await?, 0);
    }
    assert_eq!(queue.get_schedule("hourly").await?.jobs, 4);
    Ok(())
}

async fn a_paused_schedule_can_be_run_and_owes_nothing_when_it_resumes(world: World) -> Test {
    let queue = world.queue();
    let first = queue.schedule("s", Timing::every(HOUR), "old").await?.next_tick;
    queue.pause_schedule("s").await?;
    world.pass(3 * HOUR + MINUTE).await?;
    let changed = queue.schedule("s", Timing::every(HOUR), "new").await?;
    assert_eq!((changed.paused, changed.next_tick), (true, None));

    world.lose_reply("run_schedule");
    refused!(queue.run_schedule("s").await, Indeterminate);
    let resumed = queue.resume_schedule("s").await?;
    assert_eq!(resumed.next_tick, first.map(|first| first.after(3 * HOUR)));
    assert_eq!(world.claim_ready().await?, ["new"]);
    Ok(())
}

async fn a_dead_job_that_is_retried_keeps_its_tick(world: World) -> Test {
    let queue = world.queue();
    let tick = queue.schedule("s", Timing::every(HOUR), "x").await?.next_tick;
    world.pass(HOUR + MINUTE).await?;
    queue.finish(&world.claim().await?, for_good("no")).await?;
    queue.retry_dead().await?;
    queue.enqueue("by hand").await?;
    assert_eq!(Vec::from_iter(queue.claim(2, MINUTE).await?.iter().map(Job::tick)), [tick, None]);
    Ok(())
}

async fn schedules_go_with_their_queue_and_with_their_namespace(world: World) -> Test {
    let (queue, neighbour) = (world.queue(), world.client.queue("work2")?);
    let elsewhere = world.client.namespace("other")?.queue("work")?;
    let names = numbers(10..80);
    let set = names.iter().map(|name| queue.schedule(name, Timing::every(HOUR), "x"));
    futures::future::try_join_all(set).await?;
    for queue in [&neighbour, &elsewhere] {
        queue.schedule("10", Timing::every(HOUR), "x").await?;
    }
    let listed: Vec<_> = queue.schedules().map_ok(|it| it.name.to_string()).try_collect().await?;
    assert_eq!((listed, world.client.schedules().count().await), (names, 71));

    world.lose_reply("delete_schedule");
    queue.delete_schedule("10").await?;
    refused!(queue.delete_schedule("10").await, NotFound, "queue work has no schedule 10");
    queue.delete().await?;
    assert_eq!(world.client.schedules().count().await, 1);
    world.client.delete_all(Scope::Namespace).await?;
    world.pass(HOUR).await?;
    assert_eq!((world.client.queues().count().await, elsewhere.len().await?), (0, 1));
    Ok(())
}

async fn a_schedule_that_makes_no_sense_is_refused_by_name_and_changes_nothing(
    world: World,
) -> Test {
    let queue = world.queue();
    let good = queue.schedule("s", Timing::every(HOUR), "x").await?;
    for (timing, cause) in [
        (Timing::cron("0 3 * *"), r#"cron line "0 3 * *""#),
        (Timing::cron("0 0 3 * * * 2030"), "cron line"),
        (Timing::cron("0 0 30 2 *"), "no time that will come"),
        (Timing::cron("@daily").in_zone("Mars/Olympus"), r#"time zone "Mars/Olympus""#),
        (Timing::cron("@daily").in_zone("Etc/Unknown"), "time zone"),
        (Timing::every(HOUR).in_zone("UTC"), "tz goes with cron"),
        (Timing::every(SECOND / 11), "at least 100ms"),
        (Timing::every(HOUR * 1_000_000), "100 years"),
        (Timing { every: Some(HOUR), ..Timing::cron("@daily") }, "exactly one"),
        (Timing::default(), "exactly one"),
    ] {
        refused!(queue.schedule("s", timing, "x").await, Invalid, cause);
    }
    let debounce = Debounce { key: "k".parse()?, time: SECOND, max: None };
    for (options, cause) in [
        (options(|job| job.unique = "u".parse().ok()), "option unique"),
        (options(|job| job.debounce = Some(debounce)), "option debounce"),
        (options(|job| job.at = good.next_tick), "option at"),
        (options(|job| job.after = vec![JobId(1)]), "option after"),
        (options(|job| job.max_attempts = Some(0)), "max_attempts"),
    ] {
        let spec = ScheduleSpec { options, ..good.spec.clone() };
        refused!(queue.schedule_with("s", spec).await, Invalid, cause);
    }
    refused!(queue.schedule("s", Timing::every(HOUR), filler(MIB)).await, TooLarge, "65536");
    let forged = Data::text("x").with_header("anabranch-tick", "now");
    refused!(queue.schedule("s", Timing::every(HOUR), forged).await, Invalid, "anabranch-tick");
    assert_eq!(queue.get_schedule("s").await?, good);
    Ok(())
}

contract!(
    each_tick_has_one_job_across_restarts_and_lost_replies,
    a_paused_schedule_can_be_run_and_owes_nothing_when_it_resumes,
    a_dead_job_that_is_retried_keeps_its_tick,
    schedules_go_with_their_queue_and_with_their_namespace,
    a_schedule_that_makes_no_sense_is_refused_by_name_and_changes_nothing,
);
