//! The merges that an engine is running: those that a follower may join, and those that hold so much
//! memory that they must be folded if their followers stop reading.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::context::Context;
use super::shared::{Member, SharedMerge};
use super::start::CatchUps;
use crate::schema::{Address, Bookmark, HistoryId, ViewLimits};

/// A merge that holds more than this is folded once nobody has read from it for [`STALL`].
const HEAVY_BYTES: usize = 256 << 10;
const STALL: Duration = Duration::from_millis(500);

type ViewName = (Address, ViewLimits);
/// A heavy merge, and how many turns it had made when it was last looked at.
type Watched = (Weak<SharedMerge>, Option<u64>);

pub struct Directory {
    pub context: Arc<Context>,
    pub catch_ups: CatchUps,
    /// The merges that have come to the end of their view and wait there, oldest first.
    live: Mutex<HashMap<ViewName, Vec<Weak<SharedMerge>>>>,
    /// The key is the merge's address in memory.
    heavy: Mutex<HashMap<usize, Watched>>,
    has_heavy: Notify,
}

impl Directory {
    pub fn new(context: Context) -> Directory {
        let (catch_ups, live, heavy, has_heavy) = Default::default();
        Directory { context: Arc::new(context), catch_ups, live, heavy, has_heavy }
    }

    /// Moves a member that is at the end of its view to an older merge that is at the same place.
    pub fn gather(&self, member: &mut Member, place: &Bookmark) {
        let own = Arc::downgrade(&member.merge);
        let older: Vec<_> = {
            let mut live = self.live.lock();
            let merges = live.entry((member.merge.root.clone(), place.limits)).or_default();
            merges.retain(|merge| merge.strong_count() > 0);
            let age = merges.iter().position(|merge| merge.ptr_eq(&own)).unwrap_or_else(|| {
                merges.push(own);
                merges.len() - 1
            });
            merges.iter().take(age).filter_map(Weak::upgrade).collect()
        };
        if let Some(joined) = older.iter().find_map(|merge| Member::at(merge, place)) {
            *member = joined;
        }
        member.has_oldest_merge = older.is_empty();
    }

    /// Whether a follower in this history has come to the end of the view, and is still connected.
    pub fn has_waiting_follower(&self, view: &ViewName, history: HistoryId) -> bool {
        let merges = self.live.lock().get(view).cloned().unwrap_or_default();
        merges.iter().filter_map(Weak::upgrade).any(|merge| merge.history() == history)
    }

    /// Forgets the merges of a view that no follower has any more.
    pub fn tidy(&self, view: &ViewName) {
        let mut live = self.live.lock();
        if let Some(merges) = live.get_mut(view) {
            merges.retain(|merge| merge.strong_count() > 0);
            if merges.is_empty() {
                live.remove(view);
            }
        }
    }

    /// A follower calls this whenever it hands out a page, since it may never ask for the next.
    pub fn watch_if_heavy(&self, merge: &Arc<SharedMerge>) {
        if merge.parked_weight().1 > HEAVY_BYTES {
            let mut heavy = self.heavy.lock();
            heavy.entry(Arc::as_ptr(merge).addr()).or_insert_with(|| {
                self.has_heavy.notify_one();
                (Arc::downgrade(merge), None)
            });
        }
    }

    /// Never ends. It sleeps while no merge is heavy.
    pub async fn fold_stalled_merges(&self) {
        let time = &self.context.runner.time;
        loop {
            if self.heavy.lock().is_empty() {
                self.has_heavy.notified().await;
            }
            let watched = std::mem::take(&mut *self.heavy.lock());
            for (address, (weak, turns_before)) in watched {
                let Some(merge) = weak.upgrade() else { continue };
                match merge.parked_weight() {
                    (_, ..=HEAVY_BYTES) => {}
                    (turns, _) if Some(turns) == turns_before => merge.fold(),
                    (turns, _) => drop(self.heavy.lock().insert(address, (weak, Some(turns)))),
                }
            }
            time.sleep_until(Some(time.now().stamp.after(STALL))).await;
        }
    }
}
