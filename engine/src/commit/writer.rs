//! The one writer. It takes whatever is waiting, applies it in order, syncs once, publishes, and
//! answers. There is no linger timer: requests gather while the sync before them runs.
//!
//! Where [that pays](Pace::overlaps), it applies the next group while another thread syncs the last:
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
use std::time::{Duration, Instant};

use anabranch_types::{Error, ErrorKind, Result};
use futures::executor::block_on;
use tokio::runtime::Runtime;

use super::alarm::{Alarm, Timers};
use super::background::{Background, Scheduling, Task};
use super::group::{Group, GroupLimit};
use super::inbox::Inbox;
use super::journal;
use super::lines::Lines;
use super::outage::{self, Health, Outage};
use super::pace::{self, Pace};
use super::packer::Packer;
use crate::clock::{Moment, Stamp, Timekeeper};
use crate::schema::{Run, keys};
use crate::state::{FirstRows, Layer, State, Transaction};

/// A commit that takes this long has kept the renewals of leases waiting, so it counts as a pause.
const STALL: Duration = Duration::from_secs(1);

pub struct Writer {
    state: Arc<State>,
    time: Arc<Timekeeper>,
    run: Run,
    packer: Packer,
    syncer: Background<Synced>,
    unsynced: Option<Unsynced>,
    first_rows: FirstRows,
    lines: Lines,
    outage: Outage,
    alarm: Alarm,
    /// When the writer last began to serve.
    turn_began: Stamp,
    /// A store is taken to be slow until it has been timed.
    last_sync: Duration,
    /// How large the last group's requests were, for each change that they made.
    bytes_per_change: usize,
}

struct Synced {
    bytes: usize,
    took: Duration,
}

/// A group on its way to the disk. Only the writer sees its changes.
struct Unsynced {
    group: Group,
    layer: Arc<Layer>,
    sync: Task<Synced>,
    /// The packed groups that the same write drops from the journal.
    drops: Range<u64>,
    /// Whether the write is the first since the store has recovered from a failure.
    follows_failure: bool,
}

impl Writer {
    pub fn new(
        state: Arc<State>,
        time: Arc<Timekeeper>,
        run: Run,
        packer: Packer,
        timers: Box<dyn Timers>,
        scheduling: Scheduling,
    ) -> Writer {
        Writer {
            outage: Outage::new(state.clone(), time.clone()),
            alarm: Alarm::new(timers),
            state,
            time,
            run,
            packer,
            syncer: Background::new("anabranch-sync", scheduling),
            unsynced: None,
            first_rows: FirstRows::default(),
            lines: Lines::default(),
            turn_began: Stamp::default(),
            last_sync: Duration::MAX,
            bytes_per_change: 0,
        }
    }

    pub fn health(&self) -> Health {
        self.outage.health.clone()
    }

    pub fn packer(&mut self) -> &mut Packer {
        &mut self.packer
    }

    pub fn is_due(&self) -> bool {
        self.alarm.at().is_some_and(|alarm| alarm <= self.time.now().stamp)
    }

    /// `runtime` only waits, for a message, a sync or the alarm. All work happens outside it.
    pub fn run(mut self, mut inbox: Inbox, runtime: Runtime) {
        let mut pace = Pace::new();
        while !inbox.is_stopped() {
            let idle_since = Instant::now();
            if self.unsynced.is_none() {
                pace.look_out(&mut inbox, idle_since);
            }
            let synced = async {
                let Some(unsynced) = &mut self.unsynced else { return pending().await };
                unsynced.sync.done().await;
            };
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = inbox.wait() => {}
                    () = synced => {}
                    () = self.time.sleep_until(self.alarm.at()) => {}
                }
            });
            let (began, last_sync) = (Instant::now(), self.last_sync);
            pace.note_wait(began - idle_since);
            let limit = pace::group_limit(last_sync, self.bytes_per_change);
            self.serve(&mut inbox, limit, |_, changes| pace.overlaps(changes, last_sync));
            if let took = began.elapsed()
                && took >= STALL
            {
                self.leave_out_stall(took);
            }
        }
        let _ = self.land();
        if let Err(error) = self.pack_before_closing() {
            tracing::warn!(%error, "the last pack failed, and its records stay in the journal");
        }
    }

    /// Leaves a short journal, which takes less space and less time at the next start.
    fn pack_before_closing(&mut self) -> Result<()> {
        if self.outage.has_failed() || !self.packer.has_long_journal() {
            return self.packer.wait();
        }
        self.packer.keep_up(self.time.now().stamp, true)?;
        self.packer.wait()?;
        // Only a write drops packed groups from the journal.
        let mut empty =
            Transaction::begin(&self.state, None, &mut self.first_rows, Moment::default());
        empty.tick();
        let written =
            empty.finish().map(|it| journal::write(&self.state, &it, self.packer.packed()));
        written.transpose().map(drop)
    }

    /// Takes most of a stall out of the running time. The rest stays, so that the leases of dead
    /// workers still run out on a disk that is always this slow.
    fn leave_out_stall(&self, took: Duration) {
        let ran = self.time.now().stamp.since(self.turn_began);
        // A freeze has been left out already, and a test's clock does not move with a real stall.
        if (STALL..=took + STALL / 10).contains(&ran) {
            let stamp = self.turn_began.after(STALL / 10);
            self.time.rewind_to(stamp.max(self.state.progress().watermark));
        }
    }

    /// Commits a group within `limit`. `overlaps` says whether to go on while it is being
    /// synced, given how many changes they made on average.
    pub fn serve(
        &mut self,
        inbox: &mut Inbox,
        limit: GroupLimit,
        overlaps: impl FnOnce(&mut Inbox, u64) -> bool,
    ) {
        self.turn_began = self.time.now().stamp;
        let is_synced = self.unsynced.as_mut().is_some_and(|unsynced| unsynced.sync.is_done());
        if is_synced || self.packer.is_behind(self.turn_began) {
            let _ = self.land();
        }
        let mut group = Group::default();
        inbox.fill(&mut group, limit);
        let ready = self.outage.get_ready(&mut self.packer);
        let applied = ready.and_then(|()| self.apply(&mut group, limit, inbox));
        match self.land().and(applied) {
            Ok(Some((layer, changes))) => {
                self.bytes_per_change = group.bytes() / changes.max(1) as usize;
                let changes_each = changes / group.len().max(1) as u64;
                let is_healthy = !self.outage.has_failed() && self.outage.shortage().is_none();
                self.sync(group, layer, is_healthy && overlaps(inbox, changes_each));
            }
            unwritten => self.answer(group, &unwritten.map(drop)),
        }
    }

    /// Runs the timers that are due and then the requests, and sets the next alarm. Gives the layer
    /// to commit, with the number of its changes.
    fn apply(
        &mut self,
        group: &mut Group,
        limit: GroupLimit,
        inbox: &mut Inbox,
    ) -> Result<Option<(Layer, u64)>> {
        let Writer { state, time, first_rows, lines, alarm, .. } = self;
        let (unsynced, mut sync) =
            self.unsynced.as_mut().map(|last| (&*last.layer, &mut last.sync)).unzip();
        let mut transaction = Transaction::begin(state, unsynced, first_rows, time.now());
        let shortage = self.outage.shortage();
        match shortage {
            None => alarm.fire_timers(&mut transaction),
            Some(refusal) => {
                group.refuse_all_but_freeing(refusal);
                lines.fail_all(refusal);
            }
        }
        group.apply(&mut transaction, lines);
        alarm.set_for_timers(&mut transaction);

        // This group cannot be written yet, so it stays open. A timer that falls due closes it.
        while shortage.is_none()
            && sync.as_mut().is_some_and(|sync| message_comes_first(inbox, sync))
            && let now = time.now()
            && alarm.at().is_none_or(|due| now.stamp < due)
            && inbox.fill(group, GroupLimit { requests: usize::MAX, ..limit })
        {
            transaction.now = now;
            group.apply(&mut transaction, lines);
            alarm.set_for_timers(&mut transaction);
        }
        if transaction.is_spoiled() {
            return Err(Error::unavailable("a read of the store failed, so nothing was written"));
        }

        let now = transaction.now;
        alarm.bring_forward(lines.next_retry(&now));
        if shortage.is_some() {
            alarm.set_for_retry(now.stamp);
        }
        // Only a write proves that a failure is over, or shortens the journal.
        if self.outage.has_failed() || self.packer.has_news() {
            transaction.tick();
        }
        if transaction.has_changes() && state.progress().watermark < self.run.first {
            transaction.put(keys::runs().number(self.run.first.0), &self.run)?;
        }
        let changes = transaction.changes();
        let Some(layer) = transaction.finish() else { return Ok(None) };
        time.skip_ahead(layer.progress.watermark.since(now.stamp));
        Ok(Some((layer, changes)))
    }

    fn sync(&mut self, group: Group, layer: Layer, overlaps: bool) {
        let (layer, drops) = (Arc::new(layer), self.packer.packed());
        let (state, written, dropped) = (self.state.clone(), layer.clone(), drops.clone());
        let write = move || {
            let began = Instant::now();
            let bytes = journal::write(&state, &written, dropped)?;
            Ok(Synced { bytes, took: began.elapsed() })
        };
        let sync = if overlaps { self.syncer.start(write) } else { Task::Waiting(Box::new(write)) };
        let follows_failure = self.outage.has_failed();
        self.unsynced = Some(Unsynced { group, layer, sync, drops, follows_failure });
        if !overlaps {
            let _ = self.land();
        }
    }

    /// Waits for the unsynced group, and publishes and answers it. The error is for the group that
    /// was built on it.
    fn land(&mut self) -> Result<()> {
        let Some(Unsynced { group, layer, sync, drops, follows_failure }) = self.unsynced.take()
        else {
            return Ok(());
        };
        let landed = sync.join().and_then(|Synced { bytes, took }| {
            self.last_sync = took;
            let layer = Arc::into_inner(layer);
            let layer = layer.ok_or_else(|| Error::unavailable("its sync has not ended"))?;
            self.state.publish(layer, bytes);
            Ok(())
        });
        if let Err(cause) = landed {
            let message = format!("a write may or may not have landed: {cause}");
            self.outage.note_failure(&Error::unavailable(&message));
            self.answer(group, &Err(Error::new(ErrorKind::Indeterminate, message)));
            return Err(outage::refusal(&cause));
        }
        self.packer.note_journal_dropped(drops);
        if follows_failure {
            self.outage.note_write();
        }
        self.answer(group, &Ok(()));
        Ok(())
    }

    fn answer(&mut self, group: Group, committed: &Result<()>) {
        let now = self.time.now().stamp;
        match committed {
            Ok(()) => self.alarm.bring_forward(self.packer.next_check(now)),
            Err(cause) => {
                self.first_rows.clear();
                self.lines.fail_all(cause);
                self.alarm.set_for_retry(now);
            }
        }
        group.answer(committed, &self.state.meters);
    }
}

/// Waits for a message or for the end of a sync.
fn message_comes_first(inbox: &mut Inbox, sync: &mut Task<Synced>) -> bool {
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
        self.lines.fail_all(&Error::unavailable("the engine has been closed"));
        self.state.watchers.close();
        self.state.store.close();
    }
}
