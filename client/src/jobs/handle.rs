//! A job as anyone with its id sees it.

use std::sync::Arc;

use anabranch_types::{
    DeadJobs, Error, ErrorKind, JobId, JobInfo, JobRef, JobState, Outcome, Result, StreamRef,
};
use serde::de::DeserializeOwned;

use crate::StreamHandle;
use crate::namespace::Namespace;
use crate::retry::{is_gone, overall};

#[derive(Clone, Debug)]
pub struct JobHandle {
    id: JobId,
    stream: StreamHandle,
}

impl JobHandle {
    pub(crate) fn new(namespace: Arc<Namespace>, id: JobId) -> JobHandle {
        JobHandle { id, stream: StreamHandle::new(namespace, StreamRef::of_job(id)) }
    }

    pub fn id(&self) -> JobId {
        self.id
    }

    /// The job's own stream: its attempts, its output and, as the close, its outcome.
    pub fn stream(&self) -> &StreamHandle {
        &self.stream
    }

    pub async fn info(&self) -> Result<JobInfo> {
        let job = self.id;
        self.stream.caller().query(|backend, space| backend.get_job(space, JobRef { job })).await
    }

    /// Waits for the job to succeed, die or be cancelled.
    pub async fn outcome(&self) -> Result<Outcome> {
        self.stream.outcome().await
    }

    /// Waits for the job's result, as [`StreamHandle::result`] does.
    pub async fn result<T: DeserializeOwned>(&self) -> Result<T> {
        self.stream.result().await
    }

    /// Cancels the job. That is a conflict if it has finished.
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

    /// Replaces a dead job with a new one that has a fresh budget, and gives its id.
    pub async fn retry(&self) -> Result<JobId> {
        let (caller, dead) = (self.stream.caller(), self.as_dead().await?);
        let call =
            caller.write_at_most_once(|backend, space| backend.retry_dead(space, dead.clone()));
        call.await?.job.ok_or_else(|| Error::not_found(format!("job {} is not dead", self.id)))
    }

    /// Forgets a dead job.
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
