//! Finds the [junctions](crate::views::junctions) of a view's histories, so that few of them need
//! checkpoints however many trims and deletes there have been.

use anabranch_types::{Name, Result, StreamId};

use super::directory::Directory;
use super::stored_history::StoredHistory;
use crate::clock::Stamp;
use crate::commit::SpaceUse;
use crate::schema::{Address, History, Junction, MergeState, Tally};
use crate::state::{Transaction, unless_damaged};
use crate::views::checkpoints;

/// The histories that were used last keep their checkpoints, since their followers are likely to return.
const SPARED_HISTORIES: usize = 4;
/// A history is compared with this many of those that began next, which differ from it the least.
const TRIED_SUCCESSORS: usize = 2;

/// Gives each older history of a view a junction with a newer one, where it can.
pub async fn retire_histories(
    directory: &Directory,
    namespace: &Name,
    root: StreamId,
) -> Result<()> {
    let (context, runner) = (&directory.context, &directory.context.runner);
    let histories = runner.query(move |view| checkpoints::histories(view, root)).await?;
    let Some(mut left) = histories.filter(|it| it.all.len() > SPARED_HISTORIES) else {
        return Ok(());
    };
    let (all, horizon) = (left.all.clone(), runner.state.progress().watermark);
    let address = Address::new(namespace, left.root.clone());
    let mut replays = Vec::new();
    for (recency, history) in all.iter().rev().enumerate() {
        let stored = StoredHistory { context, namespace, root, history };
        replays.extend(Replay::of(stored, horizon, recency < SPARED_HISTORIES).await?);
    }
    // A junction always leads up this order, so no way through junctions is a circle.
    replays.sort_by_key(|replay| (replay.generation, replay.history().id.0));

    for (index, own) in replays.iter().enumerate().filter(|(_, it)| !it.is_spared) {
        let History { id, limits, .. } = *own.history();
        let is_crowded = left.is_crowded(limits, context.default_limits);
        // A follower that waits can come to a link that parts the two again, and stores no checkpoint there.
        if !is_crowded && directory.has_waiting_follower(&(address.clone(), limits), id) {
            continue;
        }
        let newer = replays[index + 1..].iter().filter(|it| it.history().limits == limits);
        for successor in newer.take(TRIED_SUCCESSORS) {
            let Some(junction) = own.first_junction(successor, is_crowded).await? else { continue };
            let namespace = namespace.clone();
            let store = move |it: &mut Transaction| junction.store(it, &namespace, root, id);
            runner.step(SpaceUse::Frees, store).await?;
            left.all.retain(|history| history.id != id);
            break;
        }
    }
    Ok(())
}

/// A history that has been replayed up to a stamp that is the same for all of a view's.
struct Replay<'a> {
    stored: StoredHistory<'a>,
    horizon: Stamp,
    end: Tally,
    generation: u64,
    is_spared: bool,
}

impl<'a> Replay<'a> {
    async fn of(
        stored: StoredHistory<'a>,
        horizon: Stamp,
        is_spared: bool,
    ) -> Result<Option<Self>> {
        let end = state_at(&stored, horizon, None).await?;
        Ok(end.map(|MergeState { bookmark, generation, .. }| Replay {
            stored,
            horizon,
            end: bookmark.tally,
            generation,
            is_spared,
        }))
    }

    fn history(&self) -> &History {
        self.stored.history
    }

    /// How many items at its end can all still be replayed.
    fn whole_items(&self) -> u64 {
        self.end.count.saturating_sub(self.history().protected_from())
    }

    /// No later removal protects the places before a junction. So unless the view `is_crowded`, the
    /// junction must lie at the first place that is past all drops, or right after it.
    async fn first_junction(&self, successor: &Self, is_crowded: bool) -> Result<Option<Junction>> {
        let (whole, shared) = (self.whole_items(), self.whole_items().min(successor.whole_items()));
        for distance in (whole.saturating_sub(1)..=shared).rev() {
            if let Some(junction) = self.junction_before_end(successor, distance).await? {
                return Ok(Some(junction));
            }
        }
        // Two histories that have met stay together, so this bisects the distance from their end.
        let (mut distances, mut found) = (0..shared.saturating_add(1), None);
        while is_crowded && !distances.is_empty() {
            let distance = distances.start.midpoint(distances.end);
            match self.junction_before_end(successor, distance).await? {
                Some(junction) => (distances.start, found) = (distance + 1, Some(junction)),
                None => distances.end = distance,
            }
        }
        Ok(found)
    }

    /// Gives a junction if the two have the same state this many items before their ends, and the same
    /// items from there on.
    async fn junction_before_end(
        &self,
        successor: &Self,
        distance: u64,
    ) -> Result<Option<Junction>> {
        let count = |replay: &Self| (distance > 0).then(|| replay.end.count - distance);
        let own = state_at(&self.stored, self.horizon, count(self)).await?;
        let other = state_at(&successor.stored, self.horizon, count(successor)).await?;
        let junction = own.zip(other).and_then(|(a, b)| Junction::between(&a, &b, distance == 0));
        Ok(junction.filter(|junction| junction.in_successor(self.end) == successor.end))
    }
}

/// The state after `count` items, or else at the horizon. Gives `None` if the way there is cut.
async fn state_at(
    stored: &StoredHistory<'_>,
    horizon: Stamp,
    count: Option<u64>,
) -> Result<Option<MergeState>> {
    let goal = count.unwrap_or(u64::MAX);
    let Some(mut driver) = stored.at_or_before(goal).await? else { return Ok(None) };
    driver.horizon = Some(horizon);
    let state = async {
        let has_arrived = driver.skip(None, |merge| merge.count() >= goal).await?;
        Ok(Some(driver.settled_state().await?).filter(|_| has_arrived || count.is_none()))
    };
    unless_damaged(state.await)
}
