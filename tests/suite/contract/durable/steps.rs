//! What a step gives, and when it runs again.

use std::collections::BTreeMap;

use anabranch::{JobState, RawResult};
use futures::future::{join, join_all};

use super::*;

async fn a_finished_step_never_runs_again(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let first = job.step("ask", trace.call("a")).await?;
        trace.crash_on(&job, 1).await;
        let second = job.step("ask", trace.call("b")).await?;
        trace.crash_on(&job, 2).await;
        Ok(first + &second)
    };
    assert_eq!(world.attempt(&trace, handler).await?, "crashed");
    world.restart().await?;
    assert_eq!(world.attempt(&trace, handler).await?, "crashed");
    assert_eq!(world.attempt(&trace, handler).await?, r#""ab""#);
    assert_eq!(trace.ran(), ["a", "b"]);
    Ok(())
}

async fn a_deployment_may_add_move_and_remove_steps(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let deployed = async |job: Job| {
        let names = if job.attempt() == 1 { ["a", "gone", "b"] } else { ["b", "new", "a"] };
        let mut results = Vec::new();
        for name in names {
            results.push(job.step(name, trace.call(name)).await?);
        }
        trace.crash_on(&job, 1).await;
        Ok(results.concat())
    };
    world.attempt(&trace, deployed).await?;
    assert_eq!(world.attempt(&trace, deployed).await?, r#""bnewa""#);
    assert_eq!(trace.ran(), ["a", "gone", "b", "new"]);
    Ok(())
}

async fn a_step_within_an_unfinished_one_keeps_its_result(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let outer = async |name: &str| {
            let inner = job.step("inner", trace.call(name)).await?;
            if name == "y" {
                trace.crash_on(&job, 1).await;
            }
            Ok(inner)
        };
        Ok(job.step("outer", outer("x")).await? + &job.step("outer", outer("y")).await?)
    };
    world.attempt(&trace, handler).await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#""xy""#);
    assert_eq!(trace.ran(), ["x", "y"]);
    Ok(())
}

async fn branches_keep_their_own_results_whichever_finished_first(world: World) -> Test {
    for (slow_lines, quick_lines) in [(0, 0), (3, 0), (0, 3), (1, 2)] {
        let (trace, job, quick_is_done) = (Trace::default(), world.parent().await?, Notify::new());
        let handler = async |job: Job| {
            let branch = async |name: &str, lines: usize| -> Handled<String> {
                let fetch = async {
                    if name == "slow" {
                        quick_is_done.notified().await;
                    }
                    trace.call(name).await
                };
                let page = job.step("fetch", fetch).await?;
                quick_is_done.notify_one();
                for line in 0..lines {
                    job.output().append(&format!("{name} {line}")).await?;
                }
                job.step("summarise", async { Ok(format!("about {page}")) }).await
            };
            let (slow, quick) =
                join(branch("slow", slow_lines), branch("quick", quick_lines)).await;
            trace.crash_on(&job, 1).await;
            Ok([slow?, quick?])
        };
        world.attempt(&trace, handler).await?;
        assert_eq!(world.attempt(&trace, handler).await?, r#"["about slow","about quick"]"#);
        assert_eq!(trace.ran(), ["quick", "slow"]);
        assert_eq!(shown(&job).await?.len(), slow_lines + quick_lines);
    }
    Ok(())
}

async fn a_caught_error_stands_once_its_fallback_starts(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let Err(error) = job.step("charge", trace.fail("charge")).await else {
            return Ok("paid".into());
        };
        let fallback = async {
            trace.crash_on(&job, 1).await;
            trace.call("invoice").await
        };
        Ok(format!("{} since {}", job.step("invoice", fallback).await?, error.message()))
    };
    world.attempt(&trace, handler).await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#""invoice since charge broke""#);
    assert_eq!(trace.ran(), ["charge", "invoice"]);
    Ok(())
}

async fn a_step_that_the_handler_gave_up_on_never_runs_after_its_fallback(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let has_begun = Notify::new();
        let charge = async {
            trace.call("charge").await?;
            has_begun.notify_one();
            pending::<Handled<String>>().await
        };
        let time_is_up = async {
            match job.attempt() {
                1 => has_begun.notified().await,
                // This comes later than the step would start, if it ran.
                _ => drop(job.output().append("replaying").await),
            }
        };
        let paid = tokio::select! {
            charged = job.step("charge", charge) => Some(charged?),
            () = time_is_up => None,
        };
        let invoiced = job.step("invoice", trace.call("invoice")).await?;
        trace.crash_on(&job, 1).await;
        Ok(paid.unwrap_or(invoiced))
    };
    world.attempt(&trace, handler).await?;
    assert_eq!(world.attempt(&trace, handler).await?, r#""invoice""#);
    assert_eq!(trace.ran(), ["charge", "invoice"]);
    Ok(())
}

async fn the_error_that_ends_an_attempt_is_forgotten(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let flaky = async {
            job.output().append(&format!("try {}", job.attempt())).await?;
            if job.attempt() < 3 { trace.fail("flaky").await } else { trace.call("flaky").await }
        };
        let result = job.step("flaky", flaky).await;
        // From the second attempt on, the error has been made to stand before it ends the attempt.
        if job.attempt() > 1 {
            job.step("other", trace.call("other")).await?;
        }
        result
    };
    assert_eq!(world.attempt(&trace, handler).await?, "retry: flaky broke");
    assert_eq!(world.attempt(&trace, handler).await?, "retry: flaky broke");
    assert_eq!(world.attempt(&trace, handler).await?, r#""flaky""#);
    assert_eq!(trace.ran(), ["flaky", "flaky", "other", "flaky"]);
    assert_eq!(shown(&job).await?, ["try 3"]);
    Ok(())
}

async fn collected_errors_stand_only_if_the_handler_goes_on_from_them(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let (a, b) = (job.step("a", trace.fail("a")), job.step("b", trace.fail("b")));
        let _collected = futures::future::join(a, b).await;
        if job.attempt() > 1 {
            job.step("fallback", trace.call("fallback")).await?;
        }
        Handled::<()>::Err(JobError::retry_after(Duration::ZERO, "unrelated"))
    };
    for _ in 0..3 {
        assert_eq!(world.attempt(&trace, handler).await?, "retry: unrelated");
    }
    assert_eq!(trace.ran(), ["a", "b", "a", "b", "fallback"]);
    Ok(())
}

async fn an_error_that_passed_through_nested_steps_is_forgotten_in_all(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let flaky = async {
            if job.attempt() == 1 { trace.fail("inner").await } else { trace.call("inner").await }
        };
        let result = job.step("outer", async { job.step("inner", flaky).await }).await;
        job.step("other", trace.call("other")).await?;
        trace.crash_on(&job, 1).await;
        result
    };
    for ending in ["crashed", "retry: inner broke", r#""inner""#] {
        assert_eq!(world.attempt(&trace, handler).await?, ending);
    }
    Ok(())
}

async fn a_newly_finished_step_renews_the_budget_of_failures(world: World) -> Test {
    world.configure(|queue| queue.max_attempts = Some(2)).await?;
    let (trace, parent) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        for _ in 0..job.attempt().min(4) {
            job.step("work", trace.call("work")).await?;
        }
        trace.fail("the end").await
    };
    for _ in 0..4 {
        world.attempt(&trace, handler).await?;
        assert_eq!(world.state(parent.id()).await?, JobState::Ready);
    }
    world.attempt(&trace, handler).await?;
    assert_eq!(world.state(parent.id()).await?, JobState::Dead);
    Ok(())
}

async fn a_long_journal_with_large_results_is_replayed_whole(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let result =
        |number: usize| number.to_string().repeat(if number % 100 == 7 { 100_000 } else { 1 });
    let handler = async |job: Job| {
        let work = async |number| trace.call("").await.map(|_| result(number));
        let results = join_all((0..1_200).map(|number| job.step("part", work(number)))).await;
        trace.crash_on(&job, 1).await;
        Ok(results.into_iter().enumerate().all(|(number, got)| got.ok() == Some(result(number))))
    };
    world.attempt(&trace, handler).await?;
    world.restart().await?;
    assert_eq!(world.attempt(&trace, handler).await?, "true");
    assert_eq!(trace.ran().len(), 1_200);
    Ok(())
}

async fn a_result_whose_answer_is_lost_is_recorded_once(world: World) -> Test {
    let (trace, job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let work = async {
            world.lose_reply("append");
            (0..3).for_each(|token| drop(job.output().append(&token.to_string())));
            trace.call("a").await
        };
        job.step("ask", work).await
    };
    assert_eq!(world.attempt(&trace, handler).await?, r#""a""#);
    assert_eq!(shown(&job).await?, ["0", "1", "2"]);
    assert_eq!(records(job.stream()).await?.iter().filter(|it| it.contains("finished")).count(), 1);
    Ok(())
}

async fn a_result_in_doubt_starts_no_fallback(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    world.client.set_retry_time(Duration::ZERO);
    let handler = async |job: Job| {
        let charge = async {
            world.lose_reply("append");
            trace.call("charge").await
        };
        match job.step("charge", charge).await {
            Ok(charged) => Ok(charged),
            Err(_) => job.step("invoice", trace.call("invoice")).await.or(Ok("neither".into())),
        }
    };
    let ending = world.attempt(&trace, &handler).await?;
    assert!(ending.starts_with("retry: "), "{ending}");
    world.pass(HOUR).await?;
    assert_eq!(world.attempt(&trace, &handler).await?, r#""charge""#);
    assert_eq!(trace.ran(), ["charge"]);
    Ok(())
}

async fn a_result_that_is_too_large_ends_the_job_though_that_is_caught(world: World) -> Test {
    let (trace, _job) = (Trace::default(), world.parent().await?);
    let handler = async |job: Job| {
        let _ = job.step("huge", async { Ok("x".repeat(5 * MIB)) }).await;
        job.step("next", trace.call("next")).await
    };
    let ending = world.attempt(&trace, handler).await?;
    assert!(ending.starts_with("dead: ") && ending.contains("max-record-bytes"), "{ending}");
    assert_eq!(trace.ran(), [""; 0]);
    Ok(())
}

async fn a_step_does_not_finish_if_anothers_refusal_dropped_its_output(world: World) -> Test {
    for is_child in [false, true] {
        let (trace, parent) = (Trace::default(), world.parent().await?);
        let handler = async |job: Job| {
            let output = if is_child { job.output().child("tool")? } else { job.output().clone() };
            let (queued, refused) = (Notify::new(), Notify::new());
            let dump = async {
                let huge = output.append(&"x".repeat(5 * MIB));
                queued.notify_one();
                let _ = huge.await;
                refused.notify_one();
                Ok(())
            };
            let talk = async {
                queued.notified().await;
                drop(output.append("word"));
                refused.notified().await;
                Ok(())
            };
            let (_, talked) = join(job.step("dump", dump), job.step("talk", talk)).await;
            talked
        };
        let ending = world.attempt(&trace, handler).await?;
        assert!(ending.starts_with("dead: ") && ending.contains("max-record-bytes"), "{ending}");
        assert!(!records(parent.stream()).await?.iter().any(|it| it.contains("finished")));
    }
    Ok(())
}

async fn a_misused_step_is_refused_by_name_and_the_job_is_kept(world: World) -> Test {
    let trace = Trace::default();
    let dies_of = async |cause: &str,
                         handler: &dyn Fn(
        Job,
    ) -> futures::future::LocalBoxFuture<
        'static,
        Handled<()>,
    >| {
        let job = world.parent().await?;
        let ending =
            world.attempt(&trace, async |job| handler(job).await.map(|()| RawResult(None))).await?;
        assert!(ending.starts_with("dead: ") && ending.contains(cause), "{ending}");
        assert_eq!(world.state(job.id()).await?, JobState::Dead);
        Test::Ok(())
    };
    dies_of("cannot wait inside a step, as it does in step:outer#1", &|job| {
        Box::pin(async move { job.step("outer", async { job.sleep(SECOND).await }).await })
    })
    .await?;
    dies_of("the result of step:pairs#1 cannot be stored", &|job| {
        Box::pin(async move {
            job.step("pairs", async { Ok(BTreeMap::from([((1, 2), 3)])) }).await.map(drop)
        })
    })
    .await?;
    dies_of("max-record-bytes", &|job| {
        Box::pin(async move { job.step("huge", async { Ok("x".repeat(5 * MIB)) }).await.map(drop) })
    })
    .await?;

    let job = world.running("outside a pool").await?;
    let error = job.step("ask", trace.call("a")).await.unwrap_err();
    assert!(error.message().contains("`Job::run`"), "{error:?}");
    Ok(())
}

contract!(
    collected_errors_stand_only_if_the_handler_goes_on_from_them,
    a_finished_step_never_runs_again,
    a_deployment_may_add_move_and_remove_steps,
    a_step_within_an_unfinished_one_keeps_its_result,
    branches_keep_their_own_results_whichever_finished_first,
    a_caught_error_stands_once_its_fallback_starts,
    a_step_that_the_handler_gave_up_on_never_runs_after_its_fallback,
    the_error_that_ends_an_attempt_is_forgotten,
    an_error_that_passed_through_nested_steps_is_forgotten_in_all,
    a_newly_finished_step_renews_the_budget_of_failures,
    a_long_journal_with_large_results_is_replayed_whole,
    a_result_whose_answer_is_lost_is_recorded_once,
    a_result_in_doubt_starts_no_fallback,
    a_result_that_is_too_large_ends_the_job_though_that_is_caught,
    a_step_does_not_finish_if_anothers_refusal_dropped_its_output,
    a_misused_step_is_refused_by_name_and_the_job_is_kept,
);
