//! The one writer. It takes whatever is waiting, applies it in order, syncs once, publishes, and
//! answers. There is no linger timer: requests gather while the sync before them runs.
//!
//! Under a heavy load it applies the next group while another thread syncs the last:
//!
//! ```text
//! writer   apply 1 | apply 2 | publish and answer 1 | apply 3 | publish and answer 2
//! sync             | sync 1  |                      | sync 2  |
//! ```
//!
//! A group is written only once the one before it is durable. If that one fails, the group that
//! was built on it is refused, and never reaches the store.

use std::future::pending;
use std::ops::Range;
use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};
use futures::executor::block_on;
use tokio::runtime::Runtime;

use super::background::{Background, Task};
use super::inbox::Group;
use super::outage::{self, Health, Outage, RETRY_INTERVAL};
use super::{Inbox, Packer, Scheduling, journal};
use crate::clock::{RunningTime, Stamp};
use crate::state::{Fronts, Layer, Run, State, Transaction, keys};
use crate::timers;

/// Syncing on another thread costs two hand-overs, and a wake-up for each request that comes
/// meanwhile. That pays only when requests make this many changes each.
const BULK_CHANGES: u64 = 48;

pub struct Writer {
    state: Arc<State>,
    time: Arc<RunningTime>,
    run: Run,
    packer: Packer,
    syncer: Background<usize>,
    unsynced: Option<Unsynced>,
    fronts: Fronts,
    outage: Outage,
    /// When to come back for timers or recovery, if no request comes first.
    alarm: Option<Stamp>,
    timers_paused_until: Stamp,
}

/// A group on its way to the disk. Only the writer sees its changes.
struct Unsynced {
    group: Group,
    layer: Arc<Layer>,
    /// Gives the size of what it wrote.
    sync: Task<usize>,
    /// The packed groups that the same write drops from the journal.
    drops: Range<u64>,
    ends_outage: bool,
}

impl Writer {
    pub fn new(
        state: Arc<State>,
        time: Arc<RunningTime>,
        run: Run,
        packer: Packer,
        scheduling: Scheduling,
    ) -> Writer {
        Writer {
            outage: Outage::new(state.clone(), time.clone()),
            alarm: Some(time.now()),
            state,
            time,
            run,
            packer,
            syncer: Background::new("anabranch-sync", scheduling),
            unsynced: None,
            fronts: Fronts::default(),
            timers_paused_until: Stamp::default(),
        }
    }

    pub fn health(&self) -> Health {
        self.outage.health.clone()
    }

    pub fn packer(&mut self) -> &mut Packer {
        &mut self.packer
    }

    pub fn is_due(&self) -> bool {
        self.alarm.is_some_and(|alarm| alarm <= self.time.now())
    }

    /// `runtime` only waits, for a message, a sync or the alarm. All work happens outside it.
    pub fn run(mut self, mut inbox: Inbox, runtime: Runtime) {
        while !inbox.is_stopped() {
            let synced = async {
                let Some(unsynced) = &mut self.unsynced else { return pending().await };
                unsynced.sync.done().await;
            };
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = inbox.wait() => {}
                    () = synced => {}
                    () = self.time.sleep_until(self.alarm) => {}
                }
            });
            self.serve(&mut inbox, usize::MAX, |_, changes_each| changes_each >= BULK_CHANGES);
        }
        let _ = self.land();
        if let Err(error) = self.packer.wait() {
            tracing::warn!(%error, "the last pack failed, and its records stay in the journal");
        }
    }

    /// Commits a group of up to `most` requests. `overlaps` says whether to go on while it is being
    /// synced, given how many changes they made on average.
    pub fn serve(
        &mut self,
        inbox: &mut Inbox,
        most: usize,
        overlaps: impl FnOnce(&mut Inbox, u64) -> bool,
    ) {
        let is_synced = self.unsynced.as_mut().is_some_and(|unsynced| unsynced.sync.is_done());
        if is_synced || self.packer.is_behind(self.time.now()) {
            let _ = self.land();
        }
        let mut group = Group::default();
        inbox.fill(&mut group, most);
        let ready = self.outage.get_ready(&mut self.packer);
        let applied = ready.and_then(|()| self.apply(&mut group, inbox));
        match self.land().and(applied) {
            Ok(Some((layer, changes))) => {
                let changes_each = changes / group.len().max(1) as u64;
                let overlaps = !self.outage.is_on() && overlaps(inbox, changes_each);
                self.sync(group, layer, overlaps);
            }
            unwritten => self.answer(group, &unwritten.map(drop)),
        }
    }

    /// Runs the timers that are due and then the requests, and sets the next alarm. Gives the layer
    /// to commit, with the number of its changes.
    fn apply(&mut self, group: &mut Group, inbox: &mut Inbox) -> Result<Option<(Layer, u64)>> {
        let (now, wall) = (self.time.now(), self.time.wall());
        let (unsynced, mut sync) =
            self.unsynced.as_mut().map(|last| (&*last.layer, &mut last.sync)).unzip();
        let mut damaged = timers::Damaged::default();
        let mut transaction = loop {
            let (state, fronts) = (&self.state, &mut self.fronts);
            let mut transaction =
                Transaction::begin(state, unsynced, fronts, now, wall, self.run.first);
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
        group.apply(&mut transaction);

        // This group cannot be written yet, so it stays open. A timer that falls due closes it.
        while sync.as_mut().is_some_and(|sync| message_comes_first(inbox, sync))
            && let now = self.time.now()
            && let Ok(next_timer) = timers::next(&mut transaction)
            && next_timer.is_none_or(|due| now < due)
            && inbox.fill(group, usize::MAX)
        {
            (transaction.now, transaction.wall) = (now, self.time.wall());
            group.apply(&mut transaction);
        }
        if transaction.is_spoiled() {
            return Err(Error::unavailable("a read of the store failed, so nothing was written"));
        }

        let (timers_paused, now) = (now < self.timers_paused_until, transaction.now);
        let retry = Some(now.after(RETRY_INTERVAL));
        self.alarm =
            if timers_paused { retry } else { timers::next(&mut transaction).unwrap_or(retry) };
        // Only a write proves that an outage is over, or shortens the journal.
        if self.outage.is_on() || self.packer.has_news() {
            transaction.tick();
        }
        if transaction.has_changes() && self.state.progress().watermark < self.run.first {
            transaction.put(keys::runs().number(self.run.first.0), &self.run)?;
        }
        let changes = transaction.changes();
        let Some(layer) = transaction.finish() else { return Ok(None) };
        self.time.skip_ahead(layer.progress.watermark.since(now));
        Ok(Some((layer, changes)))
    }

    fn sync(&mut self, group: Group, layer: Layer, overlaps: bool) {
        let (layer, drops) = (Arc::new(layer), self.packer.packed());
        let (state, written, dropped) = (self.state.clone(), layer.clone(), drops.clone());
        let write = move || journal::write(&state, &written, dropped);
        let sync = if overlaps { self.syncer.start(write) } else { Task::Waiting(Box::new(write)) };
        let ends_outage = self.outage.is_on();
        self.unsynced = Some(Unsynced { group, layer, sync, drops, ends_outage });
        if !overlaps {
            let _ = self.land();
        }
    }

    /// Waits for the unsynced group, and publishes and answers it. The error is for the group that
    /// was built on it.
    fn land(&mut self) -> Result<()> {
        let Some(Unsynced { group, layer, sync, drops, ends_outage }) = self.unsynced.take() else {
            return Ok(());
        };
        let landed = sync.join().and_then(|bytes| {
            let layer = Arc::into_inner(layer);
            let layer = layer.ok_or_else(|| Error::unavailable("its sync has not ended"))?;
            self.state.publish(layer, bytes);
            Ok(())
        });
        if let Err(cause) = landed {
            let message = format!("a write may or may not have landed: {cause}");
            self.outage.begin(&Error::unavailable(&message));
            self.answer(group, &Err(Error::new(ErrorKind::Indeterminate, message)));
            return Err(outage::refusal(&cause));
        }
        self.packer.note_journal_dropped(drops);
        if ends_outage {
            self.outage.end();
        }
        self.answer(group, &Ok(()));
        Ok(())
    }

    fn answer(&mut self, group: Group, committed: &Result<()>) {
        let now = self.time.now();
        if committed.is_ok() {
            self.alarm = self.alarm.into_iter().chain(self.packer.next_check(now)).min();
        } else {
            self.fronts = Fronts::default();
            self.alarm = Some(now.after(RETRY_INTERVAL));
        }
        group.answer(committed, &self.state.meters);
    }
}

/// Waits for a message or for the end of a sync.
fn message_comes_first(inbox: &mut Inbox, sync: &mut Task<usize>) -> bool {
    if !sync.is_running() {
        return false;
    }
    block_on(async {
        tokio::select! {
            biased;
            () = sync.done() => false,
            () = inbox.wait() => true,
        }
    })
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.state.watchers.close();
        self.state.store.close();
    }
}
