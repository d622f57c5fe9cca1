//! One attempt's side of the protocol: it reads the journal, and writes one sequence of batches.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use anabranch_types::*;
use futures::lock::Mutex;

use super::script::OUTSIDE;
use crate::shorthand::{by_worker, journal_record};
use crate::simulation::flaw::Flaw;
use crate::simulation::world::*;

/// Why a handler does not go on.
pub enum Stop {
    Verdict(Verdict),
    /// The worker has died, or has lost its lease.
    Gone,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        assert!(matches!(error.kind(), ErrorKind::LeaseLost | ErrorKind::NotFound), "{error}");
        Stop::Gone
    }
}

pub type Ran<T = ()> = Result<T, Stop>;

/// What the journal says of one key.
#[derive(Clone, Default)]
pub struct Call {
    pub result: Option<Data>,
    pub has_standing_error: bool,
    pub spawned: Option<JobId>,
    pub has_begun: bool,
    pub closed: Vec<(u32, Outcome)>,
    pub ending: Option<JournalEvent>,
}

/// How many pieces of output one scope has.
#[derive(Clone, Copy, Default)]
struct Output {
    written: usize,
    /// An earlier attempt has sealed this many, which are muted.
    sealed: usize,
}

pub struct Attempt<'a> {
    world: &'a World,
    pub lease: Lease,
    /// The `next` of the last page that was read.
    pub seen: Cell<u64>,
    calls: RefCell<BTreeMap<String, Call>>,
    output: RefCell<BTreeMap<String, Output>>,
    /// The next batch's sequence, or `None` once the worker is gone. Steps that run at once take turns.
    sequence: Mutex<Option<u64>>,
}

impl<'a> Attempt<'a> {
    pub fn new(world: &'a World, lease: Lease) -> Attempt<'a> {
        let (seen, calls, output) = Default::default();
        Attempt { world, lease, seen, calls, output, sequence: Mutex::new(Some(0)) }
    }

    pub fn call(&self, key: &str) -> Call {
        self.calls.borrow().get(key).cloned().unwrap_or_default()
    }

    /// With a `wait`, this is a watch on the job's waits.
    pub async fn read(&self, wait: Option<Duration>) -> Ran {
        loop {
            let request = ReadJournal { job: self.lease.job, from: self.seen.get(), wait };
            let page =
                self.world.call(async |it| it.read_journal(NS, request.clone()).await).await?;
            page.entries.into_iter().for_each(|entry| self.take_in(entry));
            self.seen.set(page.next);
            if !page.more {
                return Ok(());
            }
        }
    }

    fn take_in(
        &self,
        JournalEntry { key, event, data, sealed, job, index, outcome }: JournalEntry,
    ) {
        let mut calls = self.calls.borrow_mut();
        let call = calls.entry(key.to_string()).or_default();
        match event {
            JournalEvent::Finished if self.world.flaw == Some(Flaw::WorkerForgetsResults) => {}
            JournalEvent::Finished => (call.result, call.spawned) = (data, job),
            JournalEvent::Caught => call.has_standing_error = true,
            JournalEvent::Forgotten => *call = Call::default(),
            JournalEvent::Waiting => {
                call.has_begun = self.world.flaw != Some(Flaw::WorkerForgetsWaits)
            }
            JournalEvent::Closed => call.closed.push((index, outcome.unwrap())),
            JournalEvent::Woken | JournalEvent::Signalled | JournalEvent::TimedOut => {
                call.ending = Some(event)
            }
            JournalEvent::Raised | JournalEvent::Sealed => {}
        }
        let sealed = sealed.filter(|_| self.world.flaw != Some(Flaw::WorkerMutesNothing));
        let seals: Vec<BTreeMap<String, usize>> =
            serde_json::from_str(sealed.as_deref().unwrap_or("[]")).unwrap();
        for (scope, seal) in scopes_around(&key).zip(seals) {
            self.output.borrow_mut().entry(scope.into()).or_default().sealed = seal["data"];
        }
    }

    /// Writes a scope's next piece of output, unless a replay mutes it.
    pub async fn say(&self, scope: &str) -> Ran {
        self.send(scope, || Vec::from_iter(self.next_piece(scope))).await.map(drop)
    }

    fn next_piece(&self, scope: &str) -> Option<Entry> {
        let mut output = self.output.borrow_mut();
        let Output { written, sealed } = output.entry(scope.into()).or_default();
        *written += 1;
        (*written > *sealed).then(|| Entry::Data(Data::text(format!("{scope} {written}"))))
    }

    /// Stores a journal record behind `spawn`, if there is one, and gives the job that it enqueued.
    pub async fn record(
        &self,
        key: &str,
        event: JournalEvent,
        mut data: Data,
        spawn: Option<Entry>,
    ) -> Ran<Option<JobId>> {
        let entries = || {
            if !matches!(event, JournalEvent::Caught | JournalEvent::Forgotten) {
                let output = self.output.borrow();
                let count = |scope| output.get(scope).map_or(0, |it| it.written.max(it.sealed));
                let seals =
                    scopes_around(key).map(|scope| BTreeMap::from([("data", count(scope))]));
                let seals = serde_json::to_string(&Vec::from_iter(seals)).unwrap();
                data = data.with_header(SEALED_HEADER, seals);
            }
            spawn.into_iter().chain([journal_record(event, data)]).collect()
        };
        Ok(self.send(key, entries).await?.pop())
    }

    /// Stores a record that has no data.
    pub async fn note(&self, key: &str, event: JournalEvent) -> Ran {
        self.record(key, event, Data::default(), None).await.map(drop)
    }

    /// Writes a step's next piece to a child stream, and may leave it to the engine to close that.
    pub async fn say_in_child_stream(&self, step: &str) -> Ran {
        let Some(piece) = self.next_piece(step) else { return Ok(()) };
        let (Lease { job, attempt }, dice) = (self.lease, &self.world.dice);
        let child =
            StreamRef::new(&format!("{JOB_PREFIX}{job}"), &format!("{attempt} {step}"), None);
        let child = child.unwrap();
        self.send(step, || vec![Entry::Open(StreamLink::new(name(step), child.clone()))]).await?;
        let close = dice.one_in(2).then_some(Entry::Close(Outcome::Completed(None)));
        let entries = [piece].into_iter().chain(close).collect();
        let append = Append { stream: child, ..by_worker(self.lease, step, 0, entries) };
        self.world.call(async |engine| engine.append(NS, append.clone()).await).await?;
        Ok(())
    }

    /// `entries` is called in the batch's turn, so that a seal counts exactly what lies before it.
    async fn send(&self, key: &str, entries: impl FnOnce() -> Vec<Entry>) -> Ran<Vec<JobId>> {
        let mut next = self.sequence.lock().await;
        let sequence = next.take().filter(|_| !self.world.dice.one_in(40)).ok_or(Stop::Gone)?;
        let entries = entries();
        if entries.is_empty() {
            *next = Some(sequence);
            return Ok(Vec::new());
        }
        let append = by_worker(self.lease, key, sequence, entries);
        let ack = self.world.call(async |engine| engine.append(NS, append.clone()).await).await?;
        *next = Some(sequence + 1);
        Ok(ack.jobs)
    }
}

/// From outside all steps inwards.
fn scopes_around(key: &str) -> impl Iterator<Item = &str> {
    [OUTSIDE].into_iter().chain(key.match_indices('/').map(|(end, _)| &key[..end]))
}
