//! Cases on a queue's own calls: enqueues, claims, retries and dead jobs.

use std::collections::BTreeSet;
use std::future::ready;
use std::time::{Duration, Instant};

use anabranch_types::{Data, JobOptions, Verdict};
use futures::future::{try_join, try_join_all};

use super::case::{Case, HOUR, MOMENT, Outcome, Subject, dead_jobs, next_job};
use crate::{DeadJob, DeadLetters, Queue};

const WAIT: Duration = Duration::from_millis(400);
/// The back end's clock may run a little faster than this program's.
const NEARLY: f64 = 0.98;

pub async fn jobs_come_out_whole_and_in_order(mut case: Case<'_, impl Subject>) -> Outcome {
    let queue = case.open(|_| {}).await?;
    let mut sent = Vec::new();
    for size in [0, 1, 100, 5_000, 200_000] {
        let bytes: Vec<u8> = (0..size).map(|_| case.random.u8(..)).collect();
        let payload = Data::typed(bytes.into(), "image/png").with_header("size", size.to_string());
        sent.push((queue.enqueue(payload.clone()).await?, 1, payload));
    }
    let mut jobs = Vec::new();
    while jobs.len() < sent.len() {
        let claimed = queue.claim(2, HOUR).await?;
        require!(matches!(claimed.len(), 1 | 2), "a claim of 2 gave {claimed:?}");
        jobs.extend(claimed);
    }
    let given = jobs.iter().map(|job| (job.id(), job.attempt(), job.data().clone()));
    require!(given.eq(sent), "the jobs changed on the way, or changed places: {jobs:?}");
    require_eq!(queue.claim(1, Duration::ZERO).await?.len(), 0);

    for (finished, job) in jobs.iter().enumerate() {
        require_eq!(queue.len().await? as usize, jobs.len() - finished);
        queue.complete(job, ()).await?;
    }
    require_eq!(queue.len().await?, 0);
    Ok(())
}

pub async fn a_waiting_claim_gets_a_new_job_or_is_stopped(case: Case<'_, impl Subject>) -> Outcome {
    let queue = case.open(|_| {}).await?;
    require_eq!(queue.claim_until(1, HOUR, ready(())).await?.len(), 0);
    let enqueue_later = async {
        // While this claim waits in vain, the other begins to wait too.
        queue.claim(1, MOMENT).await?;
        Ok(queue.enqueue("late").await?)
    };
    let (job, id) = try_join(next_job(&queue), enqueue_later).await?;
    require_eq!(job.id(), id);
    Ok(())
}

pub async fn a_delayed_job_is_never_early_and_holds_up_no_other(
    case: Case<'_, impl Subject>,
) -> Outcome {
    let queue = case.open(|_| {}).await?;
    let after = |delay| JobOptions { delay, ..JobOptions::default() };
    queue.enqueue_with("far", after(HOUR)).await?;
    let now = queue.enqueue("now").await?;
    require_eq!(next_job(&queue).await?.id(), now);

    let began = Instant::now();
    let soon = queue.enqueue_with("soon", after(WAIT)).await?;
    let job = next_job(&queue).await?;
    waited(began, WAIT)?;
    require_eq!((job.id(), job.attempt()), (soon, 1));
    require_eq!(queue.len().await?, 3);
    Ok(())
}

pub async fn failures_back_off_until_the_job_is_dead(case: Case<'_, impl Subject>) -> Outcome {
    let queue =
        case.open(|it| (it.max_attempts, it.backoff, it.max_backoff) = (3, WAIT, HOUR)).await?;
    let id = queue.enqueue(Data::text("doomed")).await?;
    let mut job = next_job(&queue).await?;
    // The backoff doubles, and jitter takes off up to half of it.
    for (attempt, least) in [(2, WAIT / 2), (3, WAIT)] {
        let began = Instant::now();
        queue.fail(&job, "not yet").await?;
        job = next_job(&queue).await?;
        waited(began, least)?;
        require_eq!((job.id(), job.attempt()), (id, attempt));
    }
    queue.fail(&job, "never").await?;
    let (payload, error) = (Data::text("doomed"), "never".into());
    require_eq!(dead_jobs(&queue).await?, [DeadJob { id: Some(id), payload, attempts: 3, error }]);
    require_eq!(queue.len().await?, 0);
    Ok(())
}

pub async fn a_job_or_its_handler_can_set_its_own_retries(case: Case<'_, impl Subject>) -> Outcome {
    let queue =
        case.open(|it| (it.max_attempts, it.backoff, it.max_backoff) = (1, HOUR, HOUR)).await?;
    let own = JobOptions { max_attempts: Some(3), backoff: Some(MOMENT), ..JobOptions::default() };
    queue.enqueue_with("stubborn", own).await?;
    queue.fail(&next_job(&queue).await?, "once").await?;

    let (job, began) = (next_job(&queue).await?, Instant::now());
    queue.finish(&job, Verdict::Retry { error: "twice".into(), after: Some(WAIT) }).await?;
    let job = next_job(&queue).await?;
    waited(began, WAIT)?;
    queue.fail(&job, "thrice").await?;
    require_eq!((queue.len().await?, dead_jobs(&queue).await?.len()), (0, 1));
    Ok(())
}

pub async fn dead_jobs_can_be_listed_retried_and_discarded(
    case: Case<'_, impl Subject>,
) -> Outcome {
    const JOBS: usize = 70;
    let queue = &case.open(|it| it.max_attempts = 2).await?;
    let end_all = async |verdict: Verdict| -> Outcome<BTreeSet<_>> {
        let mut jobs = Vec::new();
        while jobs.len() < JOBS {
            jobs.extend(queue.claim(JOBS as u32, HOUR).await?);
        }
        try_join_all(jobs.iter().map(|job| queue.finish(job, verdict.clone()))).await?;
        Ok(jobs.iter().map(|job| job.origin()).collect())
    };
    let ids = try_join_all((0..JOBS).map(|number| queue.enqueue(Data::text(number.to_string()))));
    let ids = BTreeSet::from_iter(ids.await?);
    end_all(Verdict::Fail { error: "for good".into() }).await?;
    let dead = dead_jobs(queue).await?;
    require_eq!((dead.len(), dead.iter().filter_map(|job| job.id).collect()), (JOBS, ids.clone()));

    require_eq!(queue.retry_dead().await?, JOBS as u64);
    require_eq!((queue.len().await?, dead_jobs(queue).await?.len()), (JOBS as u64, 0));
    // With a fresh budget, each job outlives one more failure.
    let failure = Verdict::Retry { error: "again".into(), after: None };
    require_eq!(end_all(failure.clone()).await?, ids);
    require_eq!(queue.len().await?, JOBS as u64);
    end_all(failure).await?;

    require_eq!(queue.discard_dead().await?, JOBS as u64);
    require_eq!((queue.len().await?, dead_jobs(queue).await?.len()), (0, 0));
    Ok(())
}

fn waited(began: Instant, least: Duration) -> Outcome {
    let time = began.elapsed();
    require!(time >= least.mul_f64(NEARLY), "a job came after {time:?}, before its {least:?}");
    Ok(())
}
