//! Drives a merge: fetches what it needs, and waits when it is idle.

use anabranch_types::{
    Body, ErrorKind, FollowEnd, FollowPage, FollowPosition, Name, Offset, Record, Result, StreamId,
};
use foldhash::HashSet;

use super::merge::{Merge, Step};
use super::output::Output;
use super::segment::{Ahead, Segment, Then, UNBORN};
use crate::Engine;
use crate::clock::Stamp;
use crate::paging::PAGE_BYTES;
use crate::state::{Address, Logged, Topic, Transaction, View, Watch};
use crate::streams::read;

const PAGE_ITEMS: usize = 1024;
/// What a follower reads ahead, shared among its open streams.
const READ_AHEAD_BYTES: usize = 512 * 1024;

pub struct Follower {
    pub engine: Engine,
    pub namespace: Name,
    pub merge: Merge,
    pub output: Output,
    /// The follower does not go past this stamp, and does not wait.
    pub horizon: Option<Stamp>,
    watch: Watch,
}

impl Follower {
    /// Starts with the present as its horizon.
    pub fn new(engine: &Engine, namespace: &Name, merge: Merge) -> Follower {
        Follower {
            engine: engine.clone(),
            namespace: namespace.clone(),
            merge,
            output: Output::default(),
            horizon: Some(engine.time().now().max(engine.state().progress().watermark)),
            watch: engine.state().watchers.watch(),
        }
    }

    pub fn position(&self) -> Result<FollowPosition> {
        self.engine.sealer().seal(&self.namespace, &self.merge)
    }

    /// Waits until there is something to deliver, or the follow is over.
    pub async fn next_page(&mut self) -> Result<FollowPage> {
        let is_full =
            |output: &Output| output.items.len() >= PAGE_ITEMS || output.bytes >= PAGE_BYTES;
        let end = loop {
            let step = self.advance(|_, output| is_full(output)).await;
            let has_items = !self.output.items.is_empty();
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
        let items = std::mem::take(&mut self.output).items;
        Ok(FollowPage { items, position: self.position()?, end })
    }

    /// Steps until the merge is idle or has ended, or `is_enough`, which is asked before each step.
    pub async fn advance(
        &mut self,
        mut is_enough: impl FnMut(&Merge, &mut Output) -> bool,
    ) -> Result<Step> {
        // In this order: every stream with a record at or below the watermark is marked by now.
        let watermark = self.engine.state().progress().watermark;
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
        if next.is_some_and(|next| next <= self.engine.state().progress().watermark) {
            return Ok(());
        }
        if next.is_some_and(|next| next <= self.engine.time().now()) {
            // Giving up must be durable first, or a replay could find a record where this follower
            // found silence.
            let tick = |transaction: &mut Transaction| {
                transaction.tick();
                Ok(())
            };
            return self.engine.commit(0, tick).await;
        }
        for segment in
            self.merge.segments.iter_mut().filter(|segment| segment.ahead.records.is_empty())
        {
            segment.ahead.records.shrink_to_fit();
        }
        tokio::select! {
        biased;
                   touched = self.watch.touched() => touched,
                   () = self.engine.time().sleep_until(next) => Ok(()),
               }
    }

    fn look_again_at(&mut self, touched: &HashSet<Topic>) {
        for segment in self.merge.segments.iter_mut().filter(|_| !touched.is_empty()) {
            if matches!(segment.ahead.then, Then::Nothing)
                && touched.contains(&topic(&self.namespace, segment))
            {
                segment.ahead.then = Then::Unknown;
            }
        }
    }

    fn forget_ended_streams(&mut self) {
        if self.watch.len() > self.merge.segments.len() {
            let open: HashSet<_> =
                self.merge.segments.iter().map(|segment| topic(&self.namespace, segment)).collect();
            self.watch.retain(|topic| open.contains(topic));
        }
    }

    async fn read_ahead(&mut self, index: usize) -> Result<()> {
        tokio::task::coop::consume_budget().await;
        if self.watch.len() > 2 * self.merge.max_open as usize {
            self.forget_ended_streams();
        }
        let bytes = READ_AHEAD_BYTES / self.merge.segments.len();
        let segment = &mut self.merge.segments[index];
        self.watch.add(topic(&self.namespace, segment));
        let (address, id, from) =
            (Address::new(&self.namespace, segment.place.stream.clone()), segment.id, segment.next);
        (segment.id, segment.ahead) =
            match self.engine.query(move |view| ahead(view, &address, id, from, bytes)).await {
                Ok(found) => found,
                Err(error) if error.is_retryable() => return Err(error),
                Err(error) if *error.kind() == ErrorKind::NotFound => {
                    (id, Ahead { then: Then::Nothing, ..Ahead::default() })
                }
                Err(error) => (id, Ahead { then: Then::Gone(error), ..Ahead::default() }),
            };
        Ok(())
    }
}

fn topic(namespace: &Name, segment: &Segment) -> Topic {
    Topic::stream(namespace, &segment.place.stream)
}

fn ahead(
    view: View,
    address: &Address,
    id: StreamId,
    from: Offset,
    bytes: usize,
) -> Result<(StreamId, Ahead)> {
    let pinned = (id != UNBORN).then_some(id);
    let (head, records) = read::fetch(view, address, pinned, Some(from), (usize::MAX, bytes))?;
    let close = if records.is_empty() { read::close_record(view, &head)? } else { None };
    let then = match close {
        Some(Logged { stamp, record: Record { body: Body::Close(outcome), .. }, .. }) => {
            Then::Closed(stamp, outcome)
        }
        _ if from + records.len() as u64 >= head.next => Then::Nothing,
        _ => Then::Unknown,
    };
    Ok((head.id, Ahead { records: records.into(), then }))
}
