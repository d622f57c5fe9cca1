//! The two calls that turn a request into a place in a view: a follow, and the save of a consumer.

use std::sync::Arc;

use anabranch_types::{
    Error, Follow, FollowPages, Limits, Name, Result, SaveConsumer, Start, check_limit,
};
use futures::{StreamExt, stream};

use super::directory::Directory;
use super::driver::Driver;
use super::follower::Follower;
use super::resume::{StatedLimits, make_protected, resume};
use super::start;
use crate::ops::consumers::{Location, Save};
use crate::schema::{Address, Checkpoint, Digest, UNBORN};
use crate::views::Merge;

/// `held` lives for as long as the follow does.
pub async fn follow(
    directory: &Arc<Directory>,
    limits: &Limits,
    namespace: &Name,
    request: Follow,
    held: impl Send + 'static,
) -> Result<FollowPages> {
    check(limits, &request)?;
    let mut driver = begin(directory, namespace, &request).await?;
    if request.wait {
        driver.horizon = None;
    }
    let follower = Follower::new(directory, driver, request.filter)?;
    let pages = stream::unfold(Some((Box::new(follower), held)), |rest| async {
        let (mut follower, held) = rest?;
        let page = follower.next_page().await;
        let goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
        Some((page, goes_on.then_some((follower, held))))
    });
    Ok(pages.boxed())
}

/// Checks the position that a consumer is to be saved at, and works out the view's state there.
pub async fn prepare_save(
    directory: &Directory,
    limits: &Limits,
    namespace: &Name,
    request: SaveConsumer,
) -> Result<Save> {
    limits.check_name(&request.name)?;
    let (context, root) = (&directory.context, Address::new(namespace, request.stream));
    let digest = Digest::of(request.position.to_string().as_bytes());
    let mut driver = resume(context, &root, &request.position, StatedLimits::default()).await?;
    let state = driver.settled_state().await?;
    let checkpoint = (!driver.merge.is_unlinked()).then(|| Checkpoint::of(&state)).transpose()?;
    let cursors = if driver.has_no_more_items().await { Vec::new() } else { state.cursors() };
    let (position, bookmark) = (context.seal(&root, state.bookmark)?, state.bookmark);
    let location = Location { position, bookmark, checkpoint, cursors };
    Ok(Save { root, name: request.name, location, digest, replaces: request.version })
}

fn check(limits: &Limits, request: &Follow) -> Result<()> {
    limits.check_stream(&request.stream)?;
    request.filter.check()?;
    let (depth, open) =
        (request.max_depth.unwrap_or(0) as usize, request.max_open.unwrap_or(0) as usize);
    check_limit("max_depth", depth, "max-follow-depth", limits.follow_depth as usize)?;
    check_limit("max_open", open, "max-follow-open", limits.follow_open as usize)
}

async fn begin(directory: &Directory, namespace: &Name, request: &Follow) -> Result<Driver> {
    let Directory { context, catch_ups, .. } = directory;
    let root = Address::new(namespace, request.stream.clone());
    let stated = StatedLimits { max_depth: request.max_depth, max_open: request.max_open };
    let last = match &request.start {
        Start::After(position) => {
            return make_protected(context, resume(context, &root, position, stated).await?).await;
        }
        Start::Oldest => None,
        Start::Now => Some(0),
        Start::Last(records) => Some(*records as usize),
        Start::Since(_) => {
            return Err(Error::invalid(
                "only the feed takes since: start a follow with after, now or last",
            ));
        }
    };
    let (limits, address) = (stated.or(context.default_limits), root.clone());
    let Some(head) = context.runner.query(move |view| view.head(&address)).await? else {
        // A job's stream that does not exist now never will.
        if !request.wait || root.stream.is_reserved() {
            return Err(root.not_found());
        }
        return Ok(Driver::new(
            context,
            namespace,
            Merge::unlinked(root.stream, UNBORN, 0, limits),
        ));
    };
    let Some(last) = last else {
        return start::from_the_start(context, &root, head, limits, 0).await;
    };
    let end = start::now(context, catch_ups, &root, &head, limits).await?;
    start::last(context, end, &head, last, &request.filter).await
}
