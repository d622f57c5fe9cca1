//! One follower: its place, its filter, and the merge that it takes its pages from.

use std::sync::Arc;

use anabranch_types::{Filter, FollowPage, FollowPosition, Items, ItemsBuilder, Rendered, Result};

use super::directory::Directory;
use super::driver::{Driver, Turn};
use super::resume::reach;
use super::shared::Member;
use crate::schema::{Address, Bookmark, ViewLimits};

pub struct Follower {
    member: Member,
    bookmark: Bookmark,
    position: FollowPosition,
    filter: Filter,
    /// Its merge is the one that others join, so it need not look for an older one.
    has_oldest_merge: bool,
    /// This is dropped after the member, when the merge may have gone.
    listing: Listing,
}

struct Listing {
    directory: Arc<Directory>,
    view: (Address, ViewLimits),
}

impl Follower {
    pub fn new(directory: &Arc<Directory>, driver: Driver, filter: Filter) -> Result<Follower> {
        let (root, bookmark) = (driver.root.clone(), driver.merge.bookmark);
        let member = Member::only(&directory.context, driver);
        directory.watch_if_heavy(&member.merge);
        Ok(Follower {
            member,
            bookmark,
            position: directory.context.seal(&root, bookmark)?,
            filter,
            has_oldest_merge: false,
            listing: Listing { directory: directory.clone(), view: (root, bookmark.limits) },
        })
    }

    pub fn position(&self) -> &FollowPosition {
        &self.position
    }

    /// Waits until there are items, the position has moved, or the follow is over.
    pub async fn next_page(&mut self) -> Result<FollowPage> {
        loop {
            let Some(turn) = self.member.next_turn().await else {
                // Few followers ever fall behind, and every idle one holds this future.
                Box::pin(self.go_on_alone()).await?;
                continue;
            };
            let Turn { mut page, bookmark, is_idle } = turn?;
            let directory = &self.listing.directory;
            self.bookmark = bookmark;
            if is_idle && !self.has_oldest_merge && self.member.merge.waits {
                self.has_oldest_merge = directory.gather(&mut self.member, &bookmark);
            }
            if page.items.is_empty() && page.end.is_none() && page.position == self.position {
                continue;
            }
            directory.watch_if_heavy(&self.member.merge);
            self.position = page.position.clone();
            if !self.filter.is_empty() {
                (page.items, page.rendered) =
                    (kept(&page.items, &self.filter)?, Rendered::default());
            }
            return Ok(page);
        }
    }

    /// Only a follower that waits has company, so only such a one falls behind.
    async fn go_on_alone(&mut self) -> Result<()> {
        let Listing { directory, view: (root, _) } = &self.listing;
        let mut driver = reach(&directory.context, root, self.bookmark, None).await?;
        driver.horizon = None;
        (self.member, self.has_oldest_merge) = (Member::only(&directory.context, driver), false);
        Ok(())
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.directory.tidy(&self.view);
    }
}

fn kept(items: &Items, filter: &Filter) -> Result<Items> {
    let mut kept = ItemsBuilder::default();
    for item in items.iter() {
        let item = item?;
        if filter.keeps(&item) {
            kept.push(item);
        }
    }
    Ok(kept.finish())
}
