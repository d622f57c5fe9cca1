//! The one writer. It takes whatever is waiting, applies it in order, syncs once, publishes, and
//! answers. There is no linger timer: requests gather while the sync before them runs.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::{Inbox, Packer, Request, journal};
use crate::clock::{RunningTime, Stamp};
use crate::state::{Fronts, Layer, Run, State, Transaction, keys};
use crate::store::Space;
use crate::timers;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// A recovery that failed is followed by a rest this many times as long. It reopens the store,
/// which holds up reads, and clients that retry would otherwise keep it at that.
const REST_FACTOR: u32 = 10;

/// Why writes are being refused, if they are.
pub type Health = Arc<Mutex<Result<()>>>;

pub struct Writer {
    state: Arc<State>,
    time: Arc<RunningTime>,
    run: Run,
    packer: Packer,
    fronts: Fronts,
    health: Health,
    /// When the store failed. Running time stands still from there until it takes writes again.
    outage: Option<Stamp>,
    /// When to come back for timers or recovery, if no request comes first.
    alarm: Option<Stamp>,
    timers_paused_until: Stamp,
    recovery_paused_until: Option<Stamp>,
}

impl Writer {
    pub fn new(state: Arc<State>, time: Arc<RunningTime>, run: Run, packer: Packer) -> Writer {
        Writer {
            packer,
            alarm: Some(time.now()),
            state,
            time,
            run,
            fronts: Fronts::default(),
            health: Arc::new(Mutex::new(Ok(()))),
            outage: None,
            timers_paused_until: Stamp::default(),
            recovery_paused_until: None,
        }
    }

    pub fn health(&self) -> Health {
        self.health.clone()
    }

    pub fn packer(&mut self) -> &mut Packer {
        &mut self.packer
    }

    pub fn is_due(&self) -> bool {
        self.alarm.is_some_and(|alarm| alarm <= self.time.now())
    }

    /// `runtime` only waits, for a message or the alarm. All work happens outside it.
    pub fn run(mut self, mut inbox: Inbox, runtime: Runtime) {
        loop {
            let first = runtime.block_on(async {
                tokio::select! {
                    biased;
                    message = inbox.wait() => Some(message),
                    () = self.time.sleep_until(self.alarm) => None,
                }
            });
            let group = inbox.take(first, usize::MAX);
            self.serve(group.requests);
            if group.is_last {
                break;
            }
        }
        if let Err(error) = self.packer.wait() {
            tracing::warn!(%error, "the last pack failed, and its records stay in the journal");
        }
    }

    pub fn serve(&mut self, mut requests: Vec<Box<dyn Request>>) {
        let stopwatch = (!requests.is_empty()).then(|| self.state.meters.commits.clone());
        let mut commit = || self.get_ready().and_then(|()| self.commit(&mut requests));
        let committed = match stopwatch {
            Some(stopwatch) => stopwatch.time(commit),
            None => commit(),
        };
        if committed.is_err() {
            self.fronts = Fronts::default();
            self.alarm = Some(self.time.now().after(RETRY_INTERVAL));
        } else {
            self.alarm =
                self.alarm.into_iter().chain(self.packer.next_check(self.time.now())).min();
        }
        requests.into_iter().for_each(|request| request.answer(committed.clone()));
    }

    fn get_ready(&mut self) -> Result<()> {
        let began = self.time.now();
        if self.recovery_paused_until.is_some_and(|until| began < until) {
            return self.health.lock().clone();
        }
        let ready = self.recover().and_then(|()| self.packer.keep_up(self.time.now()));
        let rest = |now: Stamp| now.after((now.since(began) * REST_FACTOR).min(RETRY_INTERVAL));
        self.recovery_paused_until = ready.is_err().then(|| rest(self.time.now()));
        ready.map_err(|error| {
            let error = Error::unavailable(format!("the store takes no writes: {error}"));
            self.begin_outage(&error);
            error
        })
    }

    /// A write that failed may have landed. Nothing is decided until the journal has said which.
    fn recover(&mut self) -> Result<()> {
        let Some(began) = self.outage else { return Ok(()) };
        self.state.store.recover(Space::Journal)?;
        journal::replay(&self.state)?;
        self.packer.recover()?;
        self.time.set(began.max(self.state.progress().watermark));
        Ok(())
    }

    fn begin_outage(&mut self, error: &Error) {
        if self.outage.is_none() {
            tracing::error!(%error, "refusing writes until the store recovers");
            self.outage = Some(self.time.now());
            self.state.meters.outages.inc();
        }
        *self.health.lock() = Err(error.clone());
    }

    fn commit(&mut self, requests: &mut [Box<dyn Request>]) -> Result<()> {
        let now = self.time.now();
        let Some(group) = self.apply(requests, now)? else { return Ok(()) };
        let watermark = group.progress.watermark;
        self.time.skip_ahead(watermark.since(now));
        if let Err(error) = journal::commit(&self.state, group, self.packer.packed()) {
            let message = format!("a write may or may not have landed: {error}");
            self.begin_outage(&Error::unavailable(&message));
            return Err(Error::new(ErrorKind::Indeterminate, message));
        }
        self.packer.note_journal_dropped();
        if self.outage.take().is_some() {
            tracing::info!("the store takes writes again");
            *self.health.lock() = Ok(());
        }
        Ok(())
    }

    /// Runs the timers that are due and then the requests, and sets the next alarm.
    fn apply(&mut self, requests: &mut [Box<dyn Request>], now: Stamp) -> Result<Option<Layer>> {
        let wall = self.time.wall();
        let mut damaged = timers::Damaged::default();
        let mut transaction = loop {
            let mut transaction =
                Transaction::begin(&self.state, &mut self.fronts, now, wall, self.run.first);
            if now < self.timers_paused_until {
                break transaction;
            }
            let Err(error) = timers::fire(&mut transaction, &mut damaged) else {
                break transaction;
            };
            // One damaged job must stop neither writes nor the other timers.
            if *error.kind() == ErrorKind::Corrupt && damaged.blame() {
                tracing::error!(%error, "a timer is set aside until the store is repaired");
            } else {
                tracing::error!(%error, "timers failed, and will be tried again");
                self.timers_paused_until = now.after(RETRY_INTERVAL);
            }
            self.fronts = Fronts::default();
        };
        let timers_paused = now < self.timers_paused_until;
        requests.iter_mut().for_each(|request| request.apply(&mut transaction));
        if transaction.is_spoiled() {
            return Err(Error::unavailable("a read of the store failed, so nothing was written"));
        }

        let retry = Some(now.after(RETRY_INTERVAL));
        self.alarm =
            if timers_paused { retry } else { timers::next(&mut transaction).unwrap_or(retry) };
        // Only a write proves that an outage is over, or shortens the journal.
        if self.outage.is_some() || self.packer.has_news() {
            transaction.tick();
        }
        if transaction.has_changes() && self.state.progress().watermark < self.run.first {
            transaction.put(keys::runs().number(self.run.first.0), &self.run)?;
        }
        Ok(transaction.finish())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.state.watchers.close();
        self.state.store.close();
    }
}
