//! Cases on leases: they run out, they can be renewed, and they fence.

use std::time::{Duration, Instant};

use anabranch_types::Verdict;

use super::case::{Case, MOMENT, Outcome, Subject, dead_jobs, is_lost, next_job};
use crate::Queue;

const LEASE: Duration = Duration::from_millis(600);

pub async fn a_stale_worker_cannot_touch_a_job_that_another_holds(
    case: Case<'_, impl Subject>,
) -> Outcome {
    let queue = case.open(|it| (it.lease, it.max_attempts) = (LEASE, 100)).await?;
    let id = queue.enqueue("contested").await?;
    let (stale, mut holder) = (next_job(&queue).await?, next_job(&queue).await?);
    require_eq!((holder.id(), holder.attempt()), (id, 2));

    let error = || "from the stale worker".to_string();
    let retry = Verdict::Retry { error: error(), after: None };
    let verdicts =
        [Verdict::Complete(None), retry, Verdict::Fail { error: error() }, Verdict::Release];
    let answer = queue.renew(&stale).await;
    require!(is_lost(&answer), "a stale renewal got {answer:?}");
    for verdict in verdicts {
        let answer = queue.finish(&stale, verdict.clone()).await;
        require!(is_lost(&answer), "a stale {verdict:?} got {answer:?}");
        require_eq!((queue.len().await?, dead_jobs(&queue).await?.len()), (1, 0));
    }

    // On a slow machine the second lease may have run out too.
    while is_lost(&queue.complete(&holder, ()).await) {
        holder = next_job(&queue).await?;
    }
    let answer = queue.finish(&stale, Verdict::Release).await;
    require!(is_lost(&answer), "a stale release of a finished job got {answer:?}");
    require_eq!(queue.len().await?, 0);
    Ok(())
}

pub async fn a_job_that_is_renewed_goes_to_nobody_else(case: Case<'_, impl Subject>) -> Outcome {
    let queue = case.open(|it| (it.lease, it.max_attempts) = (LEASE, 100)).await?;
    queue.enqueue("long").await?;
    // A slow machine may really be late with a renewal. That proves nothing, so the case begins again.
    'claim: loop {
        let mut renewed = Instant::now();
        let (job, claimed) = (next_job(&queue).await?, Instant::now());
        while claimed.elapsed() < 2 * LEASE {
            let began = Instant::now();
            let (renewal, rivals) = (queue.renew(&job).await, queue.claim(1, MOMENT).await?);
            if renewed.elapsed() > LEASE.mul_f64(0.9) {
                for held in rivals.iter().chain([&job]) {
                    let _ = queue.finish(held, Verdict::Release).await;
                }
                continue 'claim;
            }
            renewal?;
            require!(rivals.is_empty(), "{job:?} was renewed in time, and came as {rivals:?}");
            renewed = began;
        }
        return Ok(());
    }
}

pub async fn a_job_that_keeps_losing_its_worker_ends_up_dead(
    case: Case<'_, impl Subject>,
) -> Outcome {
    let queue = case.open(|it| (it.lease, it.max_attempts) = (LEASE, 2)).await?;
    let id = queue.enqueue("poison").await?;
    let mut attempts = Vec::new();
    // A back end may notice that a lease has run out only when somebody claims.
    while queue.len().await? > 0 {
        attempts.extend(queue.claim(1, MOMENT).await?.iter().map(|job| job.attempt()));
    }
    require_eq!(attempts, [1, 2]);
    let dead = dead_jobs(&queue).await?;
    let is_right = matches!(&dead[..], [job] if job.id == Some(id) && job.error.contains("lease"));
    require!(is_right, "the dead jobs are {dead:?}");
    Ok(())
}
