//! One merge, and the followers who are at the same place in it.
//!
//! Every follower is a member of such a merge, at first as its only one. Whoever wants the next page
//! makes it, and the others get a copy. A page is kept until all have taken it, within a bound, so a
//! member who stops reading holds up nobody: it falls behind, and must make a merge of its own.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use anabranch_types::{Error, Rendered, Result};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{Driver, Turn};
use crate::clock::Stamp;
use crate::schema::{Address, Bookmark, Checkpoint};

/// How far the members of a merge may be apart.
const KEPT_BYTES: usize = 1 << 20;
/// What an item and a page take beyond their records, rendered bytes included.
const ITEM_BYTES: usize = 400;

pub struct SharedMerge {
    pub root: Address,
    /// It has no horizon, so followers that wait may join it.
    pub waits: bool,
    context: Arc<Context>,
    inner: Mutex<Inner>,
}

struct Inner {
    /// The turns that some member has yet to take, and the number of the first.
    kept: VecDeque<Kept>,
    first: u64,
    kept_bytes: usize,
    /// The place after the last turn, and how many members have come to it.
    end: Bookmark,
    members_at_end: usize,
    driver: DriverState,
}

struct Kept {
    start: Bookmark,
    turn: Result<Turn>,
    bytes: usize,
    /// The members for whom this turn comes next.
    members: usize,
}

enum DriverState {
    Parked(Box<Driver>),
    /// Nobody has read for a while, so only the merge's state is kept, with its horizon.
    Folded(Checkpoint, Option<Stamp>),
    /// Any member that polls this moves it on, so it does not depend on the one who began it.
    Running(Shared<BoxFuture<'static, ()>>),
    Broken,
}

pub struct Member {
    pub merge: Arc<SharedMerge>,
    /// The number of its next turn.
    next: u64,
}

impl Member {
    pub fn only(context: &Arc<Context>, driver: Driver) -> Member {
        let (root, waits) = (driver.root.clone(), driver.horizon.is_none());
        let inner = Inner {
            kept: VecDeque::new(),
            first: 0,
            kept_bytes: 0,
            end: driver.merge.bookmark,
            members_at_end: 1,
            driver: DriverState::Parked(Box::new(driver)),
        };
        let merge = SharedMerge { root, waits, context: context.clone(), inner: Mutex::new(inner) };
        Member { merge: Arc::new(merge), next: 0 }
    }

    /// Joins a merge if it has been at this place lately, or is there now.
    pub fn at(merge: &Arc<SharedMerge>, place: &Bookmark) -> Option<Member> {
        let is_here = |other: &Bookmark| {
            (other.root, other.history, other.tally) == (place.root, place.history, place.tally)
        };
        let mut inner = merge.inner.lock();
        let index = match is_here(&inner.end) {
            true => inner.kept.len(),
            false => inner.kept.iter().rposition(|kept| is_here(&kept.start))?,
        };
        *inner.members_at(index) += 1;
        Some(Member { merge: merge.clone(), next: inner.first + index as u64 })
    }

    /// Gives `None` if the member has fallen behind the others. It is safe to cancel.
    pub async fn next_turn(&mut self) -> Option<Result<Turn>> {
        loop {
            let running = {
                let mut inner = self.merge.inner.lock();
                let index = self.next.checked_sub(inner.first)? as usize;
                if index < inner.kept.len() {
                    self.next += 1;
                    return inner.take(index);
                }
                self.merge.run(&mut inner)
            };
            running.await;
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut inner = self.merge.inner.lock();
        if let Some(index) = self.next.checked_sub(inner.first) {
            *inner.members_at(index as usize) -= 1;
            inner.drop_old_turns();
        }
    }
}

impl SharedMerge {
    /// How many turns it has made, and about how much memory it holds if nobody is making the next.
    pub fn parked_weight(&self) -> (u64, usize) {
        let inner = self.inner.lock();
        let weight =
            if let DriverState::Parked(driver) = &inner.driver { driver.weight() } else { 0 };
        (inner.first + inner.kept.len() as u64, weight)
    }

    /// Gives up all that it has read ahead, and compresses the rest.
    pub fn fold(&self) {
        let mut inner = self.inner.lock();
        if let DriverState::Parked(driver) = &inner.driver
            && !driver.holds_items()
            && let Ok(state) = Checkpoint::of(&driver.merge.state())
        {
            inner.driver = DriverState::Folded(state, driver.horizon);
        }
    }

    fn run(self: &Arc<Self>, inner: &mut Inner) -> Shared<BoxFuture<'static, ()>> {
        let driver = match std::mem::replace(&mut inner.driver, DriverState::Broken) {
            DriverState::Running(running) => {
                inner.driver = DriverState::Running(running.clone());
                return running;
            }
            DriverState::Parked(driver) => Ok(driver),
            DriverState::Folded(state, horizon) => state.state().map(|state| {
                let mut driver = Driver::new(&self.context, &self.root.namespace, state.into());
                driver.horizon = horizon;
                Box::new(driver)
            }),
            DriverState::Broken => Err(Error::unavailable("the follow was cut off")),
        };
        let running = take_turn(Arc::downgrade(self), driver).boxed().shared();
        inner.driver = DriverState::Running(running.clone());
        running
    }
}

/// The merge owns this future, so the future must not own the merge.
async fn take_turn(merge: Weak<SharedMerge>, driver: Result<Box<Driver>>) {
    let (turn, parked) = match driver {
        Ok(mut driver) => (driver.next_turn().await, DriverState::Parked(driver)),
        Err(error) => (Err(error), DriverState::Broken),
    };
    if let Some(merge) = merge.upgrade() {
        let mut inner = merge.inner.lock();
        inner.driver = parked;
        inner.keep(turn);
    }
}

impl Inner {
    fn members_at(&mut self, index: usize) -> &mut usize {
        self.kept.get_mut(index).map_or(&mut self.members_at_end, |kept| &mut kept.members)
    }

    fn keep(&mut self, mut turn: Result<Turn>) {
        let (start, members) = (self.end, std::mem::take(&mut self.members_at_end));
        let mut bytes = ITEM_BYTES;
        if let Ok(Turn { page, bookmark, .. }) = &mut turn {
            // A page's records are held once as they are, and once for each way they are rendered.
            bytes += 2 * page.items.records.entries.len() + ITEM_BYTES * page.items.len();
            self.end = *bookmark;
            if members > 1 {
                page.rendered = Rendered::shared();
            }
        }
        self.kept_bytes += bytes;
        self.kept.push_back(Kept { start, turn, bytes, members });
        self.drop_old_turns();
    }

    /// Moves a member past a turn. The last member to take it needs no copy.
    fn take(&mut self, index: usize) -> Option<Result<Turn>> {
        *self.members_at(index) -= 1;
        *self.members_at(index + 1) += 1;
        match self.kept.get(index)? {
            Kept { members: 0, .. } if index == 0 => self.pop_turn(),
            kept => Some(kept.turn.clone()),
        }
    }

    /// The newest turn stays whatever its size.
    fn drop_old_turns(&mut self) {
        while self.kept.front().is_some_and(|oldest| {
            oldest.members == 0 || self.kept_bytes > KEPT_BYTES && self.kept.len() > 1
        }) {
            self.pop_turn();
        }
    }

    fn pop_turn(&mut self) -> Option<Result<Turn>> {
        let oldest = self.kept.pop_front()?;
        (self.first, self.kept_bytes) = (self.first + 1, self.kept_bytes - oldest.bytes);
        Some(oldest.turn)
    }
}
