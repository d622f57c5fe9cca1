//! Runs a handler against its job's journal, until it ends or has nothing left to do but wait.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anabranch_types::{Data, JournalEvent, ReadJournal, Result, Verdict};

use super::journal::{Journal, Phase, State};
use super::turns::Polled;
use crate::{Batch, JobError};

/// How long one watch on the job's waits lasts. Proxies commonly cut off a call that is silent for 30 s.
const WATCH_TIME: Duration = Duration::from_secs(20);

pub async fn run(
    journal: &Arc<Journal>,
    has_journal: bool,
    handler: impl Future<Output = Result<Option<Data>, JobError>>,
) -> Verdict {
    // Boxed, so that the many jobs which have no journal do not carry the size of these futures.
    if has_journal && let Err(error) = Box::pin(read_all(journal, None)).await {
        return match error.is_retryable() {
            true => Verdict::Release,
            false => {
                JobError::retry(format!("the job's journal cannot be read: {error}")).into_verdict()
            }
        };
    }
    {
        let mut state = journal.state.lock();
        (state.phase, state.is_replay) = (Phase::Running, has_journal);
    }
    let (mut handler, mut suspension) = (pin!(handler), None);
    let _running = Running(journal);
    let ended = poll_fn(|context| {
        let polled = journal.turns.poll(context, |context| handler.as_mut().poll(context));
        journal.check_unbroken().map_err(JobError::refused)?;
        match polled {
            Polled::Done(result) => return Poll::Ready(result.map(Verdict::Complete)),
            Polled::Active => return Poll::Pending,
            Polled::Idle => {}
        }
        let mut state = journal.state.lock();
        if state.blocked.is_empty() && suspension.is_none() {
            return Poll::Pending;
        }
        if state.busy == 0
            && !state.blocked.is_empty()
            && !std::mem::replace(&mut state.is_quiet, true)
        {
            journal.changed.notify_one();
        }
        drop(state);
        let suspension = suspension.get_or_insert_with(|| Box::pin(watch_waits(journal)));
        suspension.as_mut().poll(context).map_err(JobError::refused)
    });
    ended.await.unwrap_or_else(|error| {
        // Only the error that ends an attempt is forgotten, so that its step runs again.
        let caught = std::mem::take(&mut journal.state.lock().caught);
        let stood = error.steps().iter().filter(|key| caught.contains(*key));
        stood.for_each(|key| journal.amend(key, JournalEvent::Forgotten));
        error.into_verdict()
    })
}

/// Lets go of the tasks that a handler spawned and that outlive it, however it ends.
struct Running<'a>(&'a Journal);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if state.phase == Phase::Running {
            state.phase = Phase::NotRunning;
        }
        state.blocked.clear();
        self.0.turns.close();
    }
}

/// Tells the handler of each wait that ends. Gives the verdict once it does nothing but wait.
async fn watch_waits(journal: &Arc<Journal>) -> Result<Verdict> {
    loop {
        until(journal, |state| !state.blocked.is_empty()).await;
        let was_quiet = journal.state.lock().is_quiet;
        let read = tokio::select! {
            read = read_all(journal, Some(if was_quiet { Duration::ZERO } else { WATCH_TIME })) => read,
            () = until(journal, |state| state.is_quiet), if !was_quiet => continue,
        };
        match read {
            Err(error) if error.is_retryable() => {
                tracing::warn!(%error, "cannot watch a job's waits")
            }
            read => read?,
        }
        let key = {
            let mut state = journal.state.lock();
            let Some(key) = state.blocked.keys().next().filter(|_| was_quiet && state.is_quiet)
            else {
                continue;
            };
            let key = key.clone();
            journal.go_on(&mut state);
            if !state.has_unsealed_output {
                state.phase = Phase::Suspended;
                return Ok(Verdict::Wait { seen: state.seen });
            }
            key
        };
        journal.record((&key, JournalEvent::Sealed), Batch::new(), Data::default()).await?;
    }
}

async fn until(journal: &Journal, holds: impl Fn(&State) -> bool) {
    while !holds(&journal.state.lock()) {
        journal.changed.notified().await;
    }
}

/// Takes in the journal from where the last read ended. With a `wait`, this is a watch on the job's waits.
async fn read_all(journal: &Journal, wait: Option<Duration>) -> Result<()> {
    let (caller, mut more) = (&journal.namespace.caller, true);
    while more {
        let request = ReadJournal { job: journal.lease.job, from: journal.state.lock().seen, wait };
        let page =
            caller.query(|backend, space| backend.read_journal(space, request.clone())).await?;
        let mut state = journal.state.lock();
        for entry in page.entries {
            if entry.event != JournalEvent::Closed
                && let Some(wake) = state.blocked.remove(&entry.key)
            {
                state.is_quiet = false;
                let _ = wake.send(());
            }
            state.replay.add(entry)?;
        }
        (state.seen, more) = (page.next, page.more);
    }
    Ok(())
}
