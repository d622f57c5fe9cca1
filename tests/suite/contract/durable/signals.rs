//! Signals are durable, in order and deduplicated.

use super::*;

async fn signals_are_taken_in_order_whether_they_come_early_or_late(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let mut taken = Vec::new();
        for _ in 0..3 {
            taken.push(job.wait_signal::<u32>("number", None).await?);
        }
        Ok(taken)
    };
    world.lose_reply("signal");
    job.signal("number", &1).await?;
    job.signal("other", &0).await?;
    assert!(job.signal_once("two", "number", &2).await?);
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    assert_eq!(job.info().await?.waits[0].signal.as_deref(), Some("number"));

    world.restart().await?;
    assert!(!job.signal_once("two", "number", &2).await?);
    refused!(job.signal_once("two", "number", &5).await, Divergent, "idempotency key");
    job.signal("number", &3).await?;
    assert_eq!(world.attempt(&trace, handler).await?, "[1,2,3]");
    refused!(job.signal("number", &4).await, Conflict, "succeeded");
    Ok(())
}

async fn a_time_out_stays_a_time_out(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let first = job.wait_signal::<String>("approval", Some(HOUR)).await;
        trace.crash_on(&job, 2).await;
        Ok((
            first.is_err_and(|error| error.is_timeout()),
            job.wait_signal::<String>("approval", None).await?,
        ))
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.pass(HOUR).await?;
    job.signal("approval", "late").await?;
    assert_eq!(world.attempt(&trace, handler).await?, "crashed");
    assert_eq!(world.attempt(&trace, handler).await?, r#"[true,"late"]"#);
    Ok(())
}

async fn a_signal_between_the_last_look_and_the_verdict_wakes_the_job(world: World) -> Test {
    let (parent, job) = (world.parent().await?, world.claim().await?);
    let verdict = job.run(async { job.wait_signal::<bool>("go", None).await }).await;
    parent.signal("go", &true).await?;
    world.queue().finish(&job, verdict).await?;
    let handler = async |job: Job| job.wait_signal::<bool>("go", None).await;
    assert_eq!(world.attempt(&Trace::default(), handler).await?, "true");
    Ok(())
}

async fn the_loser_of_a_race_leaves_its_signal_to_the_next_wait(world: World) -> Test {
    for is_early in [false, true] {
        let (trace, job) = (Trace::default(), world.parent().await?);
        let handler = async |job: Job| {
            let (rest, stop) = (job.sleep(HOUR), job.wait_signal::<String>("stop", None));
            let winner = tokio::select! {
                biased;
                rested = rest => rested.map(|()| "rested".to_string())?,
                stop = stop => stop?,
            };
            Ok([winner, job.wait_signal("stop", None).await?])
        };
        assert_eq!(world.attempt(&trace, handler).await?, "waits");
        world.pass(HOUR).await?;
        if !is_early {
            assert_eq!(world.attempt(&trace, handler).await?, "waits");
        }
        job.signal("stop", "now").await?;
        assert_eq!(world.attempt(&trace, handler).await?, r#"["rested","now"]"#);
    }
    Ok(())
}

async fn the_first_wait_to_end_wins_a_race_however_late_the_job_resumes(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let (rest, stop) = (job.sleep(HOUR), job.wait_signal::<String>("stop", None));
        tokio::select! {
            biased;
            rested = rest => rested.map(|()| "rested".to_string()),
            stop = stop => stop,
        }
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    job.signal("stop", "in time").await?;
    world.pass(HOUR).await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#""in time""#);
    Ok(())
}

contract!(
    signals_are_taken_in_order_whether_they_come_early_or_late,
    a_time_out_stays_a_time_out,
    a_signal_between_the_last_look_and_the_verdict_wakes_the_job,
    the_loser_of_a_race_leaves_its_signal_to_the_next_wait,
    the_first_wait_to_end_wins_a_race_however_late_the_job_resumes,
);
