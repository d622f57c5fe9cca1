//! A worker's attempts, each from its claim to its verdict.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result, Verdict};
use tokio::task::JoinError;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::retry::is_gone;
use crate::{Job, JobError, JobHandler, Queue};

/// A job that is done sooner costs no call beyond its claim and its verdict.
const WATCH_AFTER: Duration = Duration::from_millis(200);
/// So that a lease survives one renewal that is lost or late.
const RENEWALS_PER_LEASE: u32 = 3;
/// How long a handler that has been told to stop has to return, before it is dropped.
const WIND_DOWN: Duration = Duration::from_secs(2);
/// How long a handler may take to be dropped. One that takes longer is blocking its thread.
const DROP_TIME: Duration = Duration::from_secs(1);
/// How much is kept of an error that was refused for its size.
const SHORT_ERROR_BYTES: usize = 500;

/// What the workers of one pool share.
pub(super) struct Workers<Q, H> {
    pub queue: Q,
    pub handler: H,
    pub stop_claiming: CancellationToken,
    pub hand_back: CancellationToken,
}

impl<Q: Queue, H: JobHandler> Workers<Q, H> {
    /// Does `first`, and goes on for as long as each verdict brings another job.
    pub async fn work(self: Arc<Self>, first: Job) {
        let mut next = Some(first);
        while let Some(job) = next {
            if self.stop_claiming.is_cancelled() {
                let _ = self.queue.finish(&job, Verdict::Release).await;
                return;
            }
            next = self.attempt(job).await;
        }
    }

    async fn attempt(self: &Arc<Self>, job: Job) -> Option<Job> {
        let work = async { self.report(&job, self.run_handler(&job).await?).await };
        tokio::select! {
            biased;
            next = work => next,
            () = self.guard(&job) => None,
        }
    }

    /// `None` if the attempt is no longer this worker's to finish.
    async fn run_handler(self: &Arc<Self>, job: &Job) -> Option<Verdict> {
        // A task of its own: neither its panic nor its hold on a thread stops the renewals.
        let (workers, given) = (self.clone(), job.clone());
        let mut task = tokio::spawn(async move {
            // The handler is called only once the journal has been read, since its output may be muted.
            given.run(async { workers.handler.handle(given.clone()).await }).await
        });
        let ended = tokio::select! {
            biased;
            ended = &mut task => Some(ended),
            () = job.stopped() => None,
            () = self.hand_back.cancelled() => None,
        };
        let lost = job.is_stopped();
        if let Some(ended) = ended {
            let verdict = ended.unwrap_or_else(|error| crashed(error).into_verdict());
            return if lost { job.verdict_if_overdue() } else { Some(verdict) };
        }
        job.stop();
        if timeout(WIND_DOWN, &mut task).await.is_err() {
            task.abort();
            match timeout(DROP_TIME, task).await {
                Ok(_) => tracing::warn!(?job, "the handler did not stop in time, and was dropped"),
                Err(_) => tracing::warn!(?job, "the handler did not stop, and blocks a thread"),
            }
        }
        // Whatever a handler returns once it was told to stop, its work may be half done.
        if lost { job.verdict_if_overdue() } else { Some(Verdict::Release) }
    }

    /// Keeps the lease, and tells the handler if the attempt is over. It never returns.
    async fn guard(&self, job: &Job) {
        let claimed = Instant::now();
        let interval = job.lease_time() / RENEWALS_PER_LEASE;
        let time_allowed = job.timeout().unwrap_or(Duration::MAX);
        sleep(WATCH_AFTER.min(interval).min(time_allowed)).await;
        // Boxed, so that the many short jobs do not carry its size.
        Box::pin(async {
            tokio::select! {
                () = self.renew_until_refused(job, claimed, interval) => {}
                () = closed(job) => {}
                () = sleep(time_allowed.saturating_sub(claimed.elapsed())) => {}
            }
        })
        .await;
        job.stop();
        pending().await
    }

    async fn renew_until_refused(&self, job: &Job, mut renewed: Instant, interval: Duration) {
        loop {
            sleep(interval.saturating_sub(renewed.elapsed())).await;
            renewed = Instant::now();
            match self.queue.renew(job).await {
                Ok(()) => {}
                // A server that comes back gives running jobs a fresh lease, so the work goes on.
                Err(error) if error.is_retryable() => tracing::warn!(?job, %error, "cannot renew"),
                Err(_) => return,
            }
        }
    }

    /// Gives the next job, if one came with the answer.
    async fn report(&self, job: &Job, verdict: Verdict) -> Option<Job> {
        // A handler that could not write its output has failed through no fault of its job.
        let is_blameless = matches!(verdict, Verdict::Retry { .. }) && job.has_lost_output();
        let verdict = if is_blameless { Verdict::Release } else { verdict };
        let mut error = match self.insist(job, &verdict).await {
            Ok(next) => return next,
            Err(error) => error,
        };
        if let Some(verdict) = in_place_of(verdict, &error) {
            error = match self.insist(job, &verdict).await {
                Ok(next) => return next,
                Err(error) => error,
            };
        }
        tracing::warn!(?job, %error, "the attempt's outcome was not recorded");
        None
    }

    /// Waits out an outage with the same verdict, since a server that comes back renews the lease.
    /// Output that was given up on is lost, though, and a result cannot stand without it.
    async fn insist(&self, job: &Job, verdict: &Verdict) -> Result<Option<Job>> {
        if verdict.needs_output() {
            job.flush().await?;
        }
        if !self.stop_claiming.is_cancelled() {
            match self.queue.finish_and_claim(job, verdict.clone()).await {
                // Each claim whose reply is lost strands a job, so during an outage only the
                // verdict is repeated.
                Err(error) if error.is_retryable() => {}
                answer => return answer,
            }
        }
        loop {
            match self.queue.finish(job, verdict.clone()).await {
                Err(error) if error.is_retryable() => {
                    tracing::warn!(?job, %error, "cannot record the attempt's outcome yet");
                    if self.hand_back.run_until_cancelled(sleep(WATCH_AFTER)).await.is_none() {
                        return Ok(None);
                    }
                }
                answer => return answer.map(|()| None),
            }
        }
    }
}

/// Waits for the job's stream to close, as it does at a cancel. A job with no stream waits for ever.
async fn closed(job: &Job) {
    let Some(handle) = job.handle() else { return pending().await };
    loop {
        match handle.outcome().await {
            Ok(_) => return,
            Err(error) if is_gone(&error) => return,
            Err(error) if error.is_retryable() => sleep(WATCH_AFTER).await,
            // The next renewal will tell.
            Err(_) => pending().await,
        }
    }
}

fn crashed(error: JoinError) -> JobError {
    let panic = error.try_into_panic().ok();
    let text = panic.as_ref().and_then(|panic| {
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied())
    });
    JobError::retry(format!("the handler panicked: {}", text.unwrap_or("no message")))
}

/// What to record when `verdict` got `refusal`, so that the job does not wait out its lease.
fn in_place_of(verdict: Verdict, refusal: &Error) -> Option<Verdict> {
    let unfit = matches!(refusal.kind(), ErrorKind::TooLarge | ErrorKind::Invalid);
    let shorten = |error: String| {
        format!("{} [{refusal}]", &error[..error.floor_char_boundary(SHORT_ERROR_BYTES)])
    };
    match verdict {
        _ if *refusal.kind() == ErrorKind::LeaseLost => None,
        // An outage took the output, so the job runs again with its budget unspent.
        Verdict::Complete(_) | Verdict::Wait { .. } if refusal.is_retryable() => {
            Some(Verdict::Release)
        }
        Verdict::Complete(_) | Verdict::Wait { .. } => {
            let error = format!("the job's result or output was not stored: {refusal}");
            Some(if unfit {
                Verdict::Fail { error }
            } else {
                Verdict::Retry { error, after: None }
            })
        }
        Verdict::Retry { error, after } if unfit => {
            let after = after.filter(|_| *refusal.kind() == ErrorKind::TooLarge);
            Some(Verdict::Retry { error: shorten(error), after })
        }
        Verdict::Fail { error } if unfit => Some(Verdict::Fail { error: shorten(error) }),
        _ => None,
    }
}
