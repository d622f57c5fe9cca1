//! Cases on a queue under a [`WorkerPool`].

use std::future::ready;
use std::time::Duration;

use anabranch_types::{Data, TIMED_OUT};
use futures::future::try_join_all;
use tokio::sync::mpsc::unbounded_channel;

use super::case::{Case, HOUR, Outcome, Subject, dead_jobs, next_job, until_empty};
use crate::{Decode, Job, JobError, Queue, WorkerPool};

pub async fn a_pool_runs_each_job_once(case: Case<'_, impl Subject>) -> Outcome {
    let queue = case.open(|_| {}).await?;
    let (tell, mut told) = unbounded_channel();
    let handler = move |job: Job| ready(tell.send(job.id()).map_err(JobError::from));
    let pools = [4, 32].map(|workers| WorkerPool::start(queue.clone(), workers, handler.clone()));
    let mut ids = try_join_all((0..300).map(|_| queue.enqueue("one of many"))).await?;
    until_empty(&queue).await?;
    for pool in pools {
        pool?.shutdown(HOUR).await?;
    }
    let mut ran: Vec<_> = std::iter::from_fn(|| told.try_recv().ok()).collect();
    ids.sort();
    ran.sort();
    require!(ran == ids, "{} runs are not one for each of {} jobs", ran.len(), ids.len());
    Ok(())
}

pub async fn a_pool_fails_an_error_a_panic_and_a_time_out(case: Case<'_, impl Subject>) -> Outcome {
    let handler = |job: Job| async move {
        match &*job.data().to_text() {
            "error" => Err(JobError::retry("no luck")),
            "permanent" => Err(JobError::permanent("no hope")),
            // Unlike `panic!`, this prints nothing.
            "panic" => std::panic::resume_unwind(Box::new("no sense")),
            _ => {
                job.stopped().await;
                Ok(())
            }
        }
    };
    let endings = [
        ("error", Duration::ZERO, 2, "no luck"),
        ("permanent", Duration::ZERO, 1, "no hope"),
        ("panic", Duration::ZERO, 2, "the handler panicked: no sense"),
        ("slow", Duration::from_millis(100), 2, TIMED_OUT),
    ];
    for (payload, timeout, attempts, error) in endings {
        let queue = case.open(|it| (it.max_attempts, it.timeout) = (2, timeout)).await?;
        let id = queue.enqueue(Data::text(payload)).await?;
        let pool = WorkerPool::start(queue.clone(), 1, handler)?;
        until_empty(&queue).await?;
        pool.shutdown(HOUR).await?;
        let dead = dead_jobs(&queue).await?.into_iter().find(|job| job.id == Some(id));
        require_eq!(dead.map(|job| (job.attempts, job.error)), Some((attempts, error.into())));
    }
    Ok(())
}

pub async fn a_shutdown_hands_jobs_back_with_their_budget(case: Case<'_, impl Subject>) -> Outcome {
    let queue = case.open(|it| it.max_attempts = 2).await?;
    let id = queue.enqueue("interrupted").await?;
    let (tell, mut told) = unbounded_channel();
    let pool = WorkerPool::start(queue.clone(), 1, move |job: Job| {
        let _ = tell.send(());
        async move {
            job.stopped().await;
            Ok(())
        }
    })?;
    told.recv().await;
    pool.shutdown(Duration::ZERO).await?;

    let job = next_job(&queue).await?;
    require_eq!((job.id(), job.attempt()), (id, 2));
    queue.fail(&job, "the first failure of two").await?;
    require_eq!((queue.len().await?, dead_jobs(&queue).await?.len()), (1, 0));
    Ok(())
}
