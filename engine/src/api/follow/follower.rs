//! One follower: its place, its filter, and the merge that it takes its pages from.

use std::sync::Arc;

use anabranch_types::{Filter, FollowPage, FollowPosition, Items, ItemsBuilder, Rendered, Result};

use super::directory::Directory;
use super::driver::{Driver, Turn};
use super::shared::Member;
use crate::schema::{Address, ViewLimits};

pub struct Follower {
    member: Member,
    position: FollowPosition,
    has_begun: bool,
    filter: Filter,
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
            position: directory.context.seal(&root, bookmark)?,
            has_begun: false,
            filter,
            listing: Listing { directory: directory.clone(), view: (root, bookmark.limits) },
        })
    }

    /// Waits until there are items, the position has moved, or the follow is over. The first page comes
    /// at once, and has only the position at which the follow begins.
    pub async fn next_page(&mut self) -> Result<FollowPage> {
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(FollowPage::at(self.position.clone()));
        }
        loop {
            let Turn { mut page, bookmark, is_idle } = self.member.next_turn().await?;
            let directory = &self.listing.directory;
            if is_idle && !self.member.has_oldest_merge && self.member.merge.waits {
                directory.gather(&mut self.member, &bookmark);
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
