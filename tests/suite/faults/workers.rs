//! Worker processes and their server, each killed at random.

use std::process::Stdio;

use anabranch::{
    Body, Client, Data, Decode, Job, JobCounts, JobId, JobState, Outcome, PlainJob, QueueChanges,
    WorkerPool,
};
use futures::stream;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::server_process::ServerProcess;
use crate::harness::*;

const JOBS: usize = 100_000;
const JOBS_PER_CALL: usize = 1_000;
const WORKER_PROCESSES: usize = 3;
const QUEUE: &str = "work";
const UNFINISHED: [JobState; 3] = [JobState::Delayed, JobState::Ready, JobState::Running];
const URL_VARIABLE: &str = "ANABRANCH_TEST_WORKER_URL";

/// Answers each job with its payload and the attempt that did it, until its parent goes away.
#[test]
#[ignore = "the worker process of the test below"]
fn worker_process() -> Test {
    let Ok(url) = std::env::var(URL_VARIABLE) else { return Ok(()) };
    run(async {
        // Not `connect`, which would give up if it came while the server is down.
        let client = Client::new(std::sync::Arc::new(anabranch_proto::Remote::new(&url)?));
        let _pool = WorkerPool::start(client.queue(QUEUE)?, 256, |job: Job| async move {
            Ok((job.payload::<usize>()?, job.attempt()))
        })?;
        tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
        Ok(())
    })
}

fn start_worker(url: &str) -> Test<Child> {
    Ok(Command::new(std::env::current_exe()?)
        .args(["--ignored", "--exact", "faults::workers::worker_process"])
        .env(URL_VARIABLE, url)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .kill_on_drop(true)
        .spawn()?)
}

async fn enqueue_from(client: &Client, first: usize) -> Test<Vec<JobId>> {
    let job = |number: usize| PlainJob {
        payload: Data::raw_json(number.to_string()),
        options: Default::default(),
    };
    let jobs: Vec<_> = (first..first + JOBS_PER_CALL).map(job).collect();
    Ok(client.queue(QUEUE)?.enqueue_all(&jobs).await?)
}

/// Checks that the job has one outcome, from its last attempt, and gives the number of attempts.
async fn check(client: &Client, number: usize, id: JobId) -> Test<u32> {
    let stored: Vec<_> = client.job(id).stream().read().try_collect().await?;
    let story: Vec<_> = stored.iter().map(record_line).collect();
    let count = |word| story.iter().filter(|line| line.starts_with(word)).count() as u32;
    assert_eq!(count("close"), 1, "{story:?}");
    let Body::Close(Outcome::Completed(Some(result))) = &stored.last().unwrap().body else {
        anyhow::bail!("job {id} did not succeed: {story:?}");
    };
    assert_eq!(result.decode::<(usize, u32)>()?, (number, count("started")), "{story:?}");
    Ok(count("started"))
}

#[test]
fn every_job_gets_one_outcome_while_workers_and_the_server_are_killed() -> Test {
    run(async {
        let mut server = ServerProcess::start().await?;
        let (url, mut random) = (server.url(), fastrand::Rng::with_seed(3));
        let client = Client::connect(&url).await?;
        let (lease, backoff) = (Some(2 * SECOND), Some(SECOND / 100));
        let quick = QueueChanges { lease, backoff, max_attempts: Some(100), ..Default::default() };
        client.queue(QUEUE)?.configure(quick).await?;
        let mut workers =
            (0..WORKER_PROCESSES).map(|_| start_worker(&url)).collect::<Test<Vec<_>>>()?;

        // Kills are paced by progress, and each comes while jobs are being enqueued and done.
        let mut ids = enqueue_from(&client, 0).await?;
        while ids.len() < JOBS {
            let kill = async {
                client.job(ids[ids.len().saturating_sub(4 * JOBS_PER_CALL)]).outcome().await?;
                match random.usize(..20) {
                    0 => server.crash().await?,
                    1..=4 => workers[random.usize(..WORKER_PROCESSES)] = start_worker(&url)?,
                    _ => {}
                }
                Ok(())
            };
            let (more, ()) = tokio::try_join!(enqueue_from(&client, ids.len()), kill)?;
            ids.extend(more);
        }
        let mut unfinished = client.queue(QUEUE)?.jobs(&UNFINISHED);
        while let Some(job) = unfinished.try_next().await? {
            client.job(job.id).outcome().await?;
        }
        drop(workers);

        let stored = server.autopsy().await?;
        let counts = stored.queue(QUEUE)?.info().await?.counts;
        assert_eq!(counts, JobCounts { succeeded: JOBS as u64, ..JobCounts::default() });
        let checks = ids.iter().enumerate().map(|(number, id)| check(&stored, number, *id));
        let attempts: Vec<_> = stream::iter(checks).buffer_unordered(4).try_collect().await?;
        assert!(attempts.iter().any(|attempts| *attempts > 1), "no kill caught a job running");
        Ok(())
    })
}
