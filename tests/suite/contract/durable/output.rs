//! A reader who applies `superseded` sees each piece of a durable job's output once, in order.

use anabranch::{FollowOptions, Outcome, StreamRef};
use futures::future::join;

use super::*;

async fn output_shows_once_and_in_order_wherever_a_crash_comes(world: World) -> Test {
    const PIECES: [&str; 8] =
        ["before", "outer 1", "inner", "outer 2", "between", "a line", "last", "after"];
    for crash_after in PIECES {
        let (trace, job) = (Trace::default(), world.parent().await?);
        let handler = async |job: Job| {
            let say = async |piece: &str| -> Handled<()> {
                match piece {
                    "a line" => job.info(piece).await?,
                    _ => drop(job.output().append(piece)),
                }
                if piece == crash_after {
                    trace.crash_on(&job, 1).await;
                    trace.crash_on(&job, 2).await;
                }
                Ok(())
            };
            say("before").await?;
            let outer = async {
                say("outer 1").await?;
                job.step("inner", say("inner")).await?;
                say("outer 2").await
            };
            job.step("outer", outer).await?;
            say("between").await?;
            say("a line").await?;
            job.step("last", say("last")).await?;
            say("after").await
        };
        for ending in ["crashed", "crashed", ""] {
            assert_eq!(world.attempt(&trace, handler).await?, ending);
        }
        assert_eq!(shown(&job).await?, PIECES, "after a crash at {crash_after}");
    }
    Ok(())
}

async fn a_step_beside_a_finished_one_is_superseded_alone(world: World) -> Test {
    let (trace, job, is_done) = (Trace::default(), world.parent().await?, Notify::new());
    let handler = async |job: Job| {
        let slow = async {
            job.output().append(&format!("slow {}", job.attempt())).await?;
            is_done.notified().await;
            trace.crash_on(&job, 1).await;
            Ok(())
        };
        let quick = async {
            job.step("quick", async { Ok(job.output().append("quick").await.map(drop)?) }).await?;
            is_done.notify_one();
            Handled::Ok(())
        };
        let (slow, quick) = join(job.step("slow", slow), quick).await;
        slow.and(quick)
    };
    world.attempt(&trace, handler).await?;
    world.attempt(&trace, handler).await?;
    assert_eq!(shown(&job).await?, ["quick", "slow 2"]);
    Ok(())
}

async fn only_what_was_written_is_superseded(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let work = async {
            job.output().append("token").await?;
            trace.crash_on(&job, 1).await;
            Ok(())
        };
        job.step("ask", work).await
    };
    world.attempt(&trace, handler).await?;
    world.attempt(&trace, handler).await?;
    let superseded =
        records(job.stream()).await?.into_iter().filter(|it| it.contains("superseded"));
    assert_eq!(superseded.count(), 1);
    Ok(())
}

async fn a_resume_after_a_wait_repeats_and_supersedes_nothing(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        for _ in 0..job.attempt() {
            job.info(format!("attempt {}", job.attempt())).await?;
        }
        job.output().append("first").await?;
        let enqueued = job.output().enqueue("children", "once").await?.jobs;
        let beside = async {
            job.output().append("beside 1").await?;
            job.output().append("beside 2").await
        };
        let (slept, wrote) = join(job.sleep(HOUR), beside).await;
        slept.and(wrote.map_err(JobError::from))?;
        job.info("awake").await?;
        job.output().append("second").await?;
        Ok(enqueued[0].to_string())
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.pass(HOUR).await?;
    let result = world.attempt(&trace, handler).await?;

    let children = world.claim_children().await?;
    assert_eq!(Vec::from_iter(children.iter().map(|it| format!("\"{}\"", it.id()))), [result]);
    assert_eq!(
        shown(&job).await?,
        ["attempt 1", "first", "beside 1", "beside 2", "awake", "second"]
    );
    assert!(!records(job.stream()).await?.iter().any(|it| it.contains("superseded")));
    Ok(())
}

async fn branches_that_write_in_another_order_on_a_replay_repeat_nothing(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let say = async |text: &str| job.output().append(text).await.map(drop);
        let order = if job.attempt() == 1 { "a+ b+ a a- b b-" } else { "a+ a a- b+ b b-" };
        for action in order.split(' ') {
            match action {
                "a" | "b" => drop(job.step(action, trace.call(action)).await?),
                text => say(text).await?,
            }
        }
        job.sleep(HOUR).await
    };
    assert_eq!(world.attempt(&trace, handler).await?, "waits");
    world.pass(HOUR).await?;
    world.attempt(&trace, handler).await?;
    assert_eq!(shown(&job).await?, ["a+", "b+", "a-", "b-"]);
    Ok(())
}

async fn output_that_a_deployment_removed_mutes_nothing_new(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        if job.attempt() == 1 {
            job.output().append("old").await?;
        }
        job.step("ask", trace.call("a")).await?;
        trace.crash_on(&job, 1).await;
        Ok(job.output().append("new").await.map(drop)?)
    };
    world.attempt(&trace, handler).await?;
    world.attempt(&trace, handler).await?;
    assert_eq!(shown(&job).await?, ["old", "new"]);
    Ok(())
}

async fn a_child_stream_ends_with_its_step_or_attempt_and_goes_with_its_job(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let streams: Mutex<Vec<StreamRef>> = Mutex::default();
    let handler = async |job: Job| {
        let across = job.output().child("across")?;
        across.append("across 1").await?;
        let work = async {
            let tool = job.output().child("tool")?;
            streams.lock().push(tool.stream().clone());
            tool.append("tool").await?;
            trace.crash_on(&job, 2).await;
            Ok(())
        };
        job.step("first", trace.call("first")).await?;
        trace.crash_on(&job, 1).await;
        job.step("second", work).await?;
        across.append("across 2").await?;
        Ok(across.close().await.map(drop)?)
    };
    for ending in ["crashed", "crashed", ""] {
        assert_eq!(world.attempt(&trace, handler).await?, ending);
    }
    assert_eq!(shown(&job).await?, ["across 1", "tool", "across 2"]);
    let streams = streams.into_inner();
    assert_eq!(streams.len(), 2);
    for stream in &streams {
        assert_eq!(world.stream(stream.as_str()).outcome().await?, Outcome::Cancelled);
    }
    refused!(
        world.stream(streams[0].as_str()).producer().append("mine").await,
        Invalid,
        "lease holder"
    );

    world.pass(8 * 24 * HOUR).await?;
    for stream in &streams {
        refused!(world.stream(stream.as_str()).info().await, NotFound);
    }
    Ok(())
}

async fn what_a_child_stream_held_shows_once_however_its_step_went_on(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let tool = async |text: &str| {
            let tool = job.output().child("tool")?;
            tool.append(text).await?;
            Handled::Ok(tool)
        };
        let across = tool("before a seal").await?;
        let closed = async {
            tool("closed by its step").await?.close().await?;
            trace.crash_on(&job, 1).await;
            Ok(())
        };
        job.step("closed", closed).await?;
        let caught = async {
            tool("of an error that stands").await?;
            trace.fail("caught").await
        };
        job.step("caught", caught).await.unwrap_err();
        job.step("fallback", trace.call("fallback")).await?;
        across.append("after a seal").await?;
        trace.crash_on(&job, 2).await;
        Ok(())
    };
    for ending in ["crashed", "crashed", ""] {
        assert_eq!(world.attempt(&trace, handler).await?, ending);
    }
    let pieces = ["before a seal", "closed by its step", "of an error that stands", "after a seal"];
    assert_eq!(shown(&job).await?, pieces);
    let under = FollowOptions::default().under(["tool"])?;
    assert_eq!(shown_by(job.stream().follow_with(under)).await?, pieces);
    Ok(())
}

async fn a_successor_supersedes_what_the_dead_job_left_unfinished(world: World) -> Test {
    let (trace, (run, producer)) = (Trace::default(), world.writer("run"));
    let spec = JobSpec::new("work", "job").linked("agent");
    let mut job = world.client.job(producer.append(spec).await?.jobs[0]);
    let life = Mutex::new(0);
    let handler = async |job: Job| {
        let life = *life.lock();
        let say = async |text: &str| Handled::Ok(job.output().append(text).await.map(drop)?);
        let die_in = |it| if life == it { Err(JobError::permanent("a bug")) } else { Ok(()) };
        say("before any step").await?;
        die_in(0)?;
        job.step("finished", say("finished")).await?;
        let unfinished = async {
            say("unfinished").await?;
            job.output().child("tool")?.append("its tool").await?;
            die_in(1)
        };
        job.step("unfinished", unfinished).await?;
        let caught = async {
            say("caught").await?;
            die_in(2)
        };
        let caught = job.step("caught", caught).await;
        job.step("later", async { Ok(()) }).await?;
        die_in(2)?;
        // The error that stood through the last death ends this life, so its step runs in the next.
        caught
    };
    for _ in 0..4 {
        assert_eq!(world.attempt(&trace, handler).await?, "dead: a bug");
        job = world.client.job(job.retry().await?);
        *life.lock() += 1;
    }
    assert_eq!(world.attempt(&trace, handler).await?, "");
    producer.close().await?;
    let pieces = ["before any step", "finished", "unfinished", "its tool", "caught"];
    assert_eq!(shown_by(run.follow()).await?, pieces);
    Ok(())
}

async fn output_that_a_join_holds_back_is_superseded_too(world: World) -> Test {
    let (trace, (run, producer)) = (Trace::default(), world.writer("run"));
    let spec = JobSpec::new("work", "job").linked("agent");
    let job = world.client.job(producer.append(spec).await?.jobs[0]);
    let life = Mutex::new(0);
    let handler = async |job: Job| {
        let life = *life.lock();
        let say_behind_joins = async |stream: &anabranch::StreamProducer, text: &str| {
            for round in 0..2 {
                let awaited = world.writer(&format!("awaited-{life}-{round}-{text}"));
                stream.link("awaited", awaited.0.name()).await?;
                stream.join("awaited").await?;
                if life == 2 {
                    awaited.1.close().await?;
                }
            }
            Handled::Ok(stream.append(text).await.map(drop)?)
        };
        let work = async {
            say_behind_joins(&job.output().child("tool")?, "in a child stream").await?;
            if life == 0 {
                trace.crash_on(&job, 1).await;
            }
            say_behind_joins(job.output(), "in its own").await?;
            if life == 1 { Err(JobError::permanent("a bug")) } else { Ok(()) }
        };
        job.step("work", work).await
    };
    for ending in ["crashed", "dead: a bug"] {
        assert_eq!(world.attempt(&trace, handler).await?, ending);
        *life.lock() += 1;
    }
    job.retry().await?;
    assert_eq!(world.attempt(&trace, handler).await?, "");
    for (life, text) in [(0, "in a child stream"), (1, "in a child stream"), (1, "in its own")] {
        for round in 0..2 {
            world.writer(&format!("awaited-{life}-{round}-{text}")).1.close().await?;
        }
    }
    producer.close().await?;
    assert_eq!(shown_by(run.follow()).await?, ["in a child stream", "in its own"]);
    Ok(())
}

async fn what_a_step_writes_to_a_child_stream_opened_outside_it_is_its_own(world: World) -> Test {
    let (trace, job, is_done) = (Trace::default(), world.parent().await?, Notify::new());
    let handler = async |job: Job| {
        let tool = job.output().child("tool")?;
        let slow = async {
            tool.append(&format!("slow {}", job.attempt())).await?;
            is_done.notified().await;
            trace.crash_on(&job, 1).await;
            Ok(())
        };
        let quick = async {
            job.step("quick", async { Ok(tool.append("quick").await.map(drop)?) }).await?;
            is_done.notify_one();
            Handled::Ok(())
        };
        let (slow, quick) = join(job.step("slow", slow), quick).await;
        slow.and(quick)?;
        tool.append("outside").await?;
        job.step("close", async { Ok(tool.close().await.map(drop)?) }).await
    };
    for ending in ["crashed", ""] {
        assert_eq!(world.attempt(&trace, handler).await?, ending);
    }
    assert_eq!(shown(&job).await?, ["quick", "slow 2", "outside"]);
    Ok(())
}

async fn a_child_stream_that_a_step_within_has_closed_leaves_room_for_another(
    world: World,
) -> Test {
    let (trace, _) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let tools = (0..10_000).map(|_| job.output().child("tool"));
        let tools = tools.collect::<Result<Vec<_>, _>>()?;
        let close = async { Ok(tools[0].close().await.map(drop)?) };
        job.step("outer", async { job.step("inner", close).await }).await?;
        Ok(job.output().child("one more")?.append("fits").await.map(drop)?)
    };
    assert_eq!(world.attempt(&trace, handler).await?, "");
    Ok(())
}

async fn a_retried_child_shows_once_under_its_retried_parent_whichever_came_first(
    world: World,
) -> Test {
    for order in ["child parent", "parent child", "parent dies child parent"] {
        let (trace, (run, producer)) = (Trace::default(), world.writer(&order.replace(' ', "-")));
        let spec = JobSpec::new("work", "job").linked("agent");
        let mut parent = world.client.job(producer.append(spec).await?.jobs[0]);
        let handler = async |job: Job| job.wait_all::<()>(&[job.spawn(child("kid")).await?]).await;
        let run_child = async || -> Test<JobHandle> {
            let job = world.claim_children().await?.remove(0);
            let is_first = job.id() == job.origin();
            let work = async {
                job.output().append(if is_first { "stale" } else { "fresh" }).await?;
                if is_first { Err(JobError::permanent("a bug")) } else { Ok(()) }
            };
            let verdict = job.run(async { job.step("work", work).await }).await;
            world.end_child(&job, verdict).await?;
            Ok(world.client.job(job.id()))
        };
        assert_eq!(world.attempt(&trace, handler).await?, "waits");
        let dead = run_child().await?;
        assert!(world.attempt(&trace, handler).await?.ends_with("failed: a bug"));
        for action in order.split(' ') {
            match action {
                "parent" => parent = world.client.job(parent.retry().await?),
                "dies" => while world.attempt(&trace, handler).await? == "waits" {},
                _ => {
                    dead.retry().await?;
                    run_child().await?;
                }
            }
        }
        while world.attempt(&trace, handler).await? == "waits" {}
        producer.close().await?;
        assert_eq!(shown(&parent).await?, ["fresh"], "{order}");
        let under = FollowOptions::default().under(["agent", "kid"])?;
        assert_eq!(shown_by(run.follow_with(under)).await?, ["fresh"], "{order}");
    }
    Ok(())
}

contract!(
    output_that_a_join_holds_back_is_superseded_too,
    what_a_step_writes_to_a_child_stream_opened_outside_it_is_its_own,
    a_child_stream_that_a_step_within_has_closed_leaves_room_for_another,
    a_retried_child_shows_once_under_its_retried_parent_whichever_came_first,
    what_a_child_stream_held_shows_once_however_its_step_went_on,
    a_successor_supersedes_what_the_dead_job_left_unfinished,
    output_shows_once_and_in_order_wherever_a_crash_comes,
    a_step_beside_a_finished_one_is_superseded_alone,
    only_what_was_written_is_superseded,
    a_resume_after_a_wait_repeats_and_supersedes_nothing,
    branches_that_write_in_another_order_on_a_replay_repeat_nothing,
    output_that_a_deployment_removed_mutes_nothing_new,
    a_child_stream_ends_with_its_step_or_attempt_and_goes_with_its_job,
);
