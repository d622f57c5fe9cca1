//! Reads the index of runs in the order of their ids, together with the runs that no pack has put there yet.

use std::collections::BTreeMap;

use anabranch_types::{Name, Result, RunKind, StreamId, StreamRef, StreamState};

use super::layer::Layer;
use super::view::View;
use crate::schema::{
    Address, Head, ListedRun, RunBlock, RunListName, block_of, codec, ids_in, keys,
};
use crate::store::{Budget, Direction};

/// About what a run takes in its block.
const LISTED_RUN_BYTES: usize = 64;

/// Which runs are wanted.
pub struct RunFilter<'a> {
    pub namespace: &'a Name,
    pub kinds: Vec<RunKind>,
    /// In the order of [`StreamState::ALL`]. The open runs are then read first, so one that is closed
    /// and packed meanwhile is not missed.
    pub states: Vec<StreamState>,
}

impl RunFilter<'_> {
    pub fn takes(&self, address: &Address, head: &Head) -> bool {
        head.is_run
            && self.states.contains(&head.state)
            && self.kinds.contains(&RunKind::of(&address.stream))
            && address.namespace == *self.namespace
    }
}

/// All the runs from where a scan began to where it ended. Some may have closed, been linked or been
/// deleted since they were listed, so each must be checked against its head.
pub struct RunStretch {
    pub runs: Vec<ListedRun>,
    /// The id to go on beyond, unless the scan came to the end.
    pub ended_at: Option<StreamId>,
}

impl View<'_> {
    /// Finds the first runs beyond an id, about `stride` from each list and layer.
    pub fn scan_runs(
        &self,
        filter: &RunFilter,
        direction: Direction,
        beyond: Option<StreamId>,
        stride: usize,
    ) -> Result<RunStretch> {
        self.check_may_block()?;
        let mut scan = Scan { direction, beyond, stride, runs: BTreeMap::new(), ended_at: None };
        self.for_unpacked_layers(|layer| scan.add_layer(layer, filter));
        for kind in &filter.kinds {
            for state in &filter.states {
                let list = RunListName { namespace: filter.namespace, kind: *kind, state: *state };
                scan.add_list(self, list)?;
            }
        }
        Ok(scan.finish())
    }
}

struct Scan {
    direction: Direction,
    beyond: Option<StreamId>,
    stride: usize,
    /// The key is the run's [rank](Scan::rank).
    runs: BTreeMap<u64, ListedRun>,
    /// The nearest id at which a source was cut short.
    ended_at: Option<StreamId>,
}

impl Scan {
    /// A number that rises in the direction of the scan.
    fn rank(&self, id: StreamId) -> u64 {
        match self.direction {
            Direction::Ascending => id.0,
            Direction::Descending => !id.0,
        }
    }

    fn is_in_range(&self, id: StreamId) -> bool {
        self.beyond.is_none_or(|beyond| self.rank(beyond) < self.rank(id))
            && self.ended_at.is_none_or(|end| self.rank(id) <= self.rank(end))
    }

    fn end_at(&mut self, id: StreamId) {
        if self.ended_at.is_none_or(|end| self.rank(id) < self.rank(end)) {
            self.ended_at = Some(id);
        }
    }

    fn add(&mut self, id: StreamId, stream: &StreamRef) {
        if self.is_in_range(id) {
            self.runs.insert(self.rank(id), ListedRun { id, stream: stream.clone() });
        }
    }

    /// Heads are hashed, so a layer is searched whole. The size of a pack bounds that.
    fn add_layer(&mut self, layer: &Layer, filter: &RunFilter) {
        let heads =
            layer.heads.iter().filter_map(|(address, head)| Some((address, head.as_deref()?)));
        let wanted = heads
            .filter(|(address, head)| filter.takes(address, head) && self.is_in_range(head.id));
        let mut runs: Vec<_> = wanted.map(|(address, head)| (head.id, &address.stream)).collect();
        if runs.len() > self.stride {
            let last = runs.select_nth_unstable_by_key(self.stride, |(id, _)| self.rank(*id)).1.0;
            self.end_at(last);
        }
        runs.into_iter().for_each(|(id, stream)| self.add(id, stream));
    }

    fn add_list(&mut self, view: &View, list: RunListName) -> Result<()> {
        let (low, high) = match self.direction {
            Direction::Ascending => {
                (self.beyond.map(|id| StreamId(id.0.saturating_add(1))), self.ended_at)
            }
            Direction::Descending => {
                (self.ended_at, self.beyond.map(|id| StreamId(id.0.saturating_sub(1))))
            }
        };
        let blocks = low.map_or(0, block_of)..high.map_or(u64::MAX, |id| block_of(id) + 1);
        let range = keys::run_blocks(list).numbers(blocks).range;
        let mut budget = Budget { rows: self.stride + 1, bytes: self.stride * LISTED_RUN_BYTES };
        for (key, stored) in view.scan_packed_towards(self.direction, &range, budget)? {
            codec::open::<RunBlock>(&key, &stored)?
                .iter()
                .for_each(|run| self.add(run.id, &run.stream));
            if !budget.spend(stored.len()) {
                let (first, last) = ids_in(keys::last_number(&key));
                self.end_at(if self.direction == Direction::Ascending { last } else { first });
            }
        }
        Ok(())
    }

    fn finish(mut self) -> RunStretch {
        let runs = std::mem::take(&mut self.runs).into_values();
        RunStretch {
            runs: runs.filter(|run| self.is_in_range(run.id)).collect(),
            ended_at: self.ended_at,
        }
    }
}
