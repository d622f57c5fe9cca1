//! Checkpoints the views that hold some records before those are dropped, so that every position
//! which is past them can still be reached.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{ControlFlow, Range};

use anabranch_types::{Offset, Result, StreamId};

use super::context::Context;
use super::directory::Directory;
use super::retire::retire_histories;
use super::stored_history::StoredHistory;
use crate::ops::removal::Pending;
use crate::schema::{Delivered, History};
use crate::state::{View, unless_damaged};
use crate::views::Merge;
use crate::views::checkpoints::{self, Purpose};
use crate::views::links::{self, Branch};

/// Only a passing failure is an error. A view that cannot be replayed has no place left to protect.
pub async fn protect_views(directory: &Directory, removals: &[Pending]) -> Result<()> {
    let mut by_root = BTreeMap::<StreamId, Vec<&Pending>>::new();
    for removal in removals {
        removal.roots.iter().for_each(|root| by_root.entry(*root).or_default().push(removal));
    }
    for (root, removals) in by_root {
        let unlinked = unless_damaged(closed_streams_below(&directory.context, &removals).await)?;
        protect_view(directory, root, &removals, &unlinked).await?;
    }
    Ok(())
}

/// Protects one view from removals in its namespace. `unlinked` has [the closed streams below](closed_streams_below) them.
pub async fn protect_view(
    directory: &Directory,
    root: StreamId,
    removals: &[&Pending],
    unlinked: &[StreamId],
) -> Result<()> {
    let context = &directory.context;
    let histories = context.runner.query(move |view| checkpoints::histories(view, root)).await?;
    let Some((histories, Pending { namespace, .. })) = histories.zip(removals.first()) else {
        return Ok(());
    };
    for history in &histories.all {
        let stored = StoredHistory { context, namespace, root, history };
        unless_damaged(stored.protect(removals, unlinked).await)?;
    }
    unless_damaged(retire_histories(directory, namespace, root).await)
}

/// The closed streams that the dropped records link. A job goes with its record, and a deleted stream
/// leaves no way up from those below it, so these may be removed without the view's knowing.
pub async fn closed_streams_below(
    context: &Context,
    removals: &[&Pending],
) -> Result<Vec<StreamId>> {
    let with_links = removals.iter().filter(|removal| !removal.links.is_empty());
    let parts: Vec<_> = with_links.map(|removal| (removal.id, removal.links.clone())).collect();
    let Some(namespace) = removals.first().map(|removal| removal.namespace.clone()) else {
        return Ok(Vec::new());
    };
    let walk = move |view: View| {
        let branch =
            |(id, offsets): &(_, _)| Branch { id: *id, offsets: Clone::clone(offsets), depth: 0 };
        let (branches, mut closed): (VecDeque<_>, _) =
            (parts.iter().map(branch).collect(), Vec::new());
        let removed = parts.iter().map(|(id, _)| *id).collect();
        links::walk_below(view, &namespace, removed, branches, |_, head, _| {
            closed.extend(head.is_closed().then_some(head.id));
            ControlFlow::Continue(Some(head.floor))
        })?;
        Ok(closed)
    };
    context.runner.query(walk).await
}

/// A place in a history that is known by what lies behind it.
#[derive(Clone, Default)]
struct Goal {
    count: u64,
    /// Each of these streams has been delivered over its range.
    offsets: Vec<(StreamId, Range<Offset>)>,
}

impl Goal {
    /// Moves the goal past the items that a removal drops. `delivered` is from the end of the history.
    fn add(&mut self, removal: &Pending, delivered: Delivered) {
        let Some(floor) = removal.before else {
            self.count = self.count.max(delivered.last_item);
            return;
        };
        self.count = self.count.max(delivered.last_replaced_item);
        if delivered.start < floor {
            self.offsets.push((removal.id, delivered.start..delivered.end.min(floor)));
        }
    }

    /// Forgets the parts that have been met, since a merge never goes back.
    fn is_met_by(&mut self, merge: &Merge) -> bool {
        let has_passed = |(id, offsets): &mut (StreamId, Range<Offset>)| {
            merge
                .delivered_of(*id)
                .is_some_and(|it| it.start == offsets.start && it.end >= offsets.end)
        };
        if merge.count() < self.count {
            return false;
        }
        while self.offsets.pop_if(has_passed).is_some() {}
        self.offsets.is_empty()
    }
}

impl StoredHistory<'_> {
    async fn protect(&self, removals: &[&Pending], unlinked: &[StreamId]) -> Result<()> {
        let Some(mut end) = self.at_or_before(u64::MAX).await? else { return Ok(()) };
        // No follower has come further than this merge does, even if it stops at damage.
        unless_damaged(end.skip(Some(Purpose::Upkeep), |_| false).await)?;
        end.checkpoint_here(Purpose::Upkeep).await;

        let mut dropped = Goal::default();
        for removal in removals {
            if let Some(delivered) = end.merge.delivered_of(removal.id) {
                dropped.add(removal, delivered);
            }
        }
        let last_items = unlinked.iter().filter_map(|id| end.merge.delivered_of(*id));
        let unlinked = last_items.map(|delivered| delivered.last_item).max().unwrap_or(0);
        drop(end);

        if unlinked > self.history.unlinked_before {
            self.checkpoint_at(Goal { count: unlinked, ..Goal::default() }, Purpose::BeforeUnlink)
                .await?;
        }
        self.checkpoint_at(dropped, Purpose::BeforeDrop).await
    }

    /// Stores a checkpoint at the first place that meets the goal. A place that lies before records which
    /// have been dropped already is left as it is.
    async fn checkpoint_at(&self, mut goal: Goal, purpose: Purpose) -> Result<()> {
        let History { checkpoints, dropped_before, .. } = self.history;
        let mut candidates = &checkpoints[checkpoints.partition_point(|it| it < dropped_before)..];
        if goal.offsets.is_empty() {
            candidates = &candidates[..candidates.partition_point(|it| *it < goal.count)];
        }
        let mut base = None;
        while let (earlier, [count, later @ ..]) = candidates.split_at(candidates.len() / 2) {
            match self.at_or_before(*count).await? {
                Some(driver) if !goal.clone().is_met_by(&driver.merge) => {
                    (base, candidates) = (Some(driver), later)
                }
                _ => candidates = earlier,
            }
        }
        let Some(mut driver) = base else { return Ok(()) };
        if driver.skip(None, |merge| goal.is_met_by(merge)).await? {
            driver.checkpoint_without_fail(purpose).await?;
        }
        Ok(())
    }
}
