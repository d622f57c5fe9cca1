//! Brings the writer the steps of the chores that are due, one at a time, with the lanes in turn.
//! Its thread also takes memory back from followers that have stopped reading.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Result};
use futures::future::join_all;
use tokio::sync::{Mutex, watch};

use super::follow::{Directory, WideRemovals, protect_views};
use crate::commit::{RETRY_INTERVAL, SpaceUse};
use crate::ops::removal::Pending;
use crate::ops::timers::DueChores;
use crate::ops::{chores, removal};
use crate::schema::{Lane, RowBytes, SweepId};
use crate::state::Transaction;

/// A lane that takes longer than this is busy off the writer, with a long search or replay. The others
/// then go on beside it.
const LONGEST_TURN: Duration = Duration::from_millis(100);

/// Ends when the writer does.
pub async fn clean(merges: Arc<Directory>, due: watch::Receiver<DueChores>) {
    let (mut of_writer, turn) = (due.clone(), Mutex::new(()));
    let lanes = Lane::ALL.into_iter().enumerate().map(|(index, lane)| {
        LaneCleaner { merges: &merges, lane, wide: None, damaged: Vec::new() }.run(
            index,
            due.clone(),
            &turn,
        )
    });
    let lanes = join_all(lanes);
    tokio::select! {
        biased;
        _ = of_writer.wait_for(|_| false) => {}
        _ = lanes => {}
        () = merges.fold_stalled_merges() => {}
    }
}

/// Only the lane of sweeps protects views and drops their records, so it never does both at once.
struct LaneCleaner<'a> {
    merges: &'a Directory,
    lane: Lane,
    /// The pass for wide removals that is under way. Any that come meanwhile wait for the next.
    wide: Option<WideRemovals>,
    /// The sweeps for which such a pass has met damage, and that the next step is to set aside.
    damaged: Vec<(SweepId, Error)>,
}

impl LaneCleaner<'_> {
    async fn run(mut self, index: usize, mut due: watch::Receiver<DueChores>, turn: &Mutex<()>) {
        let time = &self.merges.context.runner.time;
        while due.wait_for(|due| due[index].is_some()).await.is_ok() {
            let turn = turn.lock().await;
            let Some(first) = due.borrow()[index].clone() else { continue };
            let mut step = pin!(self.take_step(first));
            let in_time = tokio::select! {
                biased;
                taken = &mut step => Some(taken),
                () = time.sleep_until(Some(time.now().stamp.after(LONGEST_TURN))) => None,
            };
            drop(turn);
            let taken = match in_time {
                Some(taken) => taken,
                None => step.await,
            };
            // On a full disk some lanes fail for as long as it lasts, and must not hold up those that make room.
            if let Err(error) = taken {
                tracing::debug!(%error, "a step of background work (an expiry, a cascade or a wake-up) failed, and will be tried again");
                let retry = time.now().stamp.after(RETRY_INTERVAL);
                tokio::select! {
                    biased;
                    _ = due.changed() => {}
                    () = time.sleep_until(Some(retry)) => {}
                }
            }
        }
    }

    async fn take_step(&mut self, first: RowBytes) -> Result<()> {
        let (runner, lane) = (&self.merges.context.runner, self.lane);
        // Waking copies an outcome for each waiter, which could use up the reserve of a full disk.
        let space_use = match lane {
            Lane::Wakes | Lane::Deadlines => SpaceUse::Takes,
            Lane::Sweeps | Lane::Jobs | Lane::Streams => SpaceUse::Frees,
        };
        let damaged = std::mem::take(&mut self.damaged);
        let step = move |it: &mut Transaction| chores::step(it, lane, &first, &damaged);
        let waiting = runner.next_step(space_use, step).await?;
        let (wide, narrow): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|(_, removal)| removal.wide_from.is_some());
        let (mut sweeps, removals): (Vec<_>, Vec<_>) = narrow.into_iter().unzip();
        protect_views(self.merges, &removals).await?;
        sweeps.extend(self.work_on_wide(wide).await?);
        if sweeps.is_empty() {
            return Ok(());
        }
        let go_on = move |it: &mut Transaction| {
            sweeps.iter().try_for_each(|id| removal::note_protected(it, *id))
        };
        runner.step(SpaceUse::Frees, go_on).await
    }

    /// Goes on with the pass that is under way, or else begins one. Gives the sweeps that may go on.
    async fn work_on_wide(&mut self, waiting: Vec<(SweepId, Pending)>) -> Result<Vec<SweepId>> {
        if self.wide.is_none() && !waiting.is_empty() {
            self.wide = Some(WideRemovals::search(&self.merges.context, waiting).await?);
        }
        let Some(pass) = &mut self.wide else { return Ok(Vec::new()) };
        let is_done = pass.protect_some(self.merges).await?;
        self.damaged.append(&mut pass.damaged);
        Ok(self.wide.take_if(|_| is_done).map(|pass| pass.sweeps()).unwrap_or_default())
    }
}
