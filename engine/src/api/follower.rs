//! Drives a merge: fetches what it needs, and waits when it is idle.

use anabranch_types::{FollowEnd, FollowPage, FollowPosition, Name, Result};
use foldhash::HashSet;
use futures::future::join_all;
use tokio::task::JoinHandle;

use super::engine::Engine;
use super::reads::note_read;
use crate::clock::Stamp;
use crate::state::paging::PAGE_BYTES;
use crate::state::{Subject, Transaction, Watch};
use crate::views::{Found, Merge, Output, Reads, Segment, Step, Then};

/// A page of small records then stays in a core's cache on its way to the socket.
const PAGE_ITEMS: usize = 512;
/// What one read fetches, shared among the open streams.
const READ_BYTES: usize = 512 << 10;
/// A replay reads on in a stream until it has this many reads of it at hand. With fewer, there is
/// often one that runs out before its next read has begun.
const READS_AHEAD: usize = 3;

pub struct Follower {
    pub engine: Engine,
    pub namespace: Name,
    pub merge: Merge,
    pub output: Output,
    /// The follower does not go past this stamp, and does not wait.
    pub horizon: Option<Stamp>,
    watch: Watch,
    /// The next reads of a replay, made while the last are being delivered.
    early: Option<JoinHandle<Result<Found>>>,
}

impl Follower {
    /// Starts with the present as its horizon.
    pub fn new(engine: &Engine, namespace: &Name, merge: Merge) -> Follower {
        Follower {
            engine: engine.clone(),
            namespace: namespace.clone(),
            merge,
            output: Output::default(),
            horizon: Some(
                engine.runner().time.now().stamp.max(engine.runner().state.progress().watermark),
            ),
            watch: engine.runner().state.watchers.watch(),
            early: None,
        }
    }

    pub fn position(&self) -> Result<FollowPosition> {
        self.engine.0.sealer.seal(&self.namespace, &self.merge)
    }

    /// Waits until there is something to deliver, or the follow is over.
    pub async fn next_page(&mut self) -> Result<FollowPage> {
        let is_full = |output: &Output| output.len() >= PAGE_ITEMS || output.bytes >= PAGE_BYTES;
        let end = loop {
            let step = self.advance(|_, output| is_full(output)).await;
            let has_items = !self.output.is_empty();
            match step {
                Ok(Step::Ended) => break Some(FollowEnd::Finished),
                Ok(Step::Idle(next)) if self.is_caught_up(next) => break Some(FollowEnd::CaughtUp),
                // An error comes again on the next call, once these items are out.
                _ if has_items => break None,
                Ok(Step::Idle(next)) => self.wait_for(next).await?,
                Ok(Step::Moved | Step::Needs(_)) => {}
                Err(error) => return Err(error),
            }
        };
        self.forget_ended_streams();
        let items = std::mem::take(&mut self.output).items.finish();
        if items.len() >= PAGE_ITEMS {
            self.output.items.reserve_like(&items);
        }
        Ok(FollowPage { items, position: self.position()?, end, rendered: Default::default() })
    }

    /// Steps until the merge is idle or has ended, or `is_enough`, which is asked before each step.
    pub async fn advance(
        &mut self,
        mut is_enough: impl FnMut(&Merge, &mut Output) -> bool,
    ) -> Result<Step> {
        // The watermark is read first, so every stream with a record at or below it is marked by now.
        let watermark = self.engine.runner().state.progress().watermark;
        let watermark = self.horizon.map_or(watermark, |horizon| horizon.min(watermark));
        self.look_again_at(&self.watch.take_touched());
        while !is_enough(&self.merge, &mut self.output) {
            match self.merge.step(watermark, &mut self.output)? {
                Step::Moved => {}
                Step::Needs(index) => self.read_ahead(index).await?,
                step => return Ok(step),
            }
        }
        Ok(Step::Moved)
    }

    pub fn is_caught_up(&self, next: Option<Stamp>) -> bool {
        self.horizon.is_some_and(|horizon| next.is_none_or(|next| next > horizon))
    }

    /// Waits for a commit to an open stream, or for the watermark to reach `next`.
    pub async fn wait_for(&mut self, next: Option<Stamp>) -> Result<()> {
        if next.is_some_and(|next| next <= self.engine.runner().state.progress().watermark) {
            return Ok(());
        }
        if next.is_some_and(|next| next <= self.engine.runner().time.now().stamp) {
            // The watermark must be stored past the deadline before the follower gives up.
            // Otherwise a replay could find a record where this follower found silence.
            let tick = |transaction: &mut Transaction| {
                transaction.tick();
                Ok(())
            };
            return self.engine.runner().commit(0, tick).await;
        }
        for segment in
            self.merge.segments.iter_mut().filter(|segment| segment.ahead.records.is_empty())
        {
            segment.ahead.records.shrink_to_fit();
        }
        tokio::select! {
            biased;
            touched = self.watch.touched() => touched,
            () = self.engine.runner().time.sleep_until(next) => Ok(()),
        }
    }

    fn look_again_at(&mut self, touched: &HashSet<Subject>) {
        for segment in self.merge.segments.iter_mut().filter(|_| !touched.is_empty()) {
            if matches!(segment.ahead.then, Then::Nothing)
                && touched.contains(&subject(&self.namespace, segment))
            {
                segment.ahead.then = Then::Unknown;
            }
        }
    }

    fn forget_ended_streams(&mut self) {
        if self.watch.len() > self.merge.segments.len() {
            let open: HashSet<_> = self
                .merge
                .segments
                .iter()
                .map(|segment| subject(&self.namespace, segment))
                .collect();
            self.watch.retain(|subject| open.contains(subject));
        }
    }

    /// Reads for the segment that is `needed`, and for all others that run low. Streams that were
    /// written side by side run out together, and each read of the store costs a change of thread.
    async fn read_ahead(&mut self, needed: usize) -> Result<()> {
        tokio::task::coop::consume_budget().await;
        if self.watch.len() > 2 * self.merge.max_open as usize {
            self.forget_ended_streams();
        }
        let mut expiring = Vec::new();
        if let Some(early) = &mut self.early {
            // If it failed, so will the read below.
            if let Ok(Ok(found)) = early.await {
                expiring = found.apply_late(&mut self.merge.segments);
            }
            self.early = None;
        }
        if self.merge.segments[needed].ahead.records.is_empty() {
            let reads = self.plan_reads(1);
            let found = self.engine.runner().query(move |view| reads.run(view)).await?;
            expiring.extend(found.apply(&mut self.merge.segments));
        }
        if let Some(reads) = Some(self.plan_reads(READS_AHEAD)).filter(|reads| !reads.is_empty()) {
            self.early = self.engine.runner().start_query(move |view| reads.run(view));
        }
        let note = |stream| note_read(&self.engine, &self.namespace, stream);
        join_all(expiring.iter().map(note)).await;
        Ok(())
    }

    /// Plans reads for the segments with less than `reads_at_hand` to deliver, and watches them.
    fn plan_reads(&mut self, reads_at_hand: usize) -> Reads {
        let bytes = READ_BYTES.div_ceil(self.merge.segments.len());
        let low = self.merge.segments.iter().filter(|it| it.ahead.runs_low(reads_at_hand * bytes));
        let watched = low.inspect(|segment| self.watch.add(subject(&self.namespace, segment)));
        Reads::new(&self.namespace, watched, bytes)
    }
}

fn subject(namespace: &Name, segment: &Segment) -> Subject {
    Subject::stream(namespace, &segment.place.stream)
}
