//! Keeps the pages that only move a follow's position from flooding its client. Behind a filter, a
//! live follow has one for each record that it drops, which would cost what the filter was to save.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_types::{FollowPage, FollowPages, FollowPosition, Result};
use futures::{Stream, StreamExt, stream};
use tokio::time::{Sleep, sleep};

/// How long a position waits for a newer one, or for an item, to take its place.
const PAUSE: Duration = Duration::from_millis(200);

pub struct PacedPage {
    /// The position of the page before, if that was held back. The marks in `page` count from it.
    pub held_back: Option<FollowPosition>,
    pub page: FollowPage,
}

/// Gives the pages of a follow, with at most one in each pause that has only a position.
pub struct Paced {
    pages: FollowPages,
    has_begun: bool,
    repeats_positions: bool,
    /// The newest position that has not been given, and the end of its wait.
    waiting: Option<(FollowPosition, Pin<Box<Sleep>>)>,
}

impl Paced {
    pub fn new(pages: FollowPages) -> Paced {
        Paced { pages, has_begun: false, repeats_positions: false, waiting: None }
    }

    /// For a client that is not told the position of a page with items. That position comes after
    /// a pause, on a page of its own.
    pub fn repeating_positions(pages: FollowPages) -> Paced {
        Paced { repeats_positions: true, ..Paced::new(pages) }
    }

    /// For a client that makes its items' positions itself, and so needs each that was held back.
    pub fn into_pages(self) -> impl Stream<Item = Result<FollowPage>> {
        self.flat_map(|mut paced| {
            let before = paced.as_mut().ok().and_then(|paced| paced.held_back.take());
            let before = before.map(|position| Ok(FollowPage::at(position)));
            stream::iter(before.into_iter().chain([paced.map(|paced| paced.page)]))
        })
    }
}

impl Stream for Paced {
    type Item = Result<PacedPage>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            // The timer is looked at first, since a long replay may always have another page ready.
            let is_due =
                |(_, pause): &mut (_, Pin<Box<Sleep>>)| pause.as_mut().poll(context).is_ready();
            if let Some((position, _)) = self.waiting.take_if(is_due) {
                let page = FollowPage::at(position);
                return Poll::Ready(Some(Ok(PacedPage { held_back: None, page })));
            }
            let Some(page) = ready!(self.pages.poll_next_unpin(context)?) else {
                return Poll::Ready(None);
            };
            let (held_back, pause) = self.waiting.take().unzip();
            let is_first = !std::mem::replace(&mut self.has_begun, true);
            if is_first || !page.items.is_empty() || page.end.is_some() {
                if self.repeats_positions && !is_first && page.end.is_none() {
                    self.waiting = Some((page.position.clone(), Box::pin(sleep(PAUSE))));
                }
                return Poll::Ready(Some(Ok(PacedPage { held_back, page })));
            }
            self.waiting = Some((page.position, pause.unwrap_or_else(|| Box::pin(sleep(PAUSE)))));
        }
    }
}

#[cfg(test)]
mod tests {
    use anabranch_types::FollowEnd;
    use futures::TryStreamExt;

    use super::*;

    async fn positions(pages: Vec<FollowPage>, count: usize) -> Vec<String> {
        let pages = stream::iter(pages).map(Ok).chain(stream::pending()).boxed();
        let paced = Paced::new(pages).into_pages().take(count);
        paced.map_ok(|page| page.position.to_string()).try_collect().await.unwrap()
    }

    #[tokio::test]
    async fn of_many_positions_the_newest_comes_after_a_pause_or_ahead_of_the_next_page() {
        let mut pages = Vec::from(["first", "a", "b", "c"].map(|it| FollowPage::at(it.into())));
        assert_eq!(positions(pages.clone(), 2).await, ["first", "c"]);
        pages.push(FollowPage { end: Some(FollowEnd::Finished), ..FollowPage::at("end".into()) });
        assert_eq!(positions(pages, 3).await, ["first", "c", "end"]);
    }
}
