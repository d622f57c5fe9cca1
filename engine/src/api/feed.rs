//! Drives a reader of the feed: fetches its windows and reports, and waits when it has caught up.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{
    Error, FeedScope, Filter, Follow, FollowEnd, FollowPage, FollowPages, FollowPosition, Limits,
    Name, Result, SaveConsumer, Start,
};
use futures::{StreamExt, stream};

use super::engine::Engine;
use crate::clock::Stamp;
use crate::feed::{Pages, Position, Window, point_before, removals};
use crate::ops::feed_consumers::FeedSave;
use crate::schema::{Digest, FeedPoint, Logged};
use crate::state::{Subject, View, Watch};

/// How often a reader that passes records over, and is given none, is told its new position.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub async fn follow(engine: &Engine, namespace: &Name, request: Follow) -> Result<FollowPages> {
    if request.max_depth.is_some() || request.max_open.is_some() || !request.filter.under.is_empty()
    {
        return Err(Error::invalid(
            "the feed follows no links, so it takes no max_depth, max_open or under",
        ));
    }
    request.filter.check()?;
    let scope = checked(engine.limits(), request.scope)?;
    let share = engine.follows().take_one()?;
    let state = &engine.runner().state;
    let watch = state.watchers.watch_one(Subject::feed(namespace));
    let watermark = state.progress().watermark;
    let position = start(engine, namespace, request.start, watermark).await?;
    let (pages, first) = Pages::begin(&engine.0.sealer, namespace, position)?;
    let reader = Reader {
        engine: engine.clone(),
        source: Arc::new((namespace.clone(), scope)),
        filter: request.filter,
        waits: request.wait,
        horizon: watermark,
        watch,
        pages,
        window: Window::empty(position.records),
        is_told: false,
        last_page: engine.runner().time.now().stamp,
    };
    let rest = stream::unfold(Some((Box::new(reader), share)), |rest| async {
        let (mut reader, share) = rest?;
        let page = reader.next_page().await;
        let goes_on = page.as_ref().is_ok_and(|page| page.end.is_none());
        Some((page, goes_on.then_some((reader, share))))
    });
    Ok(stream::iter([Ok(first)]).chain(rest).boxed())
}

/// Checks the position that a consumer of the feed is to be saved at.
pub fn prepare_save(engine: &Engine, namespace: &Name, request: SaveConsumer) -> Result<FeedSave> {
    engine.limits().check_name(namespace)?;
    engine.limits().check_name(&request.name)?;
    let position = open(engine, namespace, &request.position)?;
    Ok(FeedSave {
        namespace: namespace.clone(),
        name: request.name,
        scope: checked(engine.limits(), request.scope)?,
        point: position.records,
        position: position.seal(&engine.0.sealer, namespace)?,
        digest: Digest::of(request.position.to_string().as_bytes()),
        replaces: request.version,
    })
}

fn checked(limits: &Limits, scope: Option<FeedScope>) -> Result<FeedScope> {
    let scope = scope.unwrap_or_default();
    scope.check(limits).map(|()| scope)
}

fn open(engine: &Engine, namespace: &Name, position: &FollowPosition) -> Result<Position> {
    let watermark = engine.runner().state.progress().watermark;
    Position::open(&engine.0.sealer, namespace, position, watermark)
}

async fn start(engine: &Engine, namespace: &Name, start: Start, now: Stamp) -> Result<Position> {
    match start {
        Start::Oldest => Ok(Position::new(FeedPoint::after(Stamp::default()), now)),
        Start::Now => Ok(Position::new(FeedPoint::after(now), now)),
        Start::After(position) => open(engine, namespace, &position),
        Start::Since(time) => {
            let namespace = namespace.clone();
            let search = move |view: View| point_before(view, &namespace, time);
            let point = engine.runner().query(search).await?;
            Ok(Position { since: Some(time), ..Position::new(point, now) })
        }
        Start::Last(_) => Err(Error::invalid("the feed takes no last: start it since a time")),
    }
}

struct Reader {
    engine: Engine,
    /// The namespace, and the streams of it that are read.
    source: Arc<(Name, FeedScope)>,
    filter: Filter,
    waits: bool,
    /// The watermark when the reader began, or when its namespace was last seen to change.
    horizon: Stamp,
    watch: Watch,
    pages: Pages,
    window: Window,
    /// Whether the log of removals has been read to its end since the window was read. The window
    /// lacks whatever had been removed by then, so the reader must not move on before that.
    is_told: bool,
    last_page: Stamp,
}

impl Reader {
    async fn next_page(&mut self) -> Result<FollowPage> {
        let end = self.fill_page().await?;
        self.last_page = self.engine.runner().time.now().stamp;
        self.pages.end_page(&self.engine.0.sealer, end)
    }

    /// Goes on until there is a page to send, and says whether that is the last.
    async fn fill_page(&mut self) -> Result<Option<FollowEnd>> {
        loop {
            tokio::task::coop::consume_budget().await;
            if !self.is_told {
                if !self.add_reports().await? || self.pages.has_items() {
                    return Ok(None);
                }
                continue;
            }
            let is_wanted = |logged: &Logged| self.filter.keeps_entry(&logged.entry);
            if !self.pages.add_records(&self.engine.0.sealer, &mut self.window, is_wanted)? {
                return Ok(None);
            }

            let runner = self.engine.runner();
            // The news is taken before the watermark is read, so no commit goes unnoticed.
            if self.waits && !self.watch.take_touched().is_empty() {
                self.horizon = runner.state.progress().watermark;
            }
            let is_caught_up = self.window.end.first_ahead() > self.horizon;
            if is_caught_up && !self.waits {
                return Ok(Some(FollowEnd::CaughtUp));
            }
            let due = self.pages.has_moved().then(|| self.last_page.after(PROGRESS_INTERVAL));
            if self.pages.has_items() || due.is_some_and(|due| due <= runner.time.now().stamp) {
                return Ok(None);
            }
            if !is_caught_up {
                self.read_window().await?;
                continue;
            }
            tokio::select! {
                biased;
                touched = self.watch.touched() => touched?,
                () = runner.time.sleep_until(due) => {}
            }
        }
    }

    async fn read_window(&mut self) -> Result<()> {
        let (source, from, horizon) = (self.source.clone(), self.window.end, self.horizon);
        let read = move |view: View| Window::read(view, &source.0, &source.1, from, horizon);
        self.window = self.engine.runner().query(read).await?;
        self.is_told = false;
        Ok(())
    }

    /// Gives false if the page has to end here.
    async fn add_reports(&mut self) -> Result<bool> {
        let (source, Position { records, removals, .. }) =
            (self.source.clone(), self.pages.position);
        let from = removals.first_ahead();
        let read = move |view: View| removals::missed(view, &source.0, &source.1, records, from);
        let missed = self.engine.runner().query(read).await?;
        let has_more = missed.has_more;
        let has_added_all = self.pages.add_reports(&self.engine.0.sealer, missed);
        self.is_told = has_added_all && !has_more;
        Ok(has_added_all)
    }
}
