//! Reading a merged view or the feed, across any number of connections.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_types::{
    Body, Condition, Data, Error, Event, FeedScope, Filter, Follow, FollowEnd, FollowPage,
    FollowPages, FollowPosition, Item, ItemDecoder, Name, Place, Record, Report, Result, Start,
    StreamRef, Timestamp,
};
use futures::future::poll_fn;
use futures::{Stream, StreamExt, stream};
use tokio::time::Instant;

use crate::retry::{Backoff, Caller, overall};

/// A follow that was open and idle for this long was working, so its failure is a new one.
const HEALTHY_WAIT: Duration = Duration::from_secs(1);

/// Says where a follow starts, which items it gives, and whether it waits for more. By default it
/// gives every item from the oldest record on, and waits.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FollowOptions {
    /// Where the follow starts.
    pub start: Start,
    /// How many levels of links are followed, where the root is level 0. The default is that of the
    /// position which the follow resumes from, or else the server's limit, normally 32.
    pub max_depth: Option<u32>,
    /// How many linked streams may be open in the view at once. The default is that of the position
    /// which the follow resumes from, or else the server's limit, normally 10,000.
    pub max_open: Option<u32>,
    /// Whether the follow ends once it has caught up. It then does not wait for the stream to exist
    /// either.
    pub no_wait: bool,
    /// Which items the follower is given.
    pub filter: Filter,
    /// Which streams a follow of the feed reads. By default it reads all of them.
    pub scope: Option<FeedScope>,
}

impl FollowOptions {
    /// Resumes just after the item that `position` came with.
    pub fn after(position: FollowPosition) -> FollowOptions {
        FollowOptions { start: Start::After(position), ..FollowOptions::default() }
    }

    /// Skips what is already stored. The follow begins only when the follower is first awaited, so
    /// await [`Follower::started`] before you cause the records that it must see.
    pub fn now() -> FollowOptions {
        FollowOptions { start: Start::Now, ..FollowOptions::default() }
    }

    /// Starts at the last `count` data records that the filter keeps, and goes on from there.
    pub fn last(count: u32) -> FollowOptions {
        FollowOptions { start: Start::Last(count), ..FollowOptions::default() }
    }

    /// Starts the feed at the first record that was written at or after `time`.
    pub fn since(time: impl Into<Timestamp>) -> FollowOptions {
        FollowOptions { start: Start::Since(time.into()), ..FollowOptions::default() }
    }

    /// Narrows the feed to the streams on one topic.
    pub fn topic(mut self, topic: impl AsRef<str>) -> Result<FollowOptions> {
        self.scope.get_or_insert_default().topic = Some(Name::new(topic)?);
        Ok(self)
    }

    /// Narrows the feed to the workflows whose ids start with `prefix`.
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Result<FollowOptions> {
        self.scope.get_or_insert_default().prefix = Some(Name::new(prefix)?);
        Ok(self)
    }

    /// Keeps only the data records whose JSON has `value` at `key`. A dot in the key goes one
    /// object deeper, as in `tool.name`. If you add several conditions, all must hold. Links,
    /// reports and closes are still delivered.
    pub fn matching(mut self, key: &str, value: impl Into<serde_json::Value>) -> FollowOptions {
        self.filter.conditions.push(Condition::new(key, value));
        self
    }

    /// Keeps only one branch of the view: the items whose path begins with these link names.
    pub fn under(mut self, path: impl IntoIterator<Item: AsRef<str>>) -> Result<FollowOptions> {
        self.filter.under = path.into_iter().map(Name::new).collect::<Result<_>>()?;
        Ok(self)
    }

    /// Follows links only to this depth, where the root is 0. A deeper link is reported as skipped.
    pub fn max_depth(self, depth: u32) -> FollowOptions {
        FollowOptions { max_depth: Some(depth), ..self }
    }

    /// Limits how many linked streams may be open in the view at once. A link past the limit is
    /// reported as skipped.
    pub fn max_open(self, streams: u32) -> FollowOptions {
        FollowOptions { max_open: Some(streams), ..self }
    }

    /// Ends the follow once it has caught up, and does not wait for the stream to exist.
    pub fn no_wait(self) -> FollowOptions {
        FollowOptions { no_wait: true, ..self }
    }
}

/// One item of a merged view or of the feed.
#[derive(Clone, Debug)]
pub struct FollowItem {
    /// The stream that the item comes from, and the links that lead to it.
    pub place: Arc<Place>,
    /// The record, or the report of what became of a link.
    pub event: Event,
    /// The position that resumes a follow just after this item. Use `to_string` to store it.
    pub position: FollowPosition,
}

impl FollowItem {
    /// Gives the item's record, or `None` if the item is a report.
    pub fn record(&self) -> Option<&Record> {
        match &self.event {
            Event::Record(record) => Some(record),
            Event::Report(_) => None,
        }
    }

    /// Gives the item's report, or `None` if the item is a record.
    pub fn report(&self) -> Option<&Report> {
        match &self.event {
            Event::Record(_) => None,
            Event::Report(report) => Some(report),
        }
    }

    /// Gives the payload if the item is a data record. That includes a job's own records, such as
    /// its log lines, which you can tell by the header
    /// [`JOB_EVENT_HEADER`](crate::JOB_EVENT_HEADER).
    pub fn data(&self) -> Option<&Data> {
        match &self.record()?.body {
            Body::Data(data) => Some(data),
            _ => None,
        }
    }
}

/// A [`Stream`] of the items of a merged view or of the feed. It gives each item once and in order,
/// and resumes by itself if the connection is lost.
///
/// A follower does nothing while it is not being read, and every way to read it is safe to cancel.
/// It gives no more items after an error, and [`position`](Self::position) then says where a new
/// follower can resume.
pub struct Follower {
    pages: stream::Fuse<FollowPages>,
    /// The items of the newest page that have not been taken.
    items: ItemDecoder,
    /// `None` until the follow has begun.
    positions: Option<Positions>,
    end: Option<FollowEnd>,
    /// With a filter, a page's position can lie past its last item, and so is not that item's.
    is_filtered: bool,
}

struct Positions {
    /// After the last item that has been taken.
    taken: FollowPosition,
    /// After the last item of the newest page.
    page: FollowPosition,
}

impl Follower {
    pub(crate) fn new(caller: Caller, stream: StreamRef, options: FollowOptions) -> Follower {
        let FollowOptions { start, max_depth, max_open, no_wait, filter, scope } = options;
        let request = Follow { stream, start, max_depth, max_open, wait: !no_wait, filter, scope };
        let is_filtered = !request.filter.is_empty() || request.scope.is_some();
        let source = Source { caller, request, pages: None, backoff: Backoff::default() };
        let pages = stream::try_unfold(Some(source), |source| async {
            let Some(mut source) = source else { return Ok(None) };
            let page = source.next_page().await.map_err(|error| overall(error, false))?;
            let rest = page.end.is_none().then_some(source);
            Ok(Some((page, rest)))
        });
        let pages = pages.boxed().fuse();
        Follower { pages, items: ItemDecoder::default(), positions: None, end: None, is_filtered }
    }

    /// Waits until the follow has begun, and gives its position.
    pub async fn started(&mut self) -> Result<FollowPosition> {
        loop {
            if let Some(position) = self.position() {
                return Ok(position.clone());
            }
            let fetched = poll_fn(|context| self.poll_page(context)).await;
            fetched.unwrap_or_else(|| Err(Error::invalid("this follow has already failed")))?;
        }
    }

    /// Waits for at least one item, and gives all that have arrived. It gives `None` once the
    /// follow has ended.
    pub async fn next_page(&mut self) -> Result<Option<Vec<FollowItem>>> {
        let Some(first) = self.next().await.transpose()? else { return Ok(None) };
        let mut items = Vec::with_capacity(1 + self.items.len());
        items.push(first);
        items.extend(std::iter::from_fn(|| self.take_item()));
        Ok(Some(items))
    }

    /// Works like [`next_page`](Self::next_page), but also returns, with no items, when only the
    /// [`position`](Self::position) has moved. A consumer with a filter can then save its position
    /// while nothing matches.
    pub async fn advance(&mut self) -> Result<Option<Vec<FollowItem>>> {
        if self.items.len() == 0 {
            let fetched = poll_fn(|context| self.poll_page(context)).await;
            if fetched.transpose()?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(std::iter::from_fn(|| self.take_item()).collect()))
    }

    /// Gives the position that resumes after every item taken so far, or `None` until the follow
    /// has begun.
    pub fn position(&self) -> Option<&FollowPosition> {
        self.positions.as_ref().map(|positions| &positions.taken)
    }

    /// Says why the follow ended. It gives `None` until the last item has been taken, and after an
    /// error.
    pub fn end(&self) -> Option<FollowEnd> {
        self.end.filter(|_| self.items.len() == 0)
    }

    fn poll_page(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<()>>> {
        self.pages.poll_next_unpin(context).map_ok(|page| self.accept(page))
    }

    fn accept(&mut self, FollowPage { items, position, end, .. }: FollowPage) {
        let taken = match self.positions.take() {
            Some(before) if !items.is_empty() => before.page,
            _ => position.clone(),
        };
        self.positions = Some(Positions { taken, page: position });
        (self.items, self.end) = (items.into_decoder(), end);
    }

    /// The newest page's next item. One that cannot be decoded ends the follow with its error.
    #[inline]
    fn take_item(&mut self) -> Option<FollowItem> {
        let Positions { taken, page } = self.positions.as_mut()?;
        match self.items.next()? {
            Ok(Item { place, event, mark }) => {
                taken.move_to(mark);
                let mut position = taken.clone();
                if self.items.len() == 0 {
                    *taken = page.clone();
                    if !self.is_filtered {
                        position = page.clone();
                    }
                }
                Some(FollowItem { place, event, position })
            }
            Err(error) => {
                self.pages = stream::iter([Err(error)]).boxed().fuse();
                (self.items, self.end) = (ItemDecoder::default(), None);
                None
            }
        }
    }
}

impl Stream for Follower {
    type Item = Result<FollowItem>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(item) = self.take_item() {
                return Poll::Ready(Some(Ok(item)));
            }
            if ready!(self.poll_page(context)?).is_none() {
                return Poll::Ready(None);
            }
        }
    }
}

/// The pages of one follow after another, each resuming where the last was cut off.
struct Source {
    caller: Caller,
    request: Follow,
    pages: Option<FollowPages>,
    backoff: Backoff,
}

impl Source {
    async fn next_page(&mut self) -> Result<FollowPage> {
        let connection = self.caller.connection.clone();
        loop {
            let (asked, was_open) = (Instant::now(), self.pages.is_some());
            let answer = connection.until_closed(self.try_next_page()).await;
            // A first page proves nothing: a follow that fails on its next gets one every time.
            let progressed = was_open && answer.is_ok();
            if progressed || self.pages.is_some() && asked.elapsed() >= HEALTHY_WAIT {
                self.backoff = Backoff::default();
            }
            match answer {
                Ok(page) => return Ok(page),
                Err(error) => {
                    self.pages = None;
                    self.caller.pause(&mut self.backoff, error).await?;
                }
            }
        }
    }

    async fn try_next_page(&mut self) -> Result<FollowPage> {
        let pages = match &mut self.pages {
            Some(pages) => pages,
            unopened => {
                let request = &self.request;
                let call =
                    self.caller.once(|backend, space| backend.follow(space, request.clone()));
                unopened.insert(call.await?)
            }
        };
        let page =
            pages.next().await.ok_or_else(|| Error::unavailable("the follow was cut off"))??;
        self.request.start = Start::After(page.position.clone());
        Ok(page)
    }
}

#[cfg(test)]
mod tests {
    use anabranch_types::{ErrorKind, EventRef, ItemRef, ItemsBuilder, RecordRef};

    use super::*;

    #[tokio::test]
    async fn a_damaged_record_ends_a_follow_after_the_items_before_it() {
        let place = Arc::new(Place { stream: "run".parse().unwrap(), path: Vec::new() });
        let mut items = ItemsBuilder::default();
        let (empty_data, no_kind) = (&[0, 0, 0, 0][..], &[0x7f][..]);
        for (offset, entry) in (0..).zip([empty_data, no_kind, empty_data]) {
            let record = RecordRef { offset, time: Timestamp(0), author: None, resolved: 0, entry };
            items.push(ItemRef { place: &place, event: EventRef::Record(record), mark: offset });
        }
        let (first, end) = (FollowPage::at("a".into()), Some(FollowEnd::Finished));
        let last = FollowPage { items: items.finish(), end, ..FollowPage::at("b".into()) };
        let pages = stream::iter([Ok(first), Ok(last)]).boxed().fuse();
        let mut follower = Follower {
            pages,
            items: Default::default(),
            positions: None,
            end: None,
            is_filtered: false,
        };

        assert_eq!(follower.next_page().await.unwrap().unwrap().len(), 1);
        assert_eq!(*follower.next_page().await.unwrap_err().kind(), ErrorKind::Corrupt);
        assert!(follower.next_page().await.unwrap().is_none());
        assert_eq!((follower.position(), follower.end()), (Some(&"a.0".into()), None));
    }
}
