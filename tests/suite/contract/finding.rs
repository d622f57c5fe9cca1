//! Finding a run or a job, and learning why a job waits and how its queue has fared.

use anabranch::{
    Batch, Debounce, HoldReason, JobId, JobState, Queue, QueueMinute, RunKind, StreamState, Verdict,
};

use super::{for_good, keyed, options};
use crate::harness::*;

async fn runs(world: &World, states: &[StreamState], kind: Option<RunKind>) -> Test<Vec<String>> {
    let runs = world.client.runs(states, kind);
    Ok(runs.map_ok(|run| run.stream.workflow_id().into_owned()).try_collect().await?)
}

async fn runs_are_listed_newest_first_without_their_children(world: World) -> Test {
    // There are enough of these for several packs and for two pages.
    let old: Vec<_> = (0..120).map(|number| format!("old-{number}")).collect();
    for workflow in &old {
        world.stream(workflow).producer().append("a line").await?;
        world.clock.advance(SECOND / 2_000);
    }
    world.stream("old-3").producer().close().await?;
    world.stream("early-child").producer().append("a line").await?;
    let parent = world.stream("parent").producer();
    parent.append(Batch::new().link("a", "early-child").link("b", "late-child")).await?;
    world.stream("late-child").producer().append("a line").await?;

    parent.enqueue("work", "of a workflow").await?;
    world.claim().await?.info("a log line").await?;
    world.running("silent").await?;
    let agent = world.running("an agent").await?;
    agent.info("a log line").await?;
    world.queue().finish(&agent, for_good("no")).await?;
    world.restart().await?;

    let agent_run = format!("job:{}", agent.id());
    let all = [agent_run.clone(), "parent".into()].into_iter().chain(old.into_iter().rev());
    assert_eq!(runs(&world, &[], None).await?, Vec::from_iter(all));
    assert_eq!(runs(&world, &[StreamState::Completed], None).await?, ["old-3"]);
    assert_eq!(runs(&world, &[], Some(RunKind::Job)).await?, [agent_run]);

    let run = world.client.runs(&[], None).try_next().await?.unwrap();
    let (job, info) = (run.job.unwrap(), world.client.job(agent.id()).info().await?);
    assert_eq!((job.id, job.queue.as_str(), job.state), (agent.id(), "work", JobState::Dead));
    assert_eq!((run.state, run.started), (StreamState::Failed, info.enqueued));
    Ok(())
}

async fn a_forks_run_begins_when_it_is_made(world: World) -> Test {
    world.stream("chat").producer().append("a line").await?;
    world.pass(MINUTE).await?;
    world.stream("chat").fork("again", None).await?;
    let runs: Vec<_> = world.client.runs(&[], None).try_collect().await?;
    assert_eq!(runs[0].started, runs[0].updated);
    assert!(runs[0].started > runs[1].started);
    Ok(())
}

async fn a_queues_jobs_are_listed_newest_first(world: World) -> Test {
    let mut ids = Vec::new();
    for _ in 0..110 {
        ids.insert(0, world.queue().enqueue("a job").await?);
    }
    let oldest = world.claim().await?;
    world.queue().finish(&oldest, Verdict::Complete(None)).await?;
    let listed =
        |states| world.queue().recent_jobs(states).map_ok(|job| job.id).try_collect::<Vec<_>>();
    assert_eq!(listed(&[]).await?, ids);
    assert_eq!(listed(&[JobState::Succeeded]).await?, [oldest.id()]);
    Ok(())
}

async fn one_search_takes_a_workflow_a_job_a_unique_key_or_a_queue(world: World) -> Test {
    for stream in ["acme-1-b", "acme-1/audit", "acme-1", "acme-10/llm/1", "acme%2Fx", "other"] {
        world.stream(stream).producer().append("a line").await?;
    }
    let unique = || options(|job| job.unique = "acme-1".parse().ok());
    let mail = world.client.queue("acme-mail")?.enqueue_with("a", unique()).await?;
    let work = world.queue().enqueue_with("b", unique()).await?;
    let found = async |text: &str, limit| {
        let found = world.client.search(text, limit).await?;
        let workflows = found.workflows.iter().map(|run| run.stream.to_string());
        let jobs = found.jobs.iter().map(|job| job.id.to_string());
        let queues = found.queues.iter().map(|queue| queue.name.to_string());
        let more = found.more.then(|| "more".into());
        Test::Ok(Vec::from_iter(workflows.chain(jobs).chain(queues).chain(more)).join(" "))
    };

    let by_key = format!("acme-1/events acme-1-b/events acme-10/llm/1 {mail} {work}");
    assert_eq!(found("acme-1", 9).await?, by_key);
    assert_eq!(found("acme-1", 1).await?, format!("acme-1/events {mail} more"));
    assert_eq!(found("acme-m", 9).await?, "acme-mail");
    assert_eq!(found("acme/", 9).await?, "acme%2Fx/events");
    assert_eq!(found("acme-1/a", 9).await?, "acme-1/audit");
    for text in [work.to_string(), format!("job:{work}"), format!("job:{work}/events")] {
        assert_eq!(found(&text, 9).await?, work.to_string());
    }
    for text in ["nothing", "job:", "0000000000000007", "a\0\n%"] {
        assert_eq!(found(text, 9).await?, "");
    }
    let elsewhere = world.client.namespace("elsewhere")?.search(&work.to_string(), 9).await?;
    assert_eq!(elsewhere, Default::default());
    refused!(world.client.search(&"x".repeat(20_000), 9).await, TooLarge, "search");
    Ok(())
}

async fn reason(world: &World, job: JobId) -> Test<Option<HoldReason>> {
    Ok(world.client.job(job).info().await?.hold.map(|hold| hold.reason))
}

async fn a_job_says_what_it_waits_for_and_how_many_attempts_it_has(world: World) -> Test {
    let (queue, info) = (world.queue(), async |job| world.client.job(job).info().await);
    let first = queue.enqueue_with("first", keyed("k")).await?;
    let second = queue.enqueue_with("second", keyed("k")).await?;
    assert_eq!(reason(&world, first).await?, None);
    let hold = info(second).await?.hold.unwrap();
    assert_eq!((hold.reason, hold.behind), (HoldReason::Key, Some(first)));

    let retry = Verdict::Retry { error: "busy".into(), after: Some(HOUR) };
    queue.finish(&world.claim().await?, retry).await?;
    let job = info(first).await?;
    assert_eq!((job.max_attempts, job.failed_attempts, job.finished), (Some(12), 1, None));
    assert_eq!(
        job.hold.map(|it| (it.reason, it.until)),
        Some((HoldReason::Backoff, Some(job.due)))
    );

    let delayed = queue.enqueue_with("later", options(|job| job.delay = HOUR)).await?;
    assert_eq!(reason(&world, delayed).await?, Some(HoldReason::Delay));
    let debounce = Some(Debounce { key: "doc".parse()?, time: HOUR, max: None });
    let debounced = queue.enqueue_with("draft", options(|job| job.debounce = debounce)).await?;
    assert_eq!(reason(&world, debounced).await?, Some(HoldReason::Debounce));

    let once = queue.enqueue_with("once", options(|job| job.max_attempts = Some(1))).await?;
    let claimed = world.claim().await?;
    world.clock.advance(SECOND);
    queue.finish(&claimed, Verdict::Retry { error: "busy".into(), after: None }).await?;
    let job = info(once).await?;
    assert_eq!((job.state, job.max_attempts, job.failed_attempts), (JobState::Dead, Some(1), 1));
    assert_eq!(job.finished, Some(job.enqueued.after(SECOND)));
    Ok(())
}

async fn a_ready_job_and_its_group_name_the_limit_that_holds_them(world: World) -> Test {
    let in_group = || options(|job| job.group = "acme".parse().ok());
    world
        .configure(|it| (it.rate, it.group_rate, it.rate_period) = (Some(9), Some(9), Some(HOUR)))
        .await?;
    let jobs = vec![anabranch::PlainJob { payload: filler(1), options: in_group() }; 102];
    let held = world.queue().enqueue_all(&jobs).await?[1];
    world.claim().await?;
    assert_eq!(reason(&world, held).await?, None);

    type Change = fn(&mut anabranch::QueueChanges);
    let limits: [(Change, _); 5] = [
        (|it| it.rate = Some(1), HoldReason::Rate),
        (|it| it.concurrency = Some(1), HoldReason::Concurrency),
        (|it| it.group_rate = Some(1), HoldReason::GroupRate),
        (|it| it.group_concurrency = Some(1), HoldReason::GroupConcurrency),
        (|it| it.paused = Some(true), HoldReason::Paused),
    ];
    for (change, expected) in limits {
        world.configure(change).await?;
        assert_eq!(reason(&world, held).await?, Some(expected));
    }

    world.queue().enqueue_with("one", options(|job| job.group = "small".parse().ok())).await?;
    let groups = world.queue().groups().map_ok(|it| {
        (it.name.to_string(), it.ready, it.more_ready, it.running, it.hold.map(|hold| hold.reason))
    });
    let acme = ("acme".into(), 100, true, 1, Some(HoldReason::GroupConcurrency));
    assert_eq!(groups.try_collect::<Vec<_>>().await?, [acme, ("small".into(), 1, false, 0, None)]);
    Ok(())
}

async fn a_queue_keeps_its_depth_and_throughput_for_an_hour(world: World) -> Test {
    let queue = world.queue();
    let history = async || {
        let counts = |it: &QueueMinute| [it.enqueued, it.succeeded, it.failed, it.died, it.ready];
        Test::Ok(Vec::from_iter(queue.history().await?.minutes.iter().map(counts)))
    };
    for _ in 0..4 {
        queue.enqueue("a job").await?;
    }
    queue.finish(&world.claim().await?, Verdict::Complete(None)).await?;
    world.pass(2 * MINUTE).await?;
    queue.finish(&world.claim().await?, for_good("no")).await?;
    queue.finish(&world.claim().await?, Verdict::Release).await?;
    world.restart().await?;
    world.pass(MINUTE).await?;

    let recent = [[4, 1, 0, 0, 3], [0, 0, 0, 0, 3], [0, 0, 1, 1, 2], [0, 0, 0, 0, 2]];
    assert_eq!(history().await?, [&[[0; 5]; 56][..], &recent].concat());
    let minutes = queue.history().await?.minutes;
    assert!(minutes.is_sorted_by(|one, next| one.start.after(MINUTE) == next.start));

    world.pass(59 * MINUTE).await?;
    queue.enqueue("an hour after the failure").await?;
    assert_eq!(history().await?, [&[[0, 0, 0, 0, 2]; 59][..], &[[1, 0, 0, 0, 3]]].concat());
    Ok(())
}

async fn a_change_that_needs_its_queue_does_not_bring_a_deleted_one_back(world: World) -> Test {
    let pause = || world.configure(|it| (it.paused, it.must_exist) = (Some(true), true));
    world.queue().enqueue("a job").await?;
    pause().await?;
    world.queue().delete().await?;
    refused!(pause().await, NotFound, "queue work");
    refused!(world.queue().info().await, NotFound);
    Ok(())
}

contract!(
    runs_are_listed_newest_first_without_their_children,
    a_forks_run_begins_when_it_is_made,
    a_queues_jobs_are_listed_newest_first,
    one_search_takes_a_workflow_a_job_a_unique_key_or_a_queue,
    a_job_says_what_it_waits_for_and_how_many_attempts_it_has,
    a_ready_job_and_its_group_name_the_limit_that_holds_them,
    a_queue_keeps_its_depth_and_throughput_for_an_hour,
    a_change_that_needs_its_queue_does_not_bring_a_deleted_one_back,
);
