//! A worker in any language: a pool whose handler runs a command.

mod descendants;
mod keeper;
mod messages;
mod process;

use std::ffi::OsString;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anabranch::{
    Client, Job, JobError, Name, Queue, QueueHandle, RawResult, StopSignals, Verdict, WorkerPool,
};
use anyhow::{Result, anyhow};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::keeper::keep;
pub use self::messages::KEEPER_NAME;
use self::process::{BadExit, BadResult, CannotStart, Program};
use super::limits::SizeFlags;
use super::output::Output;
use super::positive;

const EMPTY_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// A supervisor that signals a worker and its commands together may reach a command first.
const SIGNAL_SPREAD: Duration = Duration::from_millis(500);
/// Past this many, attempts wait for the worker's own output to be read.
const UNPRINTED_ATTEMPTS: usize = 1_024;

#[derive(clap::Args)]
pub struct Work {
    /// The queue's name
    queue: Name,
    /// How many jobs to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive::<u32>)]
    concurrency: u32,
    /// How long a job stays with this worker if the worker dies [default: the queue's lease time]
    #[arg(long, value_name = "TIME")]
    lease: Option<humantime::Duration>,
    /// How long running jobs may go on after SIGINT, SIGTERM or SIGHUP, before they are handed back
    #[arg(long, value_name = "TIME", default_value = "30s")]
    grace: humantime::Duration,
    /// Exit once the queue has no delayed, ready, running or waiting job
    #[arg(long)]
    until_empty: bool,
    /// The command, which reads the payload on standard input and writes the job's output. Exit 0 is success
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    sizes: SizeFlags,
}

/// How the command ended for one attempt: with no error, or with this one.
type Ended = (Job, Option<String>);

struct Worker {
    queue: QueueHandle,
    program: Program,
    ended: mpsc::Sender<Ended>,
    cannot_start: mpsc::Sender<anyhow::Error>,
    /// Cancelled once the worker has begun to stop.
    stopping: CancellationToken,
    /// Ends the grace time early.
    hurry: CancellationToken,
}

impl Work {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let program = &self.command[0];
        which::which(program).map_err(|_| {
            anyhow!("cannot run {program:?}: there is no such command, or it is not executable")
        })?;
        let mut queue = client.queue(&self.queue)?;
        if let Some(lease) = self.lease {
            queue = queue.with_lease(lease.into());
        }
        let (ended, mut to_print) = mpsc::channel(UNPRINTED_ATTEMPTS);
        // A task of its own, so that output that is not read does not keep it from a signal.
        let mut working = tokio::spawn(self.supervise(queue, ended));
        // A closed terminal or a full disk must not strand the running jobs, so a failure to print
        // is reported only at the end.
        let mut printed = Ok(());
        loop {
            tokio::select! {
                biased;
                Some(ended) = to_print.recv() => printed = printed.and(print_ended(ended, output)),
                result = &mut working => {
                    while let Ok(ended) = to_print.try_recv() {
                        printed = printed.and(print_ended(ended, output));
                    }
                    return result?.and(printed);
                }
            }
        }
    }

    async fn supervise(self, queue: QueueHandle, ended: mpsc::Sender<Ended>) -> Result<()> {
        let mut signals = StopSignals::listen()?;
        let (cannot_start, mut start_failure) = mpsc::channel(1);
        let max_result_bytes = self.sizes.over(Default::default()).record_bytes;
        let worker = Arc::new(Worker {
            program: Program::new(self.command, self.queue, max_result_bytes),
            queue,
            ended,
            cannot_start,
            stopping: CancellationToken::new(),
            hurry: CancellationToken::new(),
        });
        let handler = worker.clone();
        let pool = WorkerPool::start(worker.queue.clone(), self.concurrency, move |job| {
            handler.clone().attempt(job)
        })?;
        let result = tokio::select! {
            () = signals.next() => Ok(()),
            Some(error) = start_failure.recv() => Err(error),
            result = pool.wait() => result.map_err(Into::into),
            result = emptied(&worker.queue), if self.until_empty => result,
        };
        let grace = if result.is_ok() { self.grace.into() } else { Duration::ZERO };
        let mut shutdown = pin!(pool.shutdown(grace));
        loop {
            tokio::select! {
                biased;
                stopped = &mut shutdown => return result.and(stopped.map_err(Into::into)),
                // The pool has stopped claiming by now, so it will not take back what is released.
                () = ready(()), if !worker.stopping.is_cancelled() => worker.stopping.cancel(),
                () = signals.next() => worker.hurry.cancel(),
            }
        }
    }
}

impl Worker {
    async fn attempt(self: Arc<Self>, job: Job) -> Result<RawResult, JobError> {
        let error = match self.hurry.run_until_cancelled(self.program.run(&job)).await {
            None => return self.hand_back(&job).await,
            Some(Ok(result)) => {
                let _ = self.ended.send((job, None)).await;
                return Ok(RawResult(result));
            }
            Some(Err(error)) => error,
        };
        let message = format!("{error:#}");
        // The fault is this worker's, so it stops, and its pool hands the job back.
        if error.is::<CannotStart>() {
            let program = &self.program.command[0];
            let _ = self.cannot_start.try_send(anyhow!("cannot run {program:?}: {message}"));
            job.stopped().await;
            return Err(JobError::retry(message));
        }
        if self.was_stopped_along(&job, &error).await {
            return self.hand_back(&job).await;
        }
        let _ = self.ended.send((job, Some(message.clone()))).await;
        let is_final = error.is::<BadResult>();
        Err(if is_final { JobError::permanent(message) } else { JobError::retry(message) })
    }

    /// Whether the command was ended by a signal that also stopped this worker. That is how systemd
    /// stops a service, and it is no fault of the job.
    async fn was_stopped_along(&self, job: &Job, error: &anyhow::Error) -> bool {
        error.downcast_ref().is_some_and(BadExit::is_by_stop_signal)
            && !job.is_stopped()
            && timeout(SIGNAL_SPREAD, self.stopping.cancelled()).await.is_ok()
    }

    async fn hand_back(&self, job: &Job) -> Result<RawResult, JobError> {
        // The release ends the attempt, so the error counts only if the release is lost.
        self.queue.finish(job, Verdict::Release).await?;
        Err(JobError::retry("the worker was stopped"))
    }
}

async fn emptied(queue: &QueueHandle) -> Result<()> {
    loop {
        match queue.len().await {
            Ok(0) => return Ok(()),
            // The pool waits out an outage, so this must too.
            Err(error) if !error.is_retryable() => return Err(error.into()),
            _ => tokio::time::sleep(EMPTY_CHECK_INTERVAL).await,
        }
    }
}

fn print_ended((job, error): Ended, output: &mut Output) -> Result<()> {
    let (id, attempt) = (job.id().to_string(), job.attempt());
    output.json_line(&json!({ "id": id, "attempt": attempt, "error": error }))?;
    output.say(&format!("job {id}, attempt {attempt}: {}", error.as_deref().unwrap_or("done")))?;
    output.flush()
}
