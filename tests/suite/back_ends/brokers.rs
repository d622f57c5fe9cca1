//! What a queue on either broker does beyond the conformance suite.

use std::time::{Duration, SystemTime};

use anabranch::brokers::{Action, Broker, BrokerQueue, Message, Nats, Redis};
use anabranch::{
    Data, Debounce, Decode, Job, JobError, JobId, JobOptions, JobSpec, Queue, QueueSettings,
    Verdict, WorkerPool,
};

use super::{dead_jobs, next_job};
use crate::cluster::until;
use crate::harness::*;

/// Runs each case, an `async fn<B: Broker>(url) -> Test`, on both brokers.
macro_rules! on_both {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use super::*;

            #[test]
            fn redis() -> Test {
                run(async { $case::<Redis>(&BrokerServer::start(REDIS, "").await?.url()).await })
            }

            #[test]
            fn nats() -> Test {
                run(async { $case::<Nats>(&BrokerServer::start(NATS, "").await?.url()).await })
            }
        }
    )*};
}

on_both!(
    options_and_settings_that_need_the_log_are_refused_by_name,
    a_handler_that_needs_the_log_is_refused_by_name,
    a_repeated_put_adds_nothing_even_if_the_job_is_done,
    the_largest_job_can_die_with_the_longest_error,
    a_queues_name_is_only_text,
    a_time_to_run_at_is_a_delay,
);

async fn options_and_settings_that_need_the_log_are_refused_by_name<B: Broker>(url: &str) -> Test {
    let (queue, name) = (BrokerQueue::<B>::connect(url, "work").await?, "x".parse().ok());
    let debounce = Some(Debounce { key: "x".parse()?, time: SECOND, max: None });
    let none = JobOptions::default;
    for (named, options) in [
        ("`priority`", JobOptions { priority: 1, ..none() }),
        ("`key`", JobOptions { key: name.clone(), ..none() }),
        ("`unique`", JobOptions { unique: name.clone(), ..none() }),
        ("`group`", JobOptions { group: name, ..none() }),
        ("`debounce`", JobOptions { debounce, ..none() }),
        ("`after`", JobOptions { after: vec![JobId(1)], ..none() }),
        ("max_attempts", JobOptions { max_attempts: Some(0), ..none() }),
        ("delay", JobOptions { delay: Duration::MAX, ..none() }),
    ] {
        refused!(queue.enqueue_with("job", options).await, Invalid, named);
    }
    assert_eq!(queue.len().await?, 0);

    let usual = QueueSettings::default;
    for (named, settings) in [
        ("`concurrency`", QueueSettings { concurrency: 1, ..usual() }),
        ("`rate`", QueueSettings { rate: 1, ..usual() }),
        ("`paused`", QueueSettings { paused: true, ..usual() }),
        ("`group_rate`", QueueSettings { group_rate: 1, ..usual() }),
        ("lease", QueueSettings { lease: Duration::ZERO, ..usual() }),
    ] {
        refused!(BrokerQueue::<B>::connect_with(url, "work", settings).await, Invalid, named);
    }
    Ok(())
}

async fn a_handler_that_needs_the_log_is_refused_by_name<B: Broker>(url: &str) -> Test {
    async fn handle(job: Job) -> Result<(), JobError> {
        job.info("a log line goes to tracing").await?;
        job.progress(&0.5).await?;
        match &*job.data().to_text() {
            "job.step" => job.step("name", async { panic!("a refused step ran") }).await?,
            "job.spawn" => drop(job.spawn(JobSpec::new("other", "child")).await?),
            "job.sleep" => job.sleep(SECOND).await?,
            "job.wait_signal" => job.wait_signal("go", None).await?,
            "job.wait_all" => drop(job.wait_all::<()>(&[]).await?),
            "job.wait_any" => drop(job.wait_any::<()>(&[]).await?),
            // The handler does not look at the answer, and its job must still not succeed.
            "job.output()" => drop(job.output().link("name", "stream")),
            _ => {
                assert!(job.output().child("name").unwrap_err().message().contains("job.output()"))
            }
        }
        Ok(())
    }
    let queue = BrokerQueue::<B>::connect(url, "work").await?;
    let calls = ["step", "spawn", "sleep", "wait_signal", "wait_all", "wait_any", "output()"];
    for payload in calls.iter().map(|call| format!("job.{call}")).chain(["only logs".into()]) {
        queue.enqueue(Data::text(payload)).await?;
    }
    let pool = WorkerPool::start(queue.clone(), 2, handle)?;
    until(async || Ok(queue.len().await? == 0)).await?;
    pool.shutdown(MINUTE).await?;
    let dead = dead_jobs(&queue).await?;
    assert_eq!(dead.len(), calls.len());
    for job in dead {
        assert_eq!(job.attempts, 1);
        assert!(job.error.contains(&format!("`{}`", job.payload.to_text())), "{job:?}");
    }
    Ok(())
}

async fn a_repeated_put_adds_nothing_even_if_the_job_is_done<B: Broker>(url: &str) -> Test {
    let broker = B::connect(url, &"work".parse()?, MINUTE).await?;
    let message = |id| Message { id: JobId(id), body: "same".into(), delay: Duration::ZERO };
    let messages = [message(1), message(2)];
    broker.put(&messages).await?;
    let first = broker.take(1, MINUTE).await?.remove(0);
    broker.act(&[(first.lease, Action::Remove)]).await?.remove(0)?;
    broker.put(&messages).await?;
    assert_eq!(broker.len().await?, 1);
    broker.put(&[message(3)]).await?;
    assert_eq!(broker.len().await?, 2);
    Ok(())
}

async fn the_largest_job_can_die_with_the_longest_error<B: Broker>(url: &str) -> Test {
    let queue = BrokerQueue::<B>::connect(url, "work").await?;
    let most = B::connect(url, queue.name(), MINUTE).await?.max_message_bytes().min(4 * MIB + 1);
    let mut bytes = most;
    while let Err(error) = queue.enqueue(filler(bytes)).await {
        refused!(Err::<(), _>(error), TooLarge, "the limit");
        bytes -= 16;
    }
    assert!((most - 20_000..most).contains(&bytes), "{bytes}");
    let job = next_job(&queue).await?;
    queue.finish(&job, Verdict::Fail { error: "\"".repeat(MIB) }).await?;
    let dead = dead_jobs(&queue).await?.remove(0);
    assert_eq!((dead.payload.bytes.len(), dead.error.len()), (bytes, 16 << 10));
    Ok(())
}

async fn a_queues_name_is_only_text<B: Broker>(url: &str) -> Test {
    let mut queues = Vec::new();
    for name in ["a", "a.b", "a%2Eb", "*", ">", "a b/../c", "a}:ready", "河"] {
        let queue = BrokerQueue::<B>::connect(url, name).await?;
        queue.enqueue(name).await?;
        queues.push(queue);
    }
    let mut jobs = Vec::new();
    for queue in &queues {
        assert_eq!(queue.len().await?, 1);
        jobs.push(next_job(queue).await?);
        assert_eq!(jobs.last().unwrap().payload::<String>().unwrap(), queue.name().as_str());
    }
    refused!(queues[0].complete(&jobs[1], ()).await, Invalid, "not claimed through this handle");
    Ok(())
}

async fn a_time_to_run_at_is_a_delay<B: Broker>(url: &str) -> Test {
    let queue = BrokerQueue::<B>::connect(url, "work").await?;
    let at = |time: SystemTime| JobOptions { at: Some(time.into()), ..JobOptions::default() };
    queue.enqueue_with("in 5,000 years", at(SystemTime::now() + HOUR * 24 * 365 * 5_000)).await?;
    let past = queue.enqueue_with("an hour ago", at(SystemTime::now() - HOUR)).await?;
    assert_eq!(next_job(&queue).await?.id(), past);
    assert!(queue.claim(1, SECOND / 10).await?.is_empty());
    Ok(())
}
