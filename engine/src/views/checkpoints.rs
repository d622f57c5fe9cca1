//! The checkpoints of a root's view. They are a cache: a place that has lost its checkpoint is reached
//! by a replay, unless a trim or a delete has taken the records that lead to it.

use anabranch_types::{Name, Result, StreamId};

use crate::schema::{
    Address, Bookmark, Checkpoint, Histories, History, HistoryId, MergeState, ViewLimits, keys,
};
use crate::state::{Transaction, View, unless_damaged};

/// How many histories have checkpoints. With the bound on each, this keeps any reader from growing the
/// store without end. Those that trims and deletes begin make room by [junctions](super::junctions).
const MAX_HISTORIES: usize = 64;
/// Of those, this many may have other limits than the defaults, so that a reader who varies its limits
/// takes no checkpoint from the others.
const MAX_WITH_OWN_LIMITS: usize = 16;
/// A history's checkpoints take about a byte for each of its items, within these numbers of them.
const FEWEST_CHECKPOINTS: usize = 8;
const MOST_CHECKPOINTS: usize = 512;

/// Why a checkpoint is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A follower has come this far.
    Follower,
    /// The engine has come this far on its way to one of the two below.
    Upkeep,
    /// Records before this place are about to be dropped.
    BeforeDrop,
    /// Links to streams that have items before this place are about to be dropped.
    BeforeUnlink,
}

/// A checkpoint on its way to the writer.
pub struct NewCheckpoint {
    root: Address,
    bookmark: Bookmark,
    generation: u64,
    is_from_start: bool,
    checkpoint: Checkpoint,
    purpose: Purpose,
    default_limits: ViewLimits,
}

pub fn histories(view: View, root: StreamId) -> Result<Option<Histories>> {
    unless_damaged(view.get(&keys::histories(root)))
}

/// A store can go on showing the rows of a root that has been deleted, and they must not be written again.
pub fn of_live_root(view: View, namespace: &Name, root: StreamId) -> Result<Option<Histories>> {
    let Some(histories) = histories(view, root)? else { return Ok(None) };
    let head = unless_damaged(view.head(&Address::new(namespace, histories.root.clone())))?;
    Ok(head.filter(|head| head.id == root).map(|_| histories))
}

/// Those of these streams whose views have checkpoints.
pub fn followed(view: View, namespace: &Name, streams: &[StreamId]) -> Result<Vec<StreamId>> {
    let followed = |id: &StreamId| Ok(of_live_root(view, namespace, *id)?.map(|_| *id));
    streams.iter().map(followed).filter_map(Result::transpose).collect()
}

pub fn history(view: View, root: StreamId, id: HistoryId) -> Result<Option<History>> {
    Ok(histories(view, root)?.and_then(|all| all.all.into_iter().find(|history| history.id == id)))
}

/// The last stored state of a history that is at or before `count`. A consumer's serves as well as any.
pub fn at_or_before(
    view: View,
    root: StreamId,
    history: HistoryId,
    count: u64,
) -> Result<Option<MergeState>> {
    let earlier = keys::view_checkpoints(root, history).all();
    let nearest = view.first(earlier.from(keys::view_checkpoint(root, history, count).as_bytes()));
    unless_damaged(nearest.and_then(|it| it.as_ref().map(Checkpoint::state).transpose()))
}

/// The last state at or before `count` from which a late joiner may go on. It is from the history that
/// followers used last, and no records after it have been dropped.
pub fn to_join(
    view: View,
    root: StreamId,
    limits: ViewLimits,
    count: u64,
) -> Result<Option<MergeState>> {
    let all = histories(view, root)?.map(|histories| histories.all).unwrap_or_default();
    let Some(history) = all.into_iter().rfind(|it| it.is_from_start && it.limits == limits) else {
        return Ok(None);
    };
    let whole_from = history.dropped_before.max(history.unlinked_before);
    let state = at_or_before(view, root, history.id, count)?;
    Ok(state.filter(|state| state.bookmark.tally.count >= whole_from))
}

/// Tells the followers of a view that records which it may hold have been dropped.
pub fn begin_generation(
    transaction: &mut Transaction,
    namespace: &Name,
    root: StreamId,
) -> Result<()> {
    let Some(mut histories) = of_live_root(transaction.view(), namespace, root)? else {
        return Ok(());
    };
    histories.generation = transaction.allocate_id();
    transaction.put(keys::histories(root), &histories)
}

/// Does the same for a wide removal, whose views are too many to tell. Each finds these rows when a follower
/// comes to the gap, and takes their generation as its own with the checkpoint there.
pub fn begin_wide_generation(
    transaction: &mut Transaction,
    namespace: &Name,
    stream: StreamId,
) -> Result<()> {
    let generation = transaction.allocate_id();
    transaction.put(keys::wide_generation_of(namespace, stream), &generation)?;
    transaction.put(keys::wide_generation(namespace), &generation)
}

/// A generation that is no earlier than the removal of the records that a view has lost in `stream`.
pub fn generation_of_loss(
    view: View,
    namespace: &Name,
    root: StreamId,
    stream: StreamId,
) -> Result<u64> {
    let own = histories(view, root)?.map_or(0, |histories| histories.generation);
    let wide = unless_damaged(view.get(&keys::wide_generation_of(namespace, stream)))?;
    let Some(wide) = wide.filter(|wide| *wide > own) else { return Ok(own) };
    // With the namespace's latest, one new history takes in all the gaps that the view has yet to come to.
    Ok(unless_damaged(view.get(&keys::wide_generation(namespace)))?.unwrap_or(0).max(wide))
}

impl NewCheckpoint {
    pub fn new(
        namespace: &Name,
        state: &MergeState,
        purpose: Purpose,
        default_limits: ViewLimits,
    ) -> Result<NewCheckpoint> {
        Ok(NewCheckpoint {
            root: Address::new(namespace, state.root.clone()),
            bookmark: state.bookmark,
            generation: state.generation,
            is_from_start: state.is_from_start,
            checkpoint: Checkpoint::of(state)?,
            purpose,
            default_limits,
        })
    }

    pub fn bytes(&self) -> usize {
        self.checkpoint.size()
    }

    /// Does nothing if the root is gone, or if the history has better checkpoints than this one.
    pub fn store(self, transaction: &mut Transaction) -> Result<()> {
        let Bookmark { root, history: id, limits, tally, .. } = self.bookmark;
        if transaction.head(&self.root)?.is_none_or(|head| head.id != root) {
            return Ok(());
        }
        let none = || Histories { root: self.root.stream.clone(), generation: 0, all: Vec::new() };
        let mut histories = histories(transaction.view(), root)?.unwrap_or_else(none);
        histories.generation = histories.generation.max(self.generation);
        let index = histories.all.iter().position(|history| history.id == id);
        let mut history = match index {
            Some(index) => histories.all.remove(index),
            None if self.purpose != Purpose::Follower => return Ok(()),
            None => History {
                id,
                limits,
                is_from_start: self.is_from_start,
                checkpoints: Vec::new(),
                dropped_before: 0,
                unlinked_before: 0,
                is_successor: false,
                has_junction: unless_damaged(
                    transaction.view().first(keys::junctions(root, id).all()),
                )?
                .is_some(),
            },
        };
        match self.purpose {
            Purpose::BeforeDrop => history.dropped_before = history.dropped_before.max(tally.count),
            Purpose::BeforeUnlink => {
                history.unlinked_before = history.unlinked_before.max(tally.count)
            }
            Purpose::Follower | Purpose::Upkeep => {}
        }
        if let Err(at) = history.checkpoints.binary_search(&tally.count) {
            history.checkpoints.insert(at, tally.count);
            transaction.put(keys::view_checkpoint(root, id, tally.count), &self.checkpoint)?;
        }
        while let Some(count) = history.thin_out(self.checkpoint.size()) {
            transaction.delete(keys::view_checkpoint(root, id, count));
        }

        let place = index.filter(|_| self.purpose != Purpose::Follower);
        histories.all.insert(place.unwrap_or(histories.all.len()), history);
        if let Some(History { id, checkpoints, .. }) = histories.evict(self.default_limits) {
            checkpoints
                .iter()
                .for_each(|count| transaction.delete(keys::view_checkpoint(root, id, *count)));
        }
        transaction.put(keys::histories(root), &histories)
    }
}

impl Histories {
    /// Whether a history with these limits may soon have to make room for a new one.
    pub fn is_crowded(&self, limits: ViewLimits, default_limits: ViewLimits) -> bool {
        let own = self.all.iter().filter(|history| history.limits != default_limits);
        self.all.len() > MAX_HISTORIES * 3 / 4
            || limits != default_limits && own.count() > MAX_WITH_OWN_LIMITS * 3 / 4
    }

    /// Takes out a history if there are too many: of those that would be missed least, the one that has
    /// been unused for longest.
    fn evict(&mut self, default_limits: ViewLimits) -> Option<History> {
        let all = (0..).zip(&self.all);
        let own = all.clone().filter(|(_, history)| history.limits != default_limits);
        let rivals: Vec<_> = match own.clone().count() > MAX_WITH_OWN_LIMITS {
            true => own.collect(),
            false if self.all.len() > MAX_HISTORIES => all.collect(),
            false => return None,
        };
        // Those in the newest eighth are likely to be in use.
        let older = rivals.iter().take(rivals.len() * 7 / 8);
        let (index, _) = older.min_by_key(|(_, it)| (!it.has_junction, it.is_successor))?;
        Some(self.all.remove(*index))
    }
}

impl History {
    /// Trims and deletes keep the places from this count on reachable, as far as those are past them.
    pub fn protected_from(&self) -> u64 {
        self.checkpoints.first().map_or(u64::MAX, |first| self.dropped_before.max(*first))
    }

    /// Whether it has a checkpoint at most `distance` items before `count`.
    pub fn has_checkpoint_near(&self, count: u64, distance: u64) -> bool {
        let earlier = &self.checkpoints[..self.checkpoints.partition_point(|it| *it <= count)];
        earlier.last().is_some_and(|nearest| count - nearest <= distance)
    }

    /// Takes out one checkpoint if there are too many of this size, and gives its count. It leaves the
    /// smallest gap beside its distance from the end, so a resume replays a small part of what it is
    /// about to read.
    fn thin_out(&mut self, bytes: usize) -> Option<u64> {
        let (first, last) = (*self.checkpoints.first()?, *self.checkpoints.last()?);
        let affordable = last.saturating_sub(first) as usize / bytes.max(1);
        if self.checkpoints.len() <= affordable.clamp(FEWEST_CHECKPOINTS, MOST_CHECKPOINTS) {
            return None;
        }
        let relative_gap = |[before, _, after]: &[u64; 3]| {
            after.saturating_sub(*before) as f64 / last.saturating_sub(*before) as f64
        };
        let is_spared = |count| count == self.dropped_before || count == self.unlinked_before;
        let inner = (1..).zip(self.checkpoints.array_windows()).filter(|(_, it)| !is_spared(it[1]));
        let (index, _) = inner.min_by(|a, b| relative_gap(a.1).total_cmp(&relative_gap(b.1)))?;
        Some(self.checkpoints.remove(index))
    }
}
