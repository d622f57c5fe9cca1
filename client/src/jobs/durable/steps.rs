//! Steps and spawns: the calls that do something once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anabranch_types::{Data, Entry, Error, JobId, JournalEvent, Name, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::{Journal, STEP};
use super::replay::Stands;
use crate::trace::Span;
use crate::{Batch, Decode, IntoData, IntoEntry, JobError, JobHandle, JobSpec};

const DROP_SLACK: Duration = Duration::from_secs(1);

/// The step is named at once, so that its key does not depend on when it is first polled.
pub fn step<T, Work>(
    journal: &Arc<Journal>,
    name: &str,
    work: Work,
) -> impl Future<Output = Result<T, JobError>> + use<T, Work>
where
    T: Serialize + DeserializeOwned,
    Work: Future<Output = Result<T, JobError>>,
{
    let (journal, key) =
        (journal.clone(), Name::new(name).and_then(|_| journal.name_call("step", name)));
    async move {
        let (key, _busy) = (key.map_err(JobError::refused)?, journal.busy());
        journal.reach(&key).await;
        let call = journal.take_call(&key);
        // A result is always read back from its JSON, so a first run gets what a replay would.
        let result = match call.stands {
            Stands::Result => call.data,
            Stands::Error => {
                let error = JobError::from_stored(&call.data).raised_by(key);
                // Whatever dropped the step then is given time to do so again.
                if let Some(ran_for) = error.dropped_after() {
                    tokio::time::sleep(ran_for.saturating_mul(2).saturating_add(DROP_SLACK)).await;
                }
                journal.state.lock().caught.extend(error.steps().iter().cloned());
                return Err(error);
            }
            Stands::Nothing => run(&journal, &key, work).await?,
        };
        result.decode().map_err(|error| unfit(&key, &error))
    }
}

async fn run<T: Serialize + DeserializeOwned>(
    journal: &Journal,
    key: &Name,
    work: impl Future<Output = Result<T, JobError>>,
) -> Result<Data, JobError> {
    journal.start().await.map_err(JobError::refused)?;
    let mut running = Running { journal, key, since: Some(Instant::now()) };
    let span = Span::of_step(key, journal.trace.as_deref());
    let ended = STEP.scope((journal.lease, key.clone()), span.around(work)).await;
    span.end_step(ended.is_err());
    running.since = None;
    drop(running);
    let ended = ended.and_then(|result| {
        let data = (&result).into_data().map_err(|error| unfit(key, &error))?;
        data.decode::<T>().map(|_| data).map_err(|error| unfit(key, &error))
    });
    if journal.stop.is_cancelled() {
        return Err(JobError::retry("the attempt was stopped, so the step may be half done"));
    }
    match ended {
        Ok(result) => {
            let stored =
                journal.record((key, JournalEvent::Finished), Batch::new(), result.clone());
            stored.await.map(|_| result).map_err(JobError::refused)
        }
        Err(error) => {
            let stored =
                journal.record((key, JournalEvent::Raised), Batch::new(), error.to_stored(key));
            stored.await.map_err(JobError::refused)?;
            journal.state.lock().raised.push(key.clone());
            Err(error.raised_by(key.clone()))
        }
    }
}

/// Notes a step that its handler drops, as it does at a time-out. If the handler goes on, that counts as
/// an error which it has caught, or a replay would run the step after its fallback.
struct Running<'a> {
    journal: &'a Journal,
    key: &'a Name,
    /// It is unset once the step has come to its end.
    since: Option<Instant>,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let (mut state, within) = (self.journal.state.lock(), format!("{}/", self.key));
        state.replay.scopes.remove(self.key.as_str());
        // The step has not gone on without these, so they run again if it does.
        state.abandoned.retain(|(inner, _)| !inner.starts_with(&within));
        if let Some(since) = self.since {
            let error = JobError::dropped(self.key, since.elapsed());
            state.abandoned.push((self.key.clone(), error.to_stored(self.key)));
        }
    }
}

fn unfit(key: &Name, cause: &Error) -> JobError {
    JobError::permanent(format!("the result of {key} cannot be stored and read back: {cause}"))
}

pub fn spawn(
    journal: &Arc<Journal>,
    job: JobSpec,
) -> impl Future<Output = Result<JobHandle, JobError>> + use<> {
    let named = job.into_entry().and_then(|mut entry| {
        let Entry::Job(job) = &mut entry else { return Err(Error::invalid("a spawn takes a job")) };
        let name = job.link.get_or_insert_with(|| job.queue.clone());
        Ok((journal.name_call("spawn", name)?, entry))
    });
    let journal = journal.clone();
    async move {
        let id = async { enqueue(&journal, named?).await }.await.map_err(JobError::refused)?;
        Ok(JobHandle::new(journal.namespace.clone(), id))
    }
}

async fn enqueue(journal: &Arc<Journal>, (key, job): (Name, Entry)) -> Result<JobId> {
    let _busy = journal.busy();
    journal.reach(&key).await;
    if let Some(id) = journal.take_call(&key).spawned {
        return Ok(id);
    }
    journal.start().await?;
    let job = Batch::from(job).traced(journal.trace.as_deref());
    let ack = journal.record((&key, JournalEvent::Finished), job, Data::default()).await?;
    ack.jobs.first().copied().ok_or_else(|| Error::unavailable("a spawn was answered with no job"))
}
