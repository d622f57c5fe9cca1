//! Drives one merge: fetches what it needs, and waits when it is idle.

use std::sync::Arc;

use anabranch_types::{FollowEnd, FollowPage, Name, Result, StreamId};
use futures::future::join_all;
use tokio::task::JoinHandle;

use super::budget::Allowance;
use super::checkpointer::Checkpointer;
use super::context::Context;
use crate::clock::Stamp;
use crate::commit::SpaceUse;
use crate::schema::{Address, Bookmark, MergeState};
use crate::state::Transaction;
use crate::state::paging::PAGE_BYTES;
use crate::views::checkpoints::{self, Purpose};
use crate::views::{Found, Merge, Output, ReadAhead, Step};

/// A page of this many is made quickly, so a follower soon has its first item.
const PAGE_ITEMS: usize = 512;
/// The pages of a long replay double up to this, since each page wakes a thread at both ends.
const REPLAY_PAGE_ITEMS: usize = 2_048;
/// A page names each of its streams, so that of a wide view has more items to share that cost.
const PAGE_ITEMS_PER_STREAM: usize = 8;
/// With more streams than this, hardly any comes twice even in the largest page. Such a page would
/// save nothing, and a follower that stops reading holds on to it.
const MOST_STREAMS_FOR_LONG_PAGES: usize = 2_048;

pub struct Driver {
    pub merge: Merge,
    pub root: Address,
    /// The merge does not go past this stamp, and does not wait for appends.
    pub horizon: Option<Stamp>,
    context: Arc<Context>,
    output: Output,
    read_ahead: ReadAhead,
    allowance: Allowance,
    /// The next reads of a replay, made while the last are being delivered.
    early: Option<(JoinHandle<Result<Found>>, Stamp)>,
    /// The merge was idle until this stamp when its last turn ended.
    idle_until: Option<Option<Stamp>>,
    last_page_items: usize,
    checkpointer: Checkpointer,
}

/// What a merge gave between two pauses. It may be nothing.
#[derive(Clone)]
pub struct Turn {
    pub page: FollowPage,
    pub bookmark: Bookmark,
    /// The merge has come to the present end of the view.
    pub is_idle: bool,
}

impl Driver {
    /// Starts with the present as its horizon.
    pub fn new(context: &Arc<Context>, namespace: &Name, merge: Merge) -> Driver {
        let mut driver = Driver {
            root: Address::new(namespace, merge.root.clone()),
            horizon: None,
            context: context.clone(),
            output: Output::default(),
            read_ahead: ReadAhead::new(namespace, context.runner.state.watchers.watch()),
            allowance: Allowance::none(context.budget.clone()),
            early: None,
            idle_until: None,
            last_page_items: 0,
            checkpointer: Checkpointer::new(context.clone(), &merge),
            merge,
        };
        driver.stop_at_present();
        driver
    }

    /// Goes over what followers have been through already, which is never past the watermark.
    pub fn retracing(context: &Arc<Context>, namespace: &Name, state: MergeState) -> Driver {
        let mut driver = Driver::new(context, namespace, state.into());
        driver.merge.set_retracing(true);
        driver.horizon = Some(driver.watermark());
        driver
    }

    pub fn stop_at_present(&mut self) {
        self.horizon = Some(self.context.runner.time.now().stamp.max(self.watermark()));
    }

    pub fn count(&self) -> u64 {
        self.merge.bookmark.tally.count
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        self.merge.weight() + self.read_ahead.bytes(&self.merge)
    }

    /// Whether it has taken items from the merge that no turn has given out.
    pub fn holds_items(&self) -> bool {
        !self.output.is_empty()
    }

    /// Waits if the last turn left the merge idle, and then takes up to a page of items.
    pub async fn next_turn(&mut self) -> Result<Turn> {
        if let Some(next) = self.idle_until.take() {
            self.wait_for(next).await?;
        }
        // Boxed, so that a follower that waits for days holds no room for reads and checkpoints.
        Box::pin(self.take_page()).await
    }

    async fn take_page(&mut self) -> Result<Turn> {
        let last_page_items = self.last_page_items;
        let is_full = |merge: &Merge, output: &Output| {
            output.len() >= page_items(merge, last_page_items) || output.bytes() >= PAGE_BYTES
        };
        let end = match self.advance(is_full).await {
            Ok(Step::Ended) => Some(FollowEnd::Finished),
            Ok(Step::Idle(next)) if self.is_caught_up(next) => Some(FollowEnd::CaughtUp),
            Ok(Step::Idle(next)) => {
                self.idle_until = Some(next);
                None
            }
            // The page's items belong to the old history, and its position to the new one.
            Ok(Step::Forks) => self.fork().await.map(|()| None)?,
            Ok(Step::Moved | Step::Needs(_)) => {
                self.keep_reading().await;
                None
            }
            // The error comes again on the next turn, once these items are out.
            Err(_) if self.holds_items() => None,
            Err(error) => return Err(error),
        };
        if end.is_some() || self.checkpointer.was_refused {
            self.checkpoint_here(Purpose::Follower).await;
        } else if self.count() >= self.checkpointer.next_due(&self.merge) {
            self.checkpoint_on_the_way(Purpose::Follower).await;
        }
        if self.idle_until.is_some() {
            self.checkpointer.send_batch().await;
            self.read_ahead.drop_spare();
            self.allowance.shrink_to(self.read_ahead.bytes(&self.merge));
        }

        let (items, bookmark) = (self.output.take(), self.merge.bookmark);
        self.last_page_items = items.len();
        if items.len() >= PAGE_ITEMS {
            self.output.reserve_like(&items);
        }
        let position = self.context.seal(&self.root, bookmark)?;
        let page = FollowPage { items, position, end, rendered: Default::default() };
        Ok(Turn { page, bookmark, is_idle: self.idle_until.is_some() })
    }

    /// Drops items until the merge `has_arrived`, which is asked before each step. Gives false if it
    /// comes to its horizon first. With a purpose, it stores checkpoints on the way.
    pub async fn skip(
        &mut self,
        purpose: Option<Purpose>,
        mut has_arrived: impl FnMut(&Merge) -> bool,
    ) -> Result<bool> {
        self.output = Output::discarding();
        let arrived = loop {
            let pause = purpose.map_or(u64::MAX, |_| self.checkpointer.next_due(&self.merge));
            let stops = |merge: &Merge, _: &Output| has_arrived(merge) || merge.count() >= pause;
            match self.advance(stops).await? {
                Step::Ended => break false,
                Step::Idle(next) if self.is_caught_up(next) => break false,
                Step::Idle(next) => self.wait_for(next).await?,
                Step::Forks => self.fork().await?,
                Step::Moved | Step::Needs(_) => match purpose {
                    Some(purpose) if !has_arrived(&self.merge) => {
                        self.checkpoint_on_the_way(purpose).await
                    }
                    _ => break true,
                },
            }
        };
        self.checkpointer.send_batch().await;
        self.output = Output::default();
        Ok(arrived)
    }

    /// Whether the view ends before another item.
    pub async fn has_no_more_items(mut self) -> bool {
        let count = self.count();
        self.output = Output::discarding();
        let step = self.advance(|merge, _| merge.count() > count).await;
        matches!(step, Ok(Step::Ended))
    }

    /// Begins a new history here. Its first checkpoint may be the only way back to it, so this waits
    /// until that is stored, or refused.
    pub async fn fork(&mut self) -> Result<()> {
        self.settle().await?;
        let root = self.merge.bookmark.root;
        let histories = self.context.runner.query(move |view| checkpoints::histories(view, root));
        self.merge.fork(histories.await?.map_or(0, |histories| histories.generation));
        self.checkpoint_here(Purpose::Follower).await;
        Ok(())
    }

    /// Whether the store refused the last checkpoint.
    pub fn lacks_checkpoint(&self) -> bool {
        self.checkpointer.was_refused
    }

    /// The state to store for this place.
    pub async fn settled_state(&mut self) -> Result<MergeState> {
        self.settle().await.map(|()| self.merge.state())
    }

    async fn settle(&mut self) -> Result<()> {
        while let Some(unread) = self.merge.unsettled() {
            self.read(unread).await?;
        }
        Ok(())
    }

    /// Stores a checkpoint at a place where a follower stops or begins, unless there is one close by.
    /// A reader goes on without it if the store takes no writes.
    pub async fn checkpoint_here(&mut self, purpose: Purpose) {
        if self.checkpointer.wants_here(&self.merge).await
            && self.add_checkpoint(purpose).await.is_ok()
        {
            let _ = self.checkpointer.store(SpaceUse::Takes).await;
        }
    }

    /// Stores a checkpoint at exactly this place, also on a full disk.
    pub async fn checkpoint_without_fail(&mut self, purpose: Purpose) -> Result<()> {
        self.add_checkpoint(purpose).await?;
        self.checkpointer.store(SpaceUse::Frees).await
    }

    async fn checkpoint_on_the_way(&mut self, purpose: Purpose) {
        if self.checkpointer.wants_on_the_way(&self.merge).await {
            let _ = self.add_checkpoint(purpose).await;
        }
    }

    async fn add_checkpoint(&mut self, purpose: Purpose) -> Result<()> {
        self.settle().await?;
        self.checkpointer.add(&self.root.namespace, &self.merge, purpose)
    }

    /// Steps until the merge needs more than a read, or `is_enough`, which is asked before each step.
    async fn advance(
        &mut self,
        mut is_enough: impl FnMut(&Merge, &Output) -> bool,
    ) -> Result<Step> {
        // The watermark is read first, so every stream with a record at or below it is marked by now.
        let watermark = self.watermark();
        let watermark = self.horizon.map_or(watermark, |horizon| horizon.min(watermark));
        self.read_ahead.take_news(&mut self.merge);
        let mut step = Step::Moved;
        while step == Step::Moved && !is_enough(&self.merge, &self.output) {
            step = match self.merge.step(watermark, &mut self.output)? {
                Step::Needs(stream) => self.read(stream).await.map(|()| Step::Moved)?,
                step => step,
            };
        }
        self.read_ahead.take_left(&mut self.merge);
        Ok(step)
    }

    fn watermark(&self) -> Stamp {
        self.context.runner.state.progress().watermark
    }

    fn is_caught_up(&self, next: Option<Stamp>) -> bool {
        self.horizon.is_some_and(|horizon| next.is_none_or(|next| next > horizon))
    }

    /// Waits for a commit to an open stream, or for the watermark to reach `next`.
    async fn wait_for(&mut self, next: Option<Stamp>) -> Result<()> {
        let runner = &self.context.runner;
        if next.is_some_and(|next| next <= self.watermark()) {
            return Ok(());
        }
        if next.is_some_and(|next| next <= runner.time.now().stamp) {
            // The watermark must be stored past the deadline before the follower gives up.
            // Otherwise a replay could find a record where this follower found silence.
            let tick = |transaction: &mut Transaction| {
                transaction.tick();
                Ok(())
            };
            return Box::pin(runner.commit(0, tick)).await;
        }
        tokio::select! {
            biased;
            touched = self.read_ahead.watch().touched() => touched,
            () = runner.time.sleep_until(next) => Ok(()),
        }
    }

    /// Reads for the segment that is `needed`, and begins the reads that others will need soon.
    async fn read(&mut self, needed: StreamId) -> Result<()> {
        tokio::task::coop::consume_budget().await;
        self.read_ahead.take_left(&mut self.merge);
        if self.read_ahead.use_spare(&mut self.merge, needed) {
            return Ok(());
        }
        self.finish_early_reads().await;
        let allowance = self.renew_allowance();
        if self.merge.lacks_next_of(needed)
            && let Some(reads) = self.read_ahead.plan(&mut self.merge, Some(needed), allowance)
        {
            let watermark = self.watermark();
            let found = self.context.runner.query(move |view| reads.run(view)).await?;
            self.apply(found, watermark).await;
        }
        self.start_early_reads(allowance);
        Ok(())
    }

    /// Begins a replay's next reads as soon as the last are done. What that gathers keeps the merge
    /// going while a later read waits for the disk.
    async fn keep_reading(&mut self) {
        if self.early.as_ref().is_none_or(|(early, _)| early.is_finished()) {
            self.finish_early_reads().await;
            let allowance = self.renew_allowance();
            self.start_early_reads(allowance);
        }
    }

    /// Gives how much the merge may hold from now on, and brings it within that.
    fn renew_allowance(&mut self) -> usize {
        let allowance = self.allowance.ask_for(ReadAhead::wanted_bytes(&self.merge));
        self.read_ahead.cut_back(&mut self.merge, allowance);
        allowance
    }

    fn start_early_reads(&mut self, allowance: usize) {
        if let Some(reads) = self.read_ahead.plan(&mut self.merge, None, allowance) {
            let watermark = self.watermark();
            let early = self.context.runner.start_query(move |view| reads.run(view));
            self.early = early.map(|early| (early, watermark));
        }
    }

    /// If they failed, so will the read that the merge then waits for, which reports it.
    async fn finish_early_reads(&mut self) {
        if let Some((early, watermark)) = self.early.take()
            && let Ok(Ok(found)) = early.await
        {
            self.apply(found, watermark).await;
        }
    }

    async fn apply(&mut self, found: Found, watermark: Stamp) {
        let mut expiring = Vec::new();
        if !self.merge.is_retracing() {
            self.context.latecomers.note(self.merge.bookmark.root, found.starts());
            expiring = found.expiring();
        }
        self.read_ahead.apply(&mut self.merge, found, watermark);
        let note = |stream| self.context.runner.note_read(&self.root.namespace, stream);
        join_all(expiring.iter().map(note)).await;
    }
}

#[inline]
fn page_items(merge: &Merge, last_page_items: usize) -> usize {
    let doubled = (2 * last_page_items).clamp(PAGE_ITEMS, REPLAY_PAGE_ITEMS);
    match merge.open_streams() {
        streams @ ..=MOST_STREAMS_FOR_LONG_PAGES => doubled.max(PAGE_ITEMS_PER_STREAM * streams),
        _ => PAGE_ITEMS,
    }
}
