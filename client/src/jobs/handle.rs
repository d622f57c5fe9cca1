//! A job as anyone with its id sees it.

use std::sync::Arc;

use anabranch_types::{
    Cancelled, DeadJobs, Error, ErrorKind, JobId, JobInfo, JobRef, JobState, JournalEntry, Name,
    Outcome, ReadJournal, Result, Signal, StreamRef,
};
use serde::de::DeserializeOwned;

use crate::namespace::Namespace;
use crate::pages::{Listing, paged};
use crate::retry::{is_gone, overall, random_name};
use crate::{IntoData, StreamHandle};

/// A handle with which to inspect, await, signal or cancel one job. The worker that runs the job
/// has a [`Job`](crate::Job) instead.
#[derive(Clone, Debug)]
pub struct JobHandle {
    id: JobId,
    stream: StreamHandle,
}

impl JobHandle {
    pub(crate) fn new(namespace: Arc<Namespace>, id: JobId) -> JobHandle {
        JobHandle { id, stream: StreamHandle::new(namespace, StreamRef::of_job(id)) }
    }

    /// Gives the job's id.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// Gives the job's own stream, which records its attempts and its output, and closes with its
    /// outcome.
    pub fn stream(&self) -> &StreamHandle {
        &self.stream
    }

    /// Fetches the job's state, its latest failures, and what it is waiting for.
    pub async fn info(&self) -> Result<JobInfo> {
        let job = self.id;
        self.stream.caller().query(|backend, space| backend.get_job(space, JobRef { job })).await
    }

    /// Lists the job's steps and waits so far, in the order in which they were recorded. A job that
    /// is a retry of a dead one also has those of the dead job.
    pub fn journal(&self) -> Listing<JournalEntry> {
        let (caller, job) = (self.stream.caller().clone(), self.id);
        paged(0, move |from| {
            let caller = caller.clone();
            async move {
                let request = || ReadJournal { job, from, wait: None };
                let page =
                    caller.query(|backend, space| backend.read_journal(space, request())).await?;
                Ok((page.entries.into_iter().map(Ok), page.more.then_some(page.next)))
            }
        })
    }

    /// Waits for the job to succeed, die or be cancelled.
    pub async fn outcome(&self) -> Result<Outcome> {
        self.stream.outcome().await
    }

    /// Waits for the job's result, as [`StreamHandle::result`] does.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T> {
        self.stream.result().await
    }

    /// Sends a value to the job's next [`wait_signal`](crate::Job::wait_signal) for this name. A
    /// signal that comes before the wait is kept for it. The call fails as a conflict if the job
    /// has finished.
    pub async fn signal(&self, name: impl AsRef<str>, value: impl IntoData) -> Result<()> {
        self.signal_once(random_name()?, name, value).await.map(drop)
    }

    /// Sends a [signal](Self::signal) under an idempotency key, so that a repeat from any process
    /// sends nothing. It gives `true` if it sent the signal, and `false` for a repeat.
    pub async fn signal_once(
        &self,
        key: impl AsRef<str>,
        name: impl AsRef<str>,
        value: impl IntoData,
    ) -> Result<bool> {
        let (name, idempotency_key) = (Name::new(name)?, Some(Name::new(key)?));
        let signal = Signal { job: self.id, name, data: value.into_data()?, idempotency_key };
        let sent =
            self.stream.caller().write(|backend, space| backend.signal(space, signal.clone()));
        Ok(!sent.await?.duplicate)
    }

    /// Cancels the job, and also the streams and jobs that it links, at any depth. Those are
    /// cancelled even if the job itself has finished.
    pub async fn cancel_cascade(&self) -> Result<Cancelled> {
        self.stream.cancel_cascade().await
    }

    /// Cancels the job, and all the jobs that it spawned. The call fails as a conflict if the job
    /// has finished.
    pub async fn cancel(&self) -> Result<()> {
        let (caller, job) = (self.stream.caller(), self.id);
        match caller
            .write_noting_doubt(|backend, space| backend.cancel_job(space, JobRef { job }))
            .await
        {
            // What finished the job may be this call's own first try.
            (Err(error), true) if *error.kind() == ErrorKind::Conflict => match self.info().await {
                Ok(info) if info.state == JobState::Cancelled => Ok(()),
                Ok(_) => Err(error),
                Err(unknown) => Err(overall(unknown, true)),
            },
            (answer, _) => answer,
        }
    }

    /// Retries a dead job, and gives the id of the new job that takes its place. The new job keeps
    /// the finished steps, and has a fresh budget of attempts. The call fails as a conflict if the
    /// job is not dead.
    pub async fn retry(&self) -> Result<JobId> {
        let (caller, dead) = (self.stream.caller(), self.as_dead().await?);
        let call =
            caller.write_at_most_once(|backend, space| backend.retry_dead(space, dead.clone()));
        call.await?.job.ok_or_else(|| Error::not_found(format!("job {} is not dead", self.id)))
    }

    /// Removes a dead job without running it again. The call fails as a conflict if the job is not
    /// dead.
    pub async fn discard(&self) -> Result<()> {
        let (caller, dead) = (self.stream.caller(), self.as_dead().await?);
        match caller.write(|backend, space| backend.discard_dead(space, dead.clone())).await {
            // It was there when the call began, so either this call or another has removed it.
            Err(error) if is_gone(&error) => Ok(()),
            answer => answer.map(drop),
        }
    }

    async fn as_dead(&self) -> Result<DeadJobs> {
        let JobInfo { queue, state, id, .. } = self.info().await?;
        if state != JobState::Dead {
            let message = format!("job {id} is {}, not dead", state.word());
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(DeadJobs { queue, job: Some(id) })
    }
}
