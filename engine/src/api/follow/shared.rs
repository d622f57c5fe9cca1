//! One merge, and the followers who are at the same place in it.
//!
//! Every follower is a member of such a merge, at first as its only one. Whoever wants the next page
//! makes it, and the others get a copy. A page is kept until all have taken it, within a bound, so a
//! member who stops reading holds up nobody: it is left behind, with a folded copy of the merge.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use anabranch_types::{Error, Rendered, Result};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::context::Context;
use super::driver::{Driver, Turn};
use crate::clock::Stamp;
use crate::schema::{Address, Bookmark, Checkpoint, HistoryId};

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
    left_behind: Vec<LeftBehind>,
}

/// A copy of a merge for the members who fell behind it. Each moves there when it next reads.
struct LeftBehind {
    /// The numbers of the turns that those members were at.
    turns: Range<u64>,
    members: usize,
    copy: Arc<SharedMerge>,
}

#[derive(Clone)]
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
    /// Its merge is the one that others join, so it need not look for an older one.
    pub has_oldest_merge: bool,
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
            left_behind: Vec::new(),
        };
        let merge = SharedMerge { root, waits, context: context.clone(), inner: Mutex::new(inner) };
        Member { merge: Arc::new(merge), next: 0, has_oldest_merge: false }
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
        Some(Member {
            merge: merge.clone(),
            next: inner.first + index as u64,
            has_oldest_merge: false,
        })
    }

    /// It is safe to cancel.
    pub async fn next_turn(&mut self) -> Result<Turn> {
        loop {
            let running = self.with_own_merge(|merge, inner, index| match inner.take(index) {
                Some(turn) => Ok(turn),
                None => Err(merge.run(inner)),
            });
            match running.ok_or_else(cut_off)? {
                Ok(turn) => {
                    self.next += 1;
                    return turn;
                }
                Err(running) => running.await,
            }
        }
    }

    /// Moves to the copy of its merge if it has been left behind. `work` is given the index of its next turn.
    fn with_own_merge<T>(
        &mut self,
        work: impl FnOnce(&Arc<SharedMerge>, &mut Inner, usize) -> T,
    ) -> Option<T> {
        loop {
            let mut inner = self.merge.inner.lock();
            if let Some(index) = self.next.checked_sub(inner.first) {
                return Some(work(&self.merge, &mut inner, index as usize));
            }
            let copy = inner.copy_for(self.next)?;
            drop(inner);
            (self.merge, self.has_oldest_merge) = (copy, false);
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.with_own_merge(|_, inner, index| {
            *inner.members_at(index) -= 1;
            inner.drop_taken_turns();
        });
    }
}

fn cut_off() -> Error {
    Error::unavailable("the follow was cut off")
}

impl SharedMerge {
    pub fn history(&self) -> HistoryId {
        self.inner.lock().end.history
    }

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
        if let Some(folded) = inner.driver.folded() {
            inner.driver = folded;
        }
    }

    /// Drops the oldest turns, and gives the members who had yet to take them a copy of the merge as it is.
    /// Finding their place again later would fail if a trim or a delete came first.
    fn leave_slowest_behind(&self, inner: &mut Inner) {
        let Inner { first, kept_bytes, end, .. } = *inner;
        let (mut kept, mut members) = (inner.kept.clone(), 0);
        while inner.kept_bytes > KEPT_BYTES / 2 && inner.kept.len() > 1 {
            members += inner.pop_turn().map_or(0, |oldest| oldest.members);
        }
        kept.iter_mut().skip((inner.first - first) as usize).for_each(|turn| turn.members = 0);
        let driver = inner.driver.folded().unwrap_or(DriverState::Broken);
        let left_behind = Vec::new();
        let copy = Inner { kept, first, kept_bytes, end, members_at_end: 0, driver, left_behind };
        let (root, context) = (self.root.clone(), self.context.clone());
        let copy =
            Arc::new(SharedMerge { root, waits: self.waits, context, inner: Mutex::new(copy) });
        inner.left_behind.push(LeftBehind { turns: first..inner.first, members, copy });
        inner.drop_taken_turns();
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
            DriverState::Broken => Err(cut_off()),
        };
        if inner.kept.is_empty() {
            // The merge may now wait for days, and the room for a turn is large.
            inner.kept = VecDeque::new();
        }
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
        if inner.kept_bytes > KEPT_BYTES && inner.kept.len() > 1 {
            merge.leave_slowest_behind(&mut inner);
        }
    }
}

impl DriverState {
    fn folded(&self) -> Option<DriverState> {
        let DriverState::Parked(driver) = self else { return None };
        let state = Checkpoint::of(&driver.merge.state()).ok().filter(|_| !driver.holds_items())?;
        Some(DriverState::Folded(state, driver.horizon))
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
        self.drop_taken_turns();
    }

    /// Moves a member past a turn, if that has been made. The last member to take it needs no copy.
    fn take(&mut self, index: usize) -> Option<Result<Turn>> {
        let kept = self.kept.get_mut(index)?;
        kept.members -= 1;
        let copy = (index > 0 || kept.members > 0).then(|| kept.turn.clone());
        *self.members_at(index + 1) += 1;
        copy.or_else(|| self.pop_turn().map(|oldest| oldest.turn))
    }

    fn copy_for(&mut self, turn: u64) -> Option<Arc<SharedMerge>> {
        let behind = self.left_behind.iter_mut().find(|behind| behind.turns.contains(&turn))?;
        behind.members -= 1;
        let copy = behind.copy.clone();
        self.left_behind.retain(|behind| behind.members > 0);
        Some(copy)
    }

    fn drop_taken_turns(&mut self) {
        while self.kept.front().is_some_and(|oldest| oldest.members == 0) {
            self.pop_turn();
        }
    }

    fn pop_turn(&mut self) -> Option<Kept> {
        let oldest = self.kept.pop_front()?;
        (self.first, self.kept_bytes) = (self.first + 1, self.kept_bytes - oldest.bytes);
        Some(oldest)
    }
}
