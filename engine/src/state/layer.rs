//! A set of changes. One commit group is a layer, and the journal holds just that: decided
//! effects, which replay with no clock, setting or rule. Layers add up to a larger layer, and a
//! pack writes one of those to the store.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use anabranch_types::{Name, Offset, StreamId};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{Address, Frame, Head, Short, Topic, keys};
use crate::clock::Stamp;

/// Keeps the order of arrival, which is about that of its values in memory. A pass over it, to
/// journal or to absorb it, then reads memory in sequence.
type ArrivalMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// How far the log has come.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Commit groups are numbered from 1, without gaps.
    pub group: u64,
    /// Every later batch has a later stamp.
    pub watermark: Stamp,
    pub next_id: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Layer {
    pub progress: Progress,
    /// Hashed and decoded, unlike other rows, since every append needs one. `None` is deleted. Boxed,
    /// so that the table is cheap to grow and to absorb.
    pub heads: ArrivalMap<Address, Option<Box<Head>>>,
    pub frames: ArrivalMap<StreamId, Vec<Frame>>,
    pub rows: BTreeMap<Short, Change>,
    pub dropped: HashMap<StreamId, Dropped>,
    /// The queues that may have a job to give out.
    pub claimable: HashSet<(Name, Name)>,
    #[serde(skip)]
    absorbed_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    /// `None` is deleted.
    pub value: Option<Short>,
    /// Nothing below this layer has the row, so deleting it needs no tombstone. This is why a job
    /// that is done between two packs leaves nothing in the indexes to scan over.
    pub new: bool,
}

/// Space that a pack may reclaim. Heads have already put it out of reach.
#[derive(Clone, Serialize, Deserialize)]
pub enum Dropped {
    Records(Range<Offset>),
    Everything,
}

impl Layer {
    pub fn after(progress: Progress) -> Layer {
        Layer { progress, ..Layer::default() }
    }

    /// Lays a newer layer over this one.
    pub fn absorb(&mut self, newer: Layer, journal_bytes: usize) {
        self.progress = newer.progress;
        self.absorbed_bytes += journal_bytes;
        self.heads.extend(newer.heads);
        for (stream, frames) in newer.frames {
            self.absorbed_bytes += frames.len() * size_of::<Frame>();
            match self.frames.get_mut(&stream) {
                Some(older) => older.extend(frames),
                None => drop(self.frames.insert(stream, frames)),
            }
        }
        newer.rows.into_iter().for_each(|(key, change)| self.change(key, change));
        newer.dropped.into_iter().for_each(|(stream, dropped)| self.drop_contents(stream, dropped));
    }

    pub fn change(&mut self, key: Short, change: Change) {
        match self.rows.entry(key) {
            Entry::Vacant(slot) => drop(slot.insert(change)),
            Entry::Occupied(slot) if slot.get().new && change.value.is_none() => {
                drop(slot.remove())
            }
            Entry::Occupied(slot) => slot.into_mut().value = change.value,
        }
    }

    pub fn drop_contents(&mut self, stream: StreamId, dropped: Dropped) {
        let together = match (self.dropped.remove(&stream), dropped) {
            (Some(Dropped::Records(older)), Dropped::Records(newer)) => {
                Dropped::Records(older.start..newer.end)
            }
            (_, dropped) => dropped,
        };
        self.dropped.insert(stream, together);
    }

    pub fn take_all_but_heads(&mut self) -> Layer {
        let mut rest = std::mem::take(self);
        std::mem::swap(&mut self.heads, &mut rest.heads);
        rest
    }

    pub fn topics(&self) -> impl Iterator<Item = Topic> {
        let streams =
            self.heads.keys().map(|address| Topic::stream(&address.namespace, &address.stream));
        let queues = self.claimable.iter().map(|(namespace, queue)| Topic::queue(namespace, queue));
        let targets =
            Short::from(&[keys::TARGET_TAG][..])..Short::from(&[keys::TARGET_TAG + 1][..]);
        streams.chain(queues).chain(self.rows.range(targets).next().map(|_| Topic::TARGETS))
    }

    /// An estimate that bounds both the memory that it holds and the journal that it stands for.
    pub fn footprint(&self) -> usize {
        // A tree's nodes are a little over half full.
        const ROW_OVERHEAD_BYTES: usize = 2 * size_of::<(Short, Change)>();
        // A map's entries and index come to about half as much again. Its real capacity can depend
        // on the order of its hashes, which a simulation's seed does not decide.
        const HEAD_BYTES: usize =
            size_of::<Head>() + 3 * size_of::<(Address, Option<Box<Head>>)>() / 2;
        self.absorbed_bytes + self.heads.len() * HEAD_BYTES + self.rows.len() * ROW_OVERHEAD_BYTES
    }
}
