//! Where one history of a view runs into another.
//!
//! Every trim or delete begins a history, and each later one must checkpoint them all. But past the
//! records that they disagree on, two histories mostly have the same items. The older one then gives up
//! its checkpoints for a [`Junction`], and its places are reached by way of its successor.

use anabranch_types::{Name, Result, StreamId};

use super::checkpoints;
use crate::schema::{
    Bookmark, Delivered, Difference, History, HistoryId, Junction, MergeState, Segment, Tally, keys,
};
use crate::state::{Transaction, View, unless_damaged};

/// The last junction of a history that is at or before `count`. A history has several if followers
/// came back to it after the first.
pub fn at_or_before(
    view: View,
    root: StreamId,
    history: HistoryId,
    count: u64,
) -> Result<Option<Junction>> {
    let earlier = keys::junctions(root, history).all();
    unless_damaged(view.first(earlier.from(keys::junction(root, history, count).as_bytes())))
}

impl Junction {
    /// Gives `None` unless a merge goes on alike from both states. At the present end of the view their
    /// stamps may differ, since all that is still to come is later than both.
    pub fn between(own: &MergeState, successor: &MergeState, is_at_end: bool) -> Option<Junction> {
        let is_alike = (is_at_end || own.now == successor.now)
            && own.tasks == successor.tasks
            && own.segments.iter().map(ahead_of).eq(successor.segments.iter().map(ahead_of))
            && successor.delivered.iter().all(|(id, _)| own.delivered_of(*id).is_some());
        if !is_alike {
            return None;
        }
        let open = own.segments.iter().zip(&successor.segments).filter(|(it, _)| !it.is_root());
        let open = open.map(|(own, other)| (own.id, &own.delivered, Some(&other.delivered)));
        let left = own.delivered.iter().map(|(id, own)| (*id, own, successor.delivered_of(*id)));
        let differences = open.chain(left).map(|(stream, own, other)| Difference {
            stream,
            own: own.range(),
            successor: other.map(Delivered::range),
        });
        Some(Junction {
            tally: own.bookmark.tally,
            successor: successor.bookmark.history,
            successor_tally: successor.bookmark.tally,
            generation: own.generation,
            is_from_start: own.is_from_start,
            now: own.now,
            differences: differences.filter(|it| Some(&it.own) != it.successor.as_ref()).collect(),
        })
    }

    /// What the successor calls a place at or after the junction.
    pub fn in_successor(&self, place: Tally) -> Tally {
        place.rebased(self.tally, self.successor_tally)
    }

    /// Gives up all but a few of the checkpoints of `history`, and stores the junction in their place.
    pub fn store(
        &self,
        transaction: &mut Transaction,
        namespace: &Name,
        root: StreamId,
        history: HistoryId,
    ) -> Result<()> {
        let view = transaction.view();
        let Some(mut histories) = checkpoints::of_live_root(view, namespace, root)? else {
            return Ok(());
        };
        let successor = histories.all.iter_mut().find(|it| it.id == self.successor);
        let Some(successor) = successor else { return Ok(()) };
        successor.is_successor = true;
        let Some(index) = histories.all.iter().position(|it| it.id == history) else {
            return Ok(());
        };
        let History { checkpoints, dropped_before, unlinked_before, has_junction, .. } =
            histories.all.remove(index);

        // The places before the junction are reached from these, until a removal cuts the way there.
        let first = checkpoints.first().copied().filter(|_| !has_junction);
        let kept = [first, Some(dropped_before), Some(unlinked_before.max(dropped_before))];
        for count in checkpoints {
            if count >= self.tally.count || !kept.contains(&Some(count)) {
                transaction.delete(keys::view_checkpoint(root, history, count));
            }
        }
        transaction.put(keys::junction(root, history, self.tally.count), self)?;
        transaction.put(keys::histories(root), &histories)
    }
}

/// A segment without the parts of its past that have no say in what it does next.
fn ahead_of(segment: &Segment) -> Segment {
    Segment {
        delivered: Delivered::continued_from(None, segment.next()),
        // Nobody gives up on the root.
        active: if segment.is_root() { Default::default() } else { segment.active },
        ..segment.clone()
    }
}

/// Turns a state into that of an older history at the same place. `junctions` are those that lead from
/// `bookmark` to the state's own history, in that order.
pub fn restore(mut state: MergeState, junctions: &[Junction], bookmark: Bookmark) -> MergeState {
    let open = state.segments.iter().map(|segment| (segment.id, segment.delivered));
    let mut all: foldhash::HashMap<_, _> = open.chain(state.delivered.drain(..)).collect();
    for junction in junctions.iter().rev() {
        (state.generation, state.is_from_start) = (junction.generation, junction.is_from_start);
        state.now = state.now.max(junction.now);
        for Difference { stream, own, successor } in &junction.differences {
            let is_unchanged = all.get(stream).map(Delivered::range) == *successor;
            let delivered = all.entry(*stream).or_default();
            if is_unchanged {
                (delivered.start, delivered.end) = (own.start, own.end);
            } else if (own.start..=own.end).contains(&delivered.start) {
                delivered.start = own.start;
            }
        }
    }

    let (own_count, other_count) = (bookmark.tally.count, state.bookmark.tally.count);
    for delivered in all.values_mut() {
        for item in [&mut delivered.last_item, &mut delivered.last_replaced_item] {
            if *item > 0 {
                *item = own_count.saturating_sub(other_count.saturating_sub(*item));
            }
        }
    }
    for segment in &mut state.segments {
        segment.delivered = all.remove(&segment.id).unwrap_or(segment.delivered);
    }
    state.delivered.extend(all);
    state.delivered.sort_unstable_by_key(|(id, _)| *id);
    state.bookmark = Bookmark { stamp: state.bookmark.stamp.max(bookmark.stamp), ..bookmark };
    state
}
