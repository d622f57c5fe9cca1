//! Decides where one merge leaves checkpoints, and brings them to the writer.

use std::sync::Arc;

use anabranch_types::{Name, Result};

use super::context::Context;
use crate::commit::SpaceUse;
use crate::schema::{Bookmark, History};
use crate::state::{Transaction, View};
use crate::views::Merge;
use crate::views::checkpoints::{self, NewCheckpoint, Purpose};

/// A checkpoint is due after this many items, which is about what a resume fetches in its first read.
const INTERVAL_ITEMS: u64 = 2_048;
/// The state of a wide or long view is larger, so its checkpoints lie further apart.
const INTERVAL_ITEMS_PER_STREAM: u64 = 24;
/// A replay looks up the stored checkpoints, and commits its own, only once in this many items.
const BATCH_ITEMS: u64 = 64 << 10;

pub struct Checkpointer {
    context: Arc<Context>,
    /// The count at which a checkpoint was last considered.
    considered_at: u64,
    /// The merge's history as it was stored when the present batch began, and the count there.
    batch: Option<(u64, Option<History>)>,
    unsent: Vec<NewCheckpoint>,
    /// The store refused the last checkpoint. Without one, a trim would not know of the history.
    pub was_refused: bool,
}

impl Checkpointer {
    pub fn new(context: Arc<Context>, merge: &Merge) -> Checkpointer {
        let (batch, unsent, was_refused) = Default::default();
        Checkpointer { context, considered_at: merge.count(), batch, unsent, was_refused }
    }

    pub fn next_due(&self, merge: &Merge) -> u64 {
        self.considered_at.saturating_add(interval(merge))
    }

    /// Whether a merge that has come to where a checkpoint is due finds none within the interval.
    pub async fn wants_on_the_way(&mut self, merge: &Merge) -> bool {
        if self.batch.as_ref().is_some_and(|(began, _)| merge.count() - began >= BATCH_ITEMS) {
            self.send_batch().await;
        }
        self.lacks_within(merge, interval(merge)).await
    }

    /// Whether a place where a follower stops or begins has no checkpoint close by. In a small view
    /// only one at that very place is close.
    pub async fn wants_here(&mut self, merge: &Merge) -> bool {
        self.send_batch().await;
        let is_wanted = self.lacks_within(merge, merge.streams() as u64 / 8).await;
        (self.batch, self.was_refused) = (None, false);
        is_wanted
    }

    async fn lacks_within(&mut self, merge: &Merge, distance: u64) -> bool {
        let Bookmark { root, history, tally, .. } = merge.bookmark;
        self.considered_at = tally.count;
        if merge.is_unlinked() {
            return false;
        }
        if self.batch.is_none() {
            let stored = move |view: View| checkpoints::history(view, root, history);
            self.batch = self.context.runner.query(stored).await.ok().map(|it| (tally.count, it));
        }
        let is_near = |stored: &History| stored.has_checkpoint_near(tally.count, distance);
        self.batch.as_ref().is_some_and(|(_, stored)| !stored.as_ref().is_some_and(is_near))
    }

    pub fn add(&mut self, namespace: &Name, merge: &Merge, purpose: Purpose) -> Result<()> {
        let limits = self.context.default_limits;
        NewCheckpoint::new(namespace, &merge.state(), purpose, limits)
            .map(|it| self.unsent.push(it))
    }

    /// Queues what has been added, without waiting for the sync.
    pub async fn send_batch(&mut self) {
        self.batch = None;
        if !self.unsent.is_empty() {
            let (bytes, rule) = self.take_unsent();
            self.context.runner.commit_unanswered(bytes, rule).await;
        }
    }

    /// Waits until what has been added is stored.
    pub async fn store(&mut self, space_use: SpaceUse) -> Result<()> {
        let (bytes, rule) = self.take_unsent();
        let stored =
            self.context.runner.commit_that(space_use, bytes, |it| it.isolated(rule)).await;
        self.was_refused = stored.is_err();
        stored
    }

    fn take_unsent(&mut self) -> (usize, impl FnOnce(&mut Transaction) -> Result<()> + use<>) {
        let unsent = std::mem::take(&mut self.unsent);
        let bytes = unsent.iter().map(NewCheckpoint::bytes).sum();
        (bytes, move |transaction: &mut Transaction| {
            unsent.into_iter().try_for_each(|it| it.store(transaction))
        })
    }
}

fn interval(merge: &Merge) -> u64 {
    INTERVAL_ITEMS.max(INTERVAL_ITEMS_PER_STREAM * merge.streams() as u64)
}
