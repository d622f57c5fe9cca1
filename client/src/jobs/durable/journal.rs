//! One attempt's journal: it names the handler's calls, and records them in order with its output.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::{Arc, OnceLock};

use anabranch_types::{
    Ack, Data, Error, ErrorKind, JOB_EVENT_HEADER, JournalEvent, Lease, Name, Result,
    SEALED_HEADER, StreamRef, TraceContext,
};
use futures::channel::oneshot;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::replay::{Call, Replay};
use super::scope::{self, Seal};
use super::turns::{Order, Turns};
use crate::namespace::Namespace;
use crate::{Batch, PendingAck, StreamHandle, StreamProducer};

tokio::task_local! {
    /// The step that is being polled, and the attempt that it belongs to.
    pub static STEP: (Lease, Name);
}

pub struct Journal {
    pub namespace: Arc<Namespace>,
    pub lease: Lease,
    /// The trace context that the job was enqueued with.
    pub trace: Option<Box<TraceContext>>,
    pub stop: CancellationToken,
    pub(super) turns: Arc<Turns>,
    pub(super) state: Mutex<State>,
    /// Tells the attempt that its handler has begun to wait, or has nothing else left to do.
    pub(super) changed: Notify,
    /// Most jobs write nothing, and never pay for a producer.
    producer: OnceLock<StreamProducer>,
    /// The refusal after which the journal may not be as the handler thinks. It fails every later call
    /// and the attempt, whatever the handler catches, so that no fallback follows a step that succeeded.
    broken_by: OnceLock<Box<Error>>,
}

#[derive(Default)]
pub struct State {
    pub replay: Replay,
    pub phase: Phase,
    /// Whether an earlier run has left a journal.
    pub is_replay: bool,
    /// The `next` of the last page of the journal that was read.
    pub seen: u64,
    /// How many steps, records and awaited batches are under way.
    pub busy: usize,
    /// The waits that the handler is blocked on.
    pub blocked: HashMap<Name, oneshot::Sender<()>>,
    /// The handler does nothing but wait.
    pub is_quiet: bool,
    /// Output has been written since the last record.
    pub has_unsealed_output: bool,
    /// The steps whose errors the handler has been given, and has started no call since.
    pub raised: Vec<Name>,
    /// The steps whose errors stand.
    pub caught: HashSet<Name>,
    /// The steps that the handler has dropped while they ran, each with the error that stands for that.
    pub abandoned: Vec<(Name, Data)>,
    /// The waits that the handler has dropped. They are withdrawn only if it goes on without them.
    pub dropped: Vec<Name>,
    /// How many `caught` records have been sent, and how many of those are known to be stored.
    catches: (usize, usize),
    /// The child streams that each scope has opened or written.
    pub children: HashMap<String, HashMap<StreamRef, StreamProducer>>,
    pub child_count: u64,
}

impl State {
    /// Has the step's record wait for what the child stream has been given.
    pub fn note_child(&mut self, step: Option<&Name>, child: &StreamProducer) {
        let scope = step.map_or(scope::OUTSIDE, Name::as_str);
        let children = self.children.entry(scope.into()).or_default();
        children.entry(child.stream().clone()).or_insert_with(|| child.clone());
    }

    fn child_streams(&self) -> impl Iterator<Item = &StreamProducer> {
        self.children.values().flat_map(HashMap::values)
    }
}

#[derive(Default, PartialEq)]
pub enum Phase {
    #[default]
    NotRunning,
    Running,
    /// The handler is being dropped in order to wait. What it writes meanwhile is no output.
    Suspended,
}

/// Keeps the job from being suspended for as long as it lives.
pub struct Busy(Arc<Journal>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.state.lock().busy -= 1;
        self.0.turns.nudge();
    }
}

impl Journal {
    pub fn new(
        namespace: Arc<Namespace>,
        lease: Lease,
        trace: Option<Box<TraceContext>>,
    ) -> Journal {
        let (stop, turns, state, changed, producer, broken_by) = Default::default();
        Journal { namespace, lease, trace, stop, turns, state, changed, producer, broken_by }
    }

    /// The one producer that carries the attempt's output and its journal.
    pub(super) fn producer(&self) -> &StreamProducer {
        self.producer.get_or_init(|| self.producer_of(StreamRef::of_job(self.lease.job)))
    }

    pub(super) fn producer_of(&self, stream: StreamRef) -> StreamProducer {
        StreamHandle::new(self.namespace.clone(), stream).producer_at(
            Name::WORKER,
            self.lease.attempt,
            0,
        )
    }

    /// Whether some of the attempt's output was given up on during an outage.
    pub fn has_lost_output(&self) -> bool {
        self.producer.get().is_some_and(|own| {
            own.has_given_up()
                || self.state.lock().child_streams().any(StreamProducer::has_given_up)
        })
    }

    pub(super) fn check_unbroken(&self) -> Result<()> {
        self.broken_by.get().map_or(Ok(()), |cause| Err(Error::clone(cause)))
    }

    fn break_off(&self, cause: Error) -> Error {
        Error::clone(self.broken_by.get_or_init(|| Box::new(cause)))
    }

    pub async fn flush(&self) -> Result<()> {
        let Some(own) = self.producer.get() else { return Ok(()) };
        let children: Vec<_> = self.state.lock().child_streams().cloned().collect();
        for producer in children.iter().chain([own]) {
            producer.flush().await?;
        }
        Ok(())
    }

    /// The key of the step that is being polled, unless that is another job's.
    pub(super) fn current_step(&self) -> Option<Name> {
        STEP.try_with(|(lease, key)| (*lease == self.lease).then(|| key.clone())).ok().flatten()
    }

    pub(super) fn busy(self: &Arc<Self>) -> Busy {
        let mut state = self.state.lock();
        (state.busy, state.is_quiet) = (state.busy + 1, false);
        Busy(self.clone())
    }

    /// Names the handler's next call.
    pub(super) fn name_call(&self, kind: &str, name: &str) -> Result<Name> {
        let (step, mut state) = (self.current_step(), self.state.lock());
        if state.phase != Phase::Running {
            let message =
                "steps and waits need a handler that a worker pool, or `Job::run`, is running";
            return Err(Error::invalid(message));
        }
        state.is_quiet = false;
        let replay = &mut state.replay;
        let scope = step.as_deref().unwrap_or(scope::OUTSIDE);
        let own = replay.scope(scope).name_call(kind, name);
        let key = Name::new(if step.is_some() { format!("{scope}/{own}") } else { own })?;
        let is_replayed = replay.calls.get(&key).is_some_and(|call| call.mark.is_some());
        let ahead = &mut replay.scope(scope).calls_ahead;
        *ahead = if is_replayed { ahead.saturating_sub(1) } else { 0 };
        Ok(key)
    }

    /// Waits until a replay has come to the place where an earlier run recorded the call.
    pub(super) async fn reach(&self, key: &Name) {
        let mark = self.state.lock().replay.calls.get_mut(key).and_then(|call| call.mark.take());
        let Some(mark) = mark else { return };
        self.turns.take(mark.order).await;
        let replay = &mut self.state.lock().replay;
        scope::around(key)
            .zip(mark.written)
            .for_each(|(it, counts)| replay.scope(it).catch_up(counts));
    }

    pub(super) fn take_call(&self, key: &Name) -> Call {
        self.state.lock().replay.calls.remove(key).unwrap_or_default()
    }

    /// Readies a call that must really run. The errors that the handler has caught stand from here on,
    /// and that is stored first, so that no crash runs both a failed step and its fallback.
    pub(super) async fn start(&self) -> Result<()> {
        // The call may be the loser of a race that the replay has yet to decide.
        if self.state.lock().is_replay {
            self.turns.take(Order::LAST).await;
        }
        self.check_unbroken()?;
        let (sent, stored) = {
            let mut state = self.state.lock();
            self.go_on(&mut state);
            state.catches
        };
        if stored < sent {
            self.producer().flush().await.map_err(|error| self.break_off(error))?;
            let stored = &mut self.state.lock().catches.1;
            *stored = sent.max(*stored);
        }
        Ok(())
    }

    /// Records what follows from the handler going on: its errors were caught, and its dropped waits are over.
    pub(super) fn go_on(&self, state: &mut State) {
        for (key, error) in take(&mut state.abandoned) {
            drop(self.queue_record(state, (&key, JournalEvent::Raised), Batch::new(), error));
            state.raised.push(key);
        }
        for key in take(&mut state.raised) {
            self.amend(&key, JournalEvent::Caught);
            state.caught.insert(key);
            state.catches.0 += 1;
        }
        take(&mut state.dropped).iter().for_each(|key| self.amend(key, JournalEvent::Forgotten));
    }

    /// Queues a record about an earlier one. If it is refused, so is all that follows it.
    pub(super) fn amend(&self, key: &Name, event: JournalEvent) {
        drop(
            self.queue(
                Some(key),
                Data::default().with_header(JOB_EVENT_HEADER, event.word()).into(),
            ),
        );
    }

    /// Queues a batch of the step `key`, or else one from outside steps.
    pub(super) fn queue(&self, key: Option<&Name>, batch: Batch) -> PendingAck {
        self.producer().append(batch.by_step(key))
    }

    /// Stores a call's record behind `batch`, and returns once it is that record's turn.
    pub(super) async fn record(
        &self,
        (key, event): (&Name, JournalEvent),
        batch: Batch,
        data: Data,
    ) -> Result<Ack> {
        self.check_unbroken()?;
        let refusal = match self.try_to_record((key, event), batch, data).await {
            Ok(ack) => return Ok(ack),
            Err(refusal) => refusal,
        };
        // A misused wait or spawn has done nothing, so a handler may go on without it. A step has run,
        // and would run again on every replay.
        let is_step = key.rsplit('/').next().is_some_and(|own| own.starts_with("step:"));
        let is_misuse = matches!(refusal.kind(), ErrorKind::Invalid | ErrorKind::TooLarge);
        let cause = match self.producer().check_none_dropped() {
            Ok(()) if is_misuse && !is_step => return Err(refusal),
            Ok(()) => refusal,
            Err(earlier) => earlier,
        };
        Err(self.break_off(Error::new(cause.kind().clone(), format!("{key}: {cause}"))))
    }

    /// Steps share producers, so one may have caught a refusal that cost this one some of its output.
    async fn try_to_record(
        &self,
        (key, event): (&Name, JournalEvent),
        batch: Batch,
        data: Data,
    ) -> Result<Ack> {
        let children = self.state.lock().children.remove(key.as_str());
        for child in children.unwrap_or_default().into_values() {
            child.flush().await?;
            child.check_none_dropped()?;
        }
        let (order, ack) = loop {
            self.producer().check_none_dropped()?;
            {
                let mut state = self.state.lock();
                // A seal lists the jobs that the output before it enqueued.
                if !scope::around(key).any(|it| state.replay.scope(it).awaits_job_ids()) {
                    let ack = self.queue_record(&mut state, (key, event), batch, data);
                    break (state.replay.next_order(), ack);
                }
            }
            self.producer().answered().await?;
        };
        let ack = ack.await?;
        self.turns.take(order).await;
        Ok(ack)
    }

    /// The record has the seals of the scopes around its call, unless nothing was ever written there.
    fn queue_record(
        &self,
        state: &mut State,
        (key, event): (&Name, JournalEvent),
        batch: Batch,
        data: Data,
    ) -> PendingAck {
        state.has_unsealed_output = false;
        let seals: Vec<_> = scope::around(key).map(|it| state.replay.scope(it).seal()).collect();
        let mut record = data.with_header(JOB_EVENT_HEADER, event.word());
        if seals.iter().any(|seal| *seal != Seal::default()) {
            record = record.with_header(SEALED_HEADER, serde_json::json!(seals).to_string());
        }
        self.queue(Some(key), batch.with(record))
    }
}
