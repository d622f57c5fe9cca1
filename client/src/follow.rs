//! Reading a merged view, across any number of connections.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_types::{
    Body, Data, Error, Event, Follow, FollowEnd, FollowPage, FollowPages, FollowPosition, Item,
    Place, Record, Report, Result, Start, StreamRef,
};
use futures::future::poll_fn;
use futures::{Stream, StreamExt, stream};
use tokio::time::Instant;

use crate::retry::{Backoff, Caller, overall};

/// A follow that was open and idle for this long was working, so its failure is a new one.
const HEALTHY_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FollowOptions {
    pub start: Start,
    /// How deep links are followed; the root is 0. By default 4, or what the position says.
    pub max_depth: Option<u32>,
    /// How many linked streams may be open at once. By default 16, or what the position says.
    pub max_open: Option<u32>,
    /// Stops once caught up, and does not wait for the stream to exist.
    pub no_wait: bool,
}

impl FollowOptions {
    pub fn after(position: FollowPosition) -> FollowOptions {
        FollowOptions { start: Start::After(position), ..FollowOptions::default() }
    }

    /// Starts at the moment the follower is first awaited: see [`Follower::started`].
    pub fn now() -> FollowOptions {
        FollowOptions { start: Start::Now, ..FollowOptions::default() }
    }

    pub fn max_depth(self, depth: u32) -> FollowOptions {
        FollowOptions { max_depth: Some(depth), ..self }
    }

    pub fn max_open(self, streams: u32) -> FollowOptions {
        FollowOptions { max_open: Some(streams), ..self }
    }

    pub fn no_wait(self) -> FollowOptions {
        FollowOptions { no_wait: true, ..self }
    }
}

/// A record or a report, with where it comes from.
#[derive(Clone, Debug)]
pub struct FollowItem {
    pub place: Arc<Place>,
    pub event: Event,
    /// Resumes after this item. Its text is made only when it is asked for.
    pub position: FollowPosition,
}

impl FollowItem {
    pub fn record(&self) -> Option<&Record> {
        match &self.event {
            Event::Record(record) => Some(record),
            Event::Report(_) => None,
        }
    }

    pub fn report(&self) -> Option<&Report> {
        match &self.event {
            Event::Record(_) => None,
            Event::Report(report) => Some(report),
        }
    }

    /// The payload, if this is a data record.
    pub fn data(&self) -> Option<&Data> {
        match &self.record()?.body {
            Body::Data(data) => Some(data),
            _ => None,
        }
    }
}

/// The items of a merged view, each once and in order, whatever becomes of the connection.
///
/// It does nothing while it is not being read, and every way to read it is safe to cancel. An
/// error is its last item; [`position`](Self::position) then says where to go on from.
pub struct Follower {
    pages: stream::Fuse<FollowPages>,
    /// The newest page's position, and those of its items that have not been taken.
    page_position: Option<FollowPosition>,
    items: VecDeque<FollowItem>,
    /// After the last item taken, while the page has more.
    position: Option<FollowPosition>,
    end: Option<FollowEnd>,
}

impl Follower {
    pub(crate) fn new(caller: Caller, stream: StreamRef, options: FollowOptions) -> Follower {
        let FollowOptions { start, max_depth, max_open, no_wait } = options;
        let request = Follow { stream, start, max_depth, max_open, wait: !no_wait };
        let source = Source { caller, request, pages: None, backoff: Backoff::default() };
        let pages = stream::try_unfold(Some(source), |source| async {
            let Some(mut source) = source else { return Ok(None) };
            let page = source.next_page().await.map_err(|error| overall(error, false))?;
            let rest = page.end.is_none().then_some(source);
            Ok(Some((page, rest)))
        });
        let pages = pages.boxed().fuse();
        Follower { pages, page_position: None, items: VecDeque::new(), position: None, end: None }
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

    /// All the items that are at hand, and at least one. `None` at the end.
    pub async fn next_page(&mut self) -> Result<Option<Vec<FollowItem>>> {
        let filled = poll_fn(|context| self.poll_items(context)).await.transpose()?;
        Ok(filled.map(|()| std::mem::take(&mut self.items).into()))
    }

    /// Resumes after all that has been taken. `None` until the follow has begun.
    pub fn position(&self) -> Option<&FollowPosition> {
        if self.items.is_empty() { self.page_position.as_ref() } else { self.position.as_ref() }
    }

    /// Why there are no more items, once all have been taken.
    pub fn end(&self) -> Option<FollowEnd> {
        self.end.filter(|_| self.items.is_empty())
    }

    fn poll_items(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<()>>> {
        while self.items.is_empty() {
            match ready!(self.poll_page(context)) {
                Some(Ok(())) => {}
                over => return Poll::Ready(over),
            }
        }
        Poll::Ready(Some(Ok(())))
    }

    fn poll_page(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<()>>> {
        self.pages.poll_next_unpin(context).map(|page| page.map(|page| self.accept(page?)))
    }

    fn accept(&mut self, FollowPage { items, position, end }: FollowPage) -> Result<()> {
        let items = items.decode()?;
        let before = self.page_position.replace(position.clone()).unwrap_or(position.clone());
        self.items.extend(items.into_iter().map(|Item { place, event, mark }| FollowItem {
            place,
            event,
            position: before.at(mark),
        }));
        if let Some(last) = self.items.back_mut() {
            last.position = position;
        }
        self.position = Some(before);
        self.end = end;
        Ok(())
    }
}

impl Stream for Follower {
    type Item = Result<FollowItem>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        ready!(self.poll_items(context)?);
        let item = self.items.pop_front();
        self.position = item.as_ref().map(|item| item.position.clone());
        Poll::Ready(item.map(Ok))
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
            let asked = Instant::now();
            let answer = connection.until_closed(self.try_next_page()).await;
            // A first page proves nothing: a follow that fails on its next gets one every time.
            let progressed = answer.as_ref().is_ok_and(|page| !page.items.is_empty());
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
