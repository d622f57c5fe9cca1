//! The starts of a follow that has no position: the oldest record, now, and the last few records.

use std::collections::VecDeque;
use std::sync::Arc;

use anabranch_types::{Filter, Result, StreamId};
use parking_lot::Mutex;

use super::context::Context;
use super::driver::Driver;
use crate::api::shared_waits::SharedWaits;
use crate::schema::{Address, Head, MergeState, ViewLimits};
use crate::state::View;
use crate::views::checkpoints::{self, Purpose};
use crate::views::start;

/// `last` first looks back by this many items for each record that it wants.
const ITEMS_PER_RECORD: u64 = 4;
/// If that is too few, it looks this many times as far back.
const LOOK_BACK_FACTOR: u64 = 8;

/// The replays that are on their way to the end of a view, by its root and limits.
pub type CatchUps = SharedWaits<(StreamId, ViewLimits), Result<Arc<Mutex<Driver>>>>;

/// A merge as a new follower has it, at most `count` items into the view.
pub async fn from_the_start(
    context: &Arc<Context>,
    root: &Address,
    head: Head,
    limits: ViewLimits,
    count: u64,
) -> Result<Driver> {
    let address = root.clone();
    let begin = move |view: View| start::from_the_start(view, &address, &head, limits, count);
    let (merge, forks) = context.runner.query(begin).await?;
    let mut driver = Driver::new(context, &root.namespace, merge);
    if forks {
        driver.fork().await?;
    }
    Ok(driver)
}

/// A merge where a follower from the start would be if it had just caught up. Those who ask at the
/// same time share the replay from the last checkpoint, and it leaves a new one for those after them.
pub async fn now(
    context: &Arc<Context>,
    catch_ups: &CatchUps,
    root: &Address,
    head: &Head,
    limits: ViewLimits,
) -> Result<Driver> {
    let catch_up = || {
        let (context, root, head) = (context.clone(), root.clone(), head.clone());
        async move {
            let mut driver = at_or_before(&context, &root, &head, limits, u64::MAX).await?;
            driver.skip(Some(Purpose::Follower), |_| false).await?;
            driver.checkpoint_here(Purpose::Follower).await;
            Ok(Arc::new(Mutex::new(driver)))
        }
    };
    let mut driver = match Arc::try_unwrap(catch_ups.join(&(head.id, limits), catch_up).await?) {
        Ok(own) => own.into_inner(),
        Err(shared) => Driver::new(context, &root.namespace, shared.lock().merge.state().into()),
    };
    // The shared replay may have begun before this call did.
    driver.stop_at_present();
    driver.skip(Some(Purpose::Follower), |_| false).await?;
    Ok(driver)
}

/// Takes a merge at the end of its view, and gives one just before the last `wanted` data records that
/// the filter keeps. If there are fewer, it is at the start.
pub async fn last(
    context: &Arc<Context>,
    end: Driver,
    head: &Head,
    wanted: usize,
    filter: &Filter,
) -> Result<Driver> {
    if wanted == 0 {
        return Ok(end);
    }
    let (root, limits, end_count) = (end.root.clone(), end.merge.bookmark.limits, end.count());
    drop(end);
    let mut before = end_count.saturating_sub(wanted as u64 * ITEMS_PER_RECORD);
    loop {
        let mut scout = at_or_before(context, &root, head, limits, before).await?;
        let (state, from) = (scout.merge.state(), scout.count());
        let found = places_of_last(&mut scout, wanted, filter).await?;
        let place = found.front().copied().filter(|_| found.len() == wanted);
        if place.is_some() || before == 0 || from <= head.floor {
            let mut driver = Driver::new(context, &root.namespace, state.into());
            // Others will ask for about the same, and the nearest checkpoint may have been far away.
            let place = place.unwrap_or(from);
            driver.skip(None, |merge| merge.count() >= before.min(place)).await?;
            driver.checkpoint_here(Purpose::Follower).await;
            driver.skip(None, |merge| merge.count() >= place).await?;
            return Ok(driver);
        }
        let scanned = scout.count().saturating_sub(from).max(1);
        before = before.min(from).saturating_sub(scanned.saturating_mul(LOOK_BACK_FACTOR));
    }
}

/// Runs a merge to its horizon, and gives the count before each of the last records that the filter counts.
async fn places_of_last(
    scout: &mut Driver,
    wanted: usize,
    filter: &Filter,
) -> Result<VecDeque<u64>> {
    let mut places = VecDeque::new();
    loop {
        let turn = scout.next_turn().await?;
        let first = turn.bookmark.tally.count.saturating_sub(turn.page.items.len() as u64);
        for (count, item) in (first..).zip(turn.page.items.iter()) {
            if filter.counts(&item?) {
                places.push_back(count);
            }
        }
        places.drain(..places.len().saturating_sub(wanted));
        if turn.page.end.is_some() {
            return Ok(places);
        }
    }
}

/// The nearest merge that is at most `count` items into a view that began at the start.
async fn at_or_before(
    context: &Arc<Context>,
    root: &Address,
    head: &Head,
    limits: ViewLimits,
    count: u64,
) -> Result<Driver> {
    let (id, floor) = (head.id, head.floor);
    let is_retained =
        |state: &MergeState| state.segments.iter().all(|it| !it.is_root() || it.next() >= floor);
    let joinable = move |view: View| checkpoints::to_join(view, id, limits, count);
    match context.runner.query(joinable).await?.filter(is_retained) {
        Some(state) => Ok(Driver::new(context, &root.namespace, state.into())),
        None => from_the_start(context, root, head.clone(), limits, count).await,
    }
}
