//! Brings the writer the steps of the chores that are due, one at a time, with the lanes in turn.
//! Its thread also takes memory back from followers that have stopped reading.

use std::sync::Arc;

use anabranch_types::Result;
use tokio::sync::watch;

use super::follow::{Directory, protect_views};
use crate::commit::{RETRY_INTERVAL, SpaceUse};
use crate::ops::timers::DueChores;
use crate::ops::{chores, removal};
use crate::schema::{Lane, RowBytes};
use crate::state::Transaction;

/// Ends when the writer does.
pub async fn clean(merges: Arc<Directory>, due: watch::Receiver<DueChores>) {
    let mut of_writer = due.clone();
    tokio::select! {
        biased;
        _ = of_writer.wait_for(|_| false) => {}
        () = take_steps(&merges, due) => {}
        () = merges.fold_stalled_merges() => {}
    }
}

async fn take_steps(merges: &Directory, mut due: watch::Receiver<DueChores>) {
    let runner = &merges.context.runner;
    while due.wait_for(|due| due.iter().any(Option::is_some)).await.is_ok() {
        let mut has_stepped = false;
        for (index, lane) in Lane::ALL.into_iter().enumerate() {
            let Some(first) = due.borrow()[index].clone() else { continue };
            match take_step(merges, lane, first).await {
                Ok(()) => has_stepped = true,
                Err(error) => {
                    tracing::debug!(%error, "a step of background work (an expiry, a cascade or a wake-up) failed, and will be tried again")
                }
            }
        }
        // On a full disk some lanes fail for as long as it lasts, and must not hold up those that make room.
        if !has_stepped {
            let retry = runner.time.now().stamp.after(RETRY_INTERVAL);
            tokio::select! {
                biased;
                _ = due.changed() => {}
                () = runner.time.sleep_until(Some(retry)) => {}
            }
        }
    }
}

async fn take_step(merges: &Directory, lane: Lane, first: RowBytes) -> Result<()> {
    let runner = &merges.context.runner;
    // Waking copies an outcome for each waiter, which could use up the reserve of a full disk.
    let space_use = match lane {
        Lane::Wakes | Lane::Deadlines => SpaceUse::Takes,
        Lane::Sweeps | Lane::Jobs | Lane::Streams => SpaceUse::Frees,
    };
    let waiting = runner.next_step(space_use, move |it| chores::step(it, lane, &first)).await?;
    if waiting.is_empty() {
        return Ok(());
    }
    let (sweeps, removals): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
    protect_views(merges, &removals).await?;
    let go_on = move |it: &mut Transaction| {
        sweeps.iter().try_for_each(|id| removal::note_protected(it, *id))
    };
    runner.step(SpaceUse::Frees, go_on).await
}
