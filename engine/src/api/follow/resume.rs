//! Finds the way back to the place that a position names.

use std::sync::Arc;

use anabranch_types::{Body, Error, ErrorKind, FollowPosition, Result};

use super::context::{Context, of_another_stream};
use super::driver::Driver;
use super::start::from_the_start;
use crate::format1;
use crate::schema::{
    Address, Bookmark, Head, HistoryId, Logged, MergeState, Tally, UNBORN, ViewLimits,
    bad_position, position_kind,
};
use crate::state::{View, unless_damaged};
use crate::views::checkpoints::{self, Purpose};
use crate::views::{Merge, junctions, start};

/// No page has this many items, so a mark that is further from its position is damaged.
const MAX_PAGE_ITEMS: u64 = 1 << 16;

/// The limits that a follow states.
#[derive(Clone, Copy, Default)]
pub struct StatedLimits {
    pub max_depth: Option<u32>,
    pub max_open: Option<u32>,
}

impl StatedLimits {
    pub fn or(self, others: ViewLimits) -> ViewLimits {
        ViewLimits {
            max_depth: self.max_depth.unwrap_or(others.max_depth),
            max_open: self.max_open.unwrap_or(others.max_open),
        }
    }
}

/// Gives a merge that goes on after the position, under the limits that are stated or else its own.
pub async fn resume(
    context: &Arc<Context>,
    root: &Address,
    position: &FollowPosition,
    stated: StatedLimits,
) -> Result<Driver> {
    let (mut driver, leaves_format1, own_limits) =
        match context.sealer.unseal(&root.namespace, position)? {
            (position_kind::FORMAT_1, body) => {
                let mut driver = reach_in_format1(context, root, &body, position.mark()).await?;
                let (forks, limits) =
                    (driver.merge.leave_format1_order(), driver.merge.bookmark.limits);
                (driver, forks, Some(limits).filter(|limits| *limits != format1::DEFAULT_LIMITS))
            }
            _ => {
                let page = context.open(root, position)?;
                (reach(context, root, page, position.mark()).await?, false, Some(page.limits))
            }
        };
    let limits = stated.or(own_limits.unwrap_or(context.default_limits));
    let changes_limits = driver.merge.set_limits(limits);
    if changes_limits || leaves_format1 {
        driver.fork().await?;
        // No replay leads to this history, so its positions are good only once this is stored.
        driver.checkpoint_without_fail(Purpose::Follower).await?;
    }
    Ok(driver)
}

/// Begins a new history if trims and deletes no longer look after this part of the merge's own. The
/// positions that its follower is given would otherwise be spoilt by one that they are past.
pub async fn make_protected(context: &Arc<Context>, mut driver: Driver) -> Result<Driver> {
    let Bookmark { root, history, tally, .. } = driver.merge.bookmark;
    let is_unprotected = move |view: View| {
        Ok(match checkpoints::history(view, root, history)? {
            Some(history) => tally.count < history.protected_from(),
            None => junctions::at_or_before(view, root, history, u64::MAX)?.is_some(),
        })
    };
    if driver.merge.is_unlinked() || !context.runner.query(is_unprotected).await? {
        return Ok(driver);
    }
    let before = driver.settled_state().await?;
    driver.fork().await?;
    // A history with no checkpoint would be worse than the old one.
    if driver.lacks_checkpoint() {
        driver = Driver::new(context, &driver.root.namespace, before.into());
    }
    Ok(driver)
}

/// Gives a merge at a bookmark, or after the item with this mark in the page that follows it.
async fn reach(
    context: &Arc<Context>,
    root: &Address,
    mut page: Bookmark,
    mark: Option<u64>,
) -> Result<Driver> {
    let (runner, address) = (&context.runner, root.clone());
    let head = runner.query(move |view| view.head(&address)).await?;
    root.check_pin(head.as_ref(), Some(page.root).filter(|id| *id != UNBORN))?;
    let tally = mark.map_or(page.tally, |mark| page.tally.at(mark));
    if tally.count - page.tally.count > MAX_PAGE_ITEMS {
        return Err(unreachable());
    }
    if page.history == HistoryId::UNLINKED {
        if let Some(mark) = mark {
            page.root = head.ok_or_else(unreachable)?.id;
            let address = root.clone();
            page = runner
                .query(move |view| start::at_unlinked_mark(view, &address, page, mark))
                .await?;
        }
        let merge = Merge::at_unlinked(root.stream.clone(), page);
        return Ok(Driver::new(context, &root.namespace, merge));
    }
    let head = head.ok_or_else(unreachable)?;
    let place = Bookmark { tally, ..page };
    match reach_through_junctions(context, root, &head, place).await {
        Err(error) if *error.kind() == ErrorKind::BadPosition => {
            replay_to(context, root, head, place).await?.ok_or(error)
        }
        reached => reached,
    }
}

/// Comes to a place as a new follower would, with no checkpoint. Once a root's list of histories has been
/// lost, two histories can have one id, and the checkpoints of each then lead the other astray.
async fn replay_to(
    context: &Arc<Context>,
    root: &Address,
    head: Head,
    Bookmark { limits, tally, .. }: Bookmark,
) -> Result<Option<Driver>> {
    let mut driver = from_the_start(context, root, head, limits, tally.count).await?;
    let skipped = driver.skip(None, |merge| merge.count() >= tally.count).await;
    if let Some(error) = skipped.err().filter(Error::is_retryable) {
        return Err(error);
    }
    driver.stop_at_present();
    Ok((driver.merge.bookmark.tally == tally).then_some(driver))
}

/// Follows the junctions from a place to a history that has checkpoints for it.
async fn reach_through_junctions(
    context: &Arc<Context>,
    root: &Address,
    head: &Head,
    wanted: Bookmark,
) -> Result<Driver> {
    let (mut place, mut passed, mut seen) = (wanted, Vec::new(), foldhash::HashSet::default());
    let mut driver = loop {
        let Bookmark { root: id, history, tally: Tally { count, .. }, .. } = place;
        let last_junction = move |view: View| junctions::at_or_before(view, id, history, count);
        let unless_overtaken = move |view: View| {
            let Some(junction) = last_junction(view)? else { return Ok(None) };
            let own = checkpoints::at_or_before(view, id, history, count)?;
            let is_nearer = own.is_some_and(|own| own.bookmark.tally.count > junction.tally.count);
            Ok((!is_nearer).then_some(junction))
        };
        let junction = match context.runner.query(unless_overtaken).await? {
            Some(junction) => junction,
            None => match retrace(context, root, head, place).await {
                Ok(driver) => break driver,
                Err(error) if error.is_retryable() => return Err(error),
                // The junction may be new, or no removal may have protected the way from the checkpoint.
                Err(error) => context.runner.query(last_junction).await?.ok_or(error)?,
            },
        };
        // Only damage could make a circle.
        if !seen.insert(history.0) {
            return Err(unreachable());
        }
        (place.history, place.tally) = (junction.successor, junction.in_successor(place.tally));
        passed.push(junction);
    };
    if !passed.is_empty() {
        let state = junctions::restore(driver.settled_state().await?, &passed, wanted);
        driver = Driver::new(context, &root.namespace, state.into());
        // The history is in use again, and may part from its successors, so removals must know of it.
        driver.checkpoint_here(Purpose::Follower).await;
    }
    Ok(driver)
}

/// Replays up to a place from the nearest checkpoint of its own history.
async fn retrace(
    context: &Arc<Context>,
    root: &Address,
    head: &Head,
    place: Bookmark,
) -> Result<Driver> {
    let (runner, tally) = (&context.runner, place.tally);
    let nearest =
        move |view: View| checkpoints::at_or_before(view, place.root, place.history, tally.count);
    let (mut driver, purpose) = match runner.query(nearest).await? {
        Some(state) => (Driver::retracing(context, &root.namespace, state), None),
        // If the log still holds all that led here, a new follower comes by the same place.
        None => {
            let driver =
                from_the_start(context, root, head.clone(), place.limits, tally.count).await?;
            (driver, Some(Purpose::Follower))
        }
    };
    let mut from = driver.count();
    let mut skipped = driver.skip(purpose, |merge| merge.count() >= tally.count).await;
    let mut has_silenced_all = false;
    while driver.merge.bookmark.tally != tally {
        if let Some(error) = skipped.as_ref().err().filter(|error| error.is_retryable()) {
            return Err(error.clone());
        }
        // A trim that came meanwhile has left a checkpoint past the records that it dropped. If none
        // did, a stream that opened on the way may have lost only records that lie ahead.
        let state = runner.query(nearest).await?;
        let is_nearer = |state: &MergeState| state.bookmark.tally.count > from;
        let Some(state) = state.filter(|state| is_nearer(state) || !has_silenced_all) else {
            return skipped.and(Err(unreachable()));
        };
        has_silenced_all = !is_nearer(&state);
        driver = Driver::retracing(context, &root.namespace, state);
        if has_silenced_all {
            driver.merge.silence_all_losses();
        }
        from = driver.count();
        skipped = driver.skip(None, |merge| merge.count() >= tally.count).await;
    }
    driver.merge.set_retracing(false);
    driver.stop_at_present();
    if has_silenced_all {
        // A later trim could not retrace the way here, so the place needs a checkpoint of its own.
        driver.fork().await?;
    }
    Ok(driver)
}

async fn reach_in_format1(
    context: &Arc<Context>,
    root: &Address,
    body: &[u8],
    mark: Option<u64>,
) -> Result<Driver> {
    let (mut state, order) = format1::open_position(&context.sealer, body)?;
    if state.root != root.stream {
        return Err(of_another_stream(root));
    }
    read_waiting_joins(context, &mut state).await?;
    let page = state.bookmark.tally;
    let tally = mark.map_or(page, |mark| page.at(mark));
    let mut driver = Driver::retracing(context, &root.namespace, state);
    driver.merge.enter_format1_order(order);
    if tally.count - page.count <= MAX_PAGE_ITEMS {
        driver.skip(None, |merge| merge.count() >= tally.count).await?;
    }
    driver.stop_at_present();
    (driver.merge.bookmark.tally == tally).then_some(driver).ok_or_else(unreachable)
}

/// Fills in the `until` of each JOIN that is waiting.
async fn read_waiting_joins(context: &Context, state: &mut MergeState) -> Result<()> {
    let waiting: Vec<_> =
        state.segments.iter().map(|segment| (segment.id, segment.next())).collect();
    for waiter in state.segments.iter_mut().filter_map(|segment| segment.awaited.as_mut()) {
        let Some(&(id, offset)) = waiting.iter().find(|(id, _)| *id == waiter.stream) else {
            continue;
        };
        let join = move |view: View| unless_damaged(view.record(id, offset).map(Some));
        if let Some(Body::Join(join)) =
            context.runner.query(join).await?.as_ref().and_then(Logged::structure)
        {
            waiter.until = join.until;
        }
    }
    Ok(())
}

fn unreachable() -> Error {
    bad_position(
        "it is damaged, or trims and deletes have taken the records or the checkpoints that lead up to it",
    )
}
