//! The three places that a follow starts from: the oldest record, now, or a position.

use anabranch_types::{
    DEFAULT_MAX_DEPTH, DEFAULT_MAX_OPEN, Error, Follow, FollowPage, FollowPages, FollowPosition,
    Items, Limits, Name, Offset, Result, SaveConsumer, Start, check_limit,
};
use futures::{StreamExt, stream};

use super::engine::Engine;
use super::follower::Follower;
use crate::ops::consumers::{Location, Save};
use crate::schema::{Address, Digest, keys};
use crate::views::{Merge, Output, Segment, Step, UNBORN, bad_position};

/// No page has this many items, so a mark that is further from its position is damaged.
const MAX_REPLAYED_ITEMS: u32 = 1 << 16;
/// One step seldom gives more items than this.
const USUAL_STEP_ITEMS: u32 = 8;

pub async fn follow(engine: &Engine, namespace: &Name, request: Follow) -> Result<FollowPages> {
    check_limits(engine.limits(), &request)?;
    let share = engine.follows().take_one()?;
    let root = Address::new(namespace, request.stream.clone());
    let (mut follower, position) = match &request.start {
        Start::After(position) => resume(engine, &root, position).await?,
        Start::Oldest | Start::Now | Start::Last(_) => begin(engine, root, &request).await?,
    };
    let Merge { max_depth, max_open, .. } = follower.merge;
    if request.max_depth.is_some_and(|asked| asked != max_depth)
        || request.max_open.is_some_and(|asked| asked != max_open)
    {
        let message = format!(
            "a position keeps its limits, and this one has max_depth {max_depth} and max_open {max_open}"
        );
        return Err(Error::invalid(message));
    }
    if request.wait {
        follower.horizon = None;
    }

    let first =
        FollowPage { items: Items::default(), position, end: None, rendered: Default::default() };
    let rest = stream::unfold(Some((Box::new(follower), share)), |rest| async {
        let (mut follower, share) = rest?;
        let page = follower.next_page().await;
        let goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
        Some((page, goes_on.then_some((follower, share))))
    });
    Ok(stream::iter([Ok(first)]).chain(rest).boxed())
}

/// Checks the position that a consumer is to be saved at, and works out which streams it has open.
pub async fn prepare_save(
    engine: &Engine,
    namespace: &Name,
    request: SaveConsumer,
) -> Result<Save> {
    engine.limits().check_name(&request.name)?;
    let root = Address::new(namespace, request.stream);
    let digest = Digest::of(request.position.to_string().as_bytes());
    let (_, position) = resume(engine, &root, &request.position).await?;
    let merge = engine.0.sealer.open(&root, &position)?;
    let cursors = merge.segments.iter().map(Segment::cursor).collect();
    let location = Location { position, root: merge.root_id(), cursors };
    Ok(Save { root, name: request.name, location, digest, replaces: request.version })
}

fn check_limits(limits: &Limits, request: &Follow) -> Result<()> {
    limits.check_stream(&request.stream)?;
    let (depth, open) =
        (request.max_depth.unwrap_or(0) as usize, request.max_open.unwrap_or(0) as usize);
    check_limit("max_depth", depth, "max-follow-depth", limits.follow_depth as usize)?;
    check_limit("max_open", open, "max-follow-open", limits.follow_open as usize)
}

async fn begin(
    engine: &Engine,
    root: Address,
    request: &Follow,
) -> Result<(Follower, FollowPosition)> {
    let address = root.clone();
    let head = engine.runner().query(move |view| view.head(&address)).await?;
    // A job's stream that does not exist now never will.
    if !request.wait || root.stream.is_reserved() {
        root.expect(head.clone(), None)?;
    }
    let (id, floor, end) = head.map_or((UNBORN, 0, 0), |head| (head.id, head.floor, head.next));
    let max_depth = request.max_depth.unwrap_or(DEFAULT_MAX_DEPTH);
    let max_open = request.max_open.unwrap_or(DEFAULT_MAX_OPEN);
    let mut follower = Follower::new(
        engine,
        &root.namespace,
        Merge::new(root.stream, id, floor, max_depth, max_open),
    );
    if request.start == Start::Now {
        catch_up(&mut follower, end).await?;
    }
    let position = follower.position()?;
    Ok((follower, position))
}

/// Runs the merge up to the horizon and drops its items, so what follows is exactly the rest of a
/// replay. `root_end` is where the root ended before the horizon was taken.
async fn catch_up(follower: &mut Follower, root_end: Offset) -> Result<()> {
    loop {
        skip_unlinked_records(follower, root_end).await?;
        let mut stepped = false;
        let can_skip = |merge: &Merge, output: &mut Output| {
            stepped |= !output.is_empty();
            output.clear();
            stepped && lone_root(merge).is_some_and(|root| root.ahead.records.is_empty())
        };
        match follower.advance(can_skip).await? {
            Step::Ended => return Ok(()),
            Step::Idle(next) if follower.is_caught_up(next) => return Ok(()),
            Step::Idle(next) => follower.wait_for(next).await?,
            Step::Moved | Step::Needs(_) => {}
        }
    }
}

fn lone_root(merge: &Merge) -> Option<&Segment> {
    merge.segments.first().filter(|first| first.is_root() && merge.segments.len() == 1)
}

/// While the root is alone in the view, nothing before its next link changes the merge.
async fn skip_unlinked_records(follower: &mut Follower, root_end: Offset) -> Result<()> {
    let last = root_end.saturating_sub(1);
    let root =
        lone_root(&follower.merge).filter(|root| root.ahead.records.is_empty() && root.next < last);
    let Some(&Segment { id, next, .. }) = root else { return Ok(()) };
    let link = follower
        .engine
        .runner()
        .query(move |view| view.first(keys::references(id).numbers(next..last)))
        .await?;
    follower.merge.segments[0].next = link.map_or(last, |link| link.offset);
    Ok(())
}

/// Leaves in the follower's output any items that the last step gave beyond the position.
async fn resume(
    engine: &Engine,
    root: &Address,
    position: &FollowPosition,
) -> Result<(Follower, FollowPosition)> {
    let mut follower =
        Follower::new(engine, &root.namespace, engine.0.sealer.open(root, position)?);
    let Some(mark) = position.mark() else { return Ok((follower, position.clone())) };
    let changed = || {
        bad_position("it is damaged, or a trim or delete has changed the items that lead up to it")
    };
    let (start, distance) = (follower.merge.tally, follower.merge.tally.distance_to(mark));
    if distance > MAX_REPLAYED_ITEMS {
        return Err(changed());
    }

    // A place in the middle of a step has no state of its own. It is told from the state before.
    let mut before = Ok(position.clone());
    let has_reached = |merge: &Merge, output: &mut Output| {
        let remaining = distance.saturating_sub(start.distance_to(merge.tally.mark()));
        if remaining > 0 {
            if remaining <= USUAL_STEP_ITEMS && !output.is_empty() {
                before = engine.0.sealer.seal(&root.namespace, merge);
            }
            output.clear();
        }
        remaining == 0
    };
    follower.advance(has_reached).await?;

    if follower.merge.tally.mark() == mark {
        follower.output.clear();
        let position = follower.position()?;
        return Ok((follower, position));
    }
    if !follower.output.drop_through(mark) {
        return Err(changed());
    }
    Ok((follower, before?.at(mark)))
}
