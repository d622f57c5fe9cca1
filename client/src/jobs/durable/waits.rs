//! The calls that wait. Each is one wait in the engine, whose ending the handler then takes as a result.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Data, Error, ErrorKind, JournalEvent, Name, Outcome, Result, StreamRef, Wait,
};
use futures::channel::oneshot;
use serde::de::DeserializeOwned;

use super::journal::Journal;
use super::replay::{Ending, Stands, WaitState};
use crate::stream::result_of;
use crate::{Batch, Decode, IntoData, JobError};

/// A `wait_all` of more streams is made of several waits in turn, to stay within the engine's limit.
const STREAMS_PER_WAIT: usize = 5_000;

pub fn sleep(
    journal: &Arc<Journal>,
    time: Duration,
) -> impl Future<Output = Result<(), JobError>> + use<> {
    let ended = wait(
        journal,
        ("sleep", ""),
        Wait { timeout_ms: Some(milliseconds(time)), ..Wait::default() },
    );
    async { ended.await.map(drop) }
}

pub fn wait_signal<T: DeserializeOwned>(
    journal: &Arc<Journal>,
    name: &str,
    timeout: Option<Duration>,
) -> impl Future<Output = Result<T, JobError>> + use<T> {
    let ended = Name::new(name).map(|signal| {
        let (timeout_ms, wanted) = (timeout.map(milliseconds), Some(signal.clone()));
        (
            wait(journal, ("signal", name), Wait { signal: wanted, timeout_ms, ..Wait::default() }),
            signal,
        )
    });
    async move {
        let (ended, name) = ended.map_err(JobError::refused)?;
        let ended = ended.await?;
        match &ended.state.ending {
            Some(Ending::Signal(value)) => value
                .decode()
                .map_err(|error| JobError::permanent(format!("signal {name}: {error}"))),
            _ => {
                Err(ended
                    .raise(JobError::timed_out(format!("the signal {name} did not come in time"))))
            }
        }
    }
}

/// Gives each stream's result or error, in order.
pub fn wait_all<T: DeserializeOwned>(
    journal: &Arc<Journal>,
    streams: Vec<StreamRef>,
) -> impl Future<Output = Result<Vec<Result<T, JobError>>, JobError>> + use<T> {
    let of = |part: &[_]| (wait_for_streams(journal, "all", part), part.to_vec());
    let parts: Vec<_> = streams.chunks(STREAMS_PER_WAIT).map(of).collect();
    async move {
        let mut results = Vec::new();
        for (ended, streams) in parts {
            let mut ended = ended.await?;
            let mut closed = std::mem::take(&mut ended.state.closed);
            if closed.len() != streams.len() {
                return Err(changed("wait_all"));
            }
            closed.sort_unstable_by_key(|(index, _)| *index);
            results.extend(
                streams
                    .iter()
                    .zip(closed)
                    .map(|(stream, (_, outcome))| ended.result(stream, outcome)),
            );
        }
        Ok(results)
    }
}

/// Gives the place of the first stream to close, and its result or error.
pub fn wait_any<T: DeserializeOwned>(
    journal: &Arc<Journal>,
    streams: Vec<StreamRef>,
) -> impl Future<Output = Result<(usize, Result<T, JobError>), JobError>> + use<T> {
    let ended = wait_for_streams(journal, "any", &streams);
    async move {
        let mut ended = ended.await?;
        let (index, outcome) = ended.state.closed.pop().ok_or_else(|| changed("wait_any"))?;
        let stream = streams.get(index as usize).ok_or_else(|| changed("wait_any"))?;
        Ok((index as usize, ended.result(stream, outcome)))
    }
}

/// The wait is named after its streams, so one that a deployment adds is not given another's results.
fn wait_for_streams(
    journal: &Arc<Journal>,
    kind: &str,
    streams: &[StreamRef],
) -> impl Future<Output = Result<Ended, JobError>> + use<> {
    let [first, last] =
        [streams.first(), streams.last()].map(|it| it.map_or("", StreamRef::as_str));
    let name = format!("{first}..{last}*{}", streams.len());
    wait(
        journal,
        (kind, &name),
        Wait { streams: streams.to_vec(), any: kind == "any", ..Wait::default() },
    )
}

struct Ended {
    journal: Arc<Journal>,
    key: Name,
    state: WaitState,
}

impl Ended {
    /// Every replay would get the same outcome, so an error here is permanent.
    fn result<T: DeserializeOwned>(
        &self,
        stream: &StreamRef,
        outcome: Outcome,
    ) -> Result<T, JobError> {
        result_of(stream, outcome).map_err(|error| self.raise(JobError::permanent(error)))
    }

    /// If the error ends the job, the wait is forgotten with it, so that a successor waits afresh.
    fn raise(&self, error: JobError) -> JobError {
        self.journal.state.lock().caught.insert(self.key.clone());
        error.raised_by(self.key.clone())
    }
}

fn changed(call: &str) -> JobError {
    JobError::permanent(format!("{call} was given other jobs than it had in an earlier run"))
}

/// Rounds up, so that no wait ends early.
fn milliseconds(time: Duration) -> u64 {
    time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

fn wait(
    journal: &Arc<Journal>,
    (kind, name): (&str, &str),
    wait: Wait,
) -> impl Future<Output = Result<Ended, JobError>> + use<> {
    let key = match journal.current_step() {
        Some(step) => {
            Err(Error::invalid(format!("a job cannot wait inside a step, as it does in {step}")))
        }
        None => journal.name_call(kind, name),
    };
    let journal = journal.clone();
    async move {
        let key = key.map_err(JobError::refused)?;
        let state = take_part(&journal, key.clone(), wait).await.map_err(JobError::refused)?;
        Ok(Ended { journal, key, state })
    }
}

async fn take_part(journal: &Arc<Journal>, key: Name, wait: Wait) -> Result<WaitState> {
    let (is_taken, has_begun) = {
        let mut state = journal.state.lock();
        let call = state.replay.calls.entry(key.clone()).or_default();
        (call.stands == Stands::Result, call.wait.has_begun)
    };
    let mut interest = Interest { journal, key: &key, is_open: has_begun };
    let mut busy = journal.busy();
    journal.reach(&key).await;
    if !has_begun {
        journal.start().await?;
        interest.is_open = true;
        journal.record((&key, JournalEvent::Waiting), Batch::new(), (&wait).into_data()?).await?;
    }
    if !is_taken {
        drop(busy);
        until_ended(journal, &key).await?;
        busy = journal.busy();
        // Of several waits that ended while the job had no worker, the first to end wins a race.
        let order = journal.state.lock().replay.calls.get(&key).map(|call| call.wait.order);
        journal.turns.take(order.unwrap_or_default()).await;
        // The ending gets its place among the results only now, since the worker may learn of it late.
        journal.record((&key, JournalEvent::Finished), Batch::new(), Data::default()).await?;
    }
    interest.is_open = false;
    drop(busy);
    Ok(journal.take_call(&key).wait)
}

async fn until_ended(journal: &Journal, key: &Name) -> Result<()> {
    let (wake, ended) = oneshot::channel();
    {
        let mut state = journal.state.lock();
        if state.replay.calls.get(key).is_some_and(|call| call.wait.ending.is_some()) {
            return Ok(());
        }
        state.blocked.insert(key.clone(), wake);
    }
    journal.changed.notify_one();
    ended.await.map_err(|_| Error::new(ErrorKind::LeaseLost, "the attempt ended during the wait"))
}

/// Notes a wait that its handler drops, as it does the loser of a race. Left alone, that wait would take
/// the signal that is meant for the next.
struct Interest<'a> {
    journal: &'a Journal,
    key: &'a Name,
    is_open: bool,
}

impl Drop for Interest<'_> {
    fn drop(&mut self) {
        if self.is_open {
            let mut state = self.journal.state.lock();
            state.blocked.remove(self.key);
            state.dropped.push(self.key.clone());
        }
    }
}
