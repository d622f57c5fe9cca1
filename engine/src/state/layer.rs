//! A set of changes. One commit group is a layer, and the journal holds just that: decided
//! effects, which replay with no clock, setting or rule. Layers add up to a larger layer, and a
//! pack writes one of those to the store.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::Range;
use std::sync::LazyLock;

use anabranch_types::{Name, Offset, Result, StreamId};
use bytes::Bytes;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::map::RawEntryApiV1;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::watchers::Subject;
use crate::clock::Stamp;
use crate::schema::codec::{self, growable};
use crate::schema::{Address, FormerRun, Frame, Head, Progress, RowBytes, keys};
use crate::store::{KeyRange, WriteBatch, join_ranges};

/// Keeps the order of arrival, which is about that of its values in memory. A pass over it, to
/// journal or to absorb it, then reads memory in sequence.
type ArrivalMap<K, V> = indexmap::IndexMap<K, V, SharedSeed>;

/// Every layer hashes with the same random seed, so a search through all of them hashes only once.
#[derive(Clone, Copy, Default)]
pub struct SharedSeed;

impl BuildHasher for SharedSeed {
    type Hasher = <RandomState as BuildHasher>::Hasher;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        SEED.build_hasher()
    }
}

/// `None` is a stream that was deleted. A head is boxed so that the table is cheap to grow.
type Heads = ArrivalMap<Address, Option<Box<Head>>>;

#[derive(Default, Serialize, Deserialize)]
pub struct Layer {
    #[serde(with = "growable")]
    pub progress: Progress,
    /// Unlike other rows, heads are hashed and decoded, since every append needs one.
    #[serde(serialize_with = "serialize_heads", deserialize_with = "deserialize_heads")]
    pub heads: Heads,
    pub frames: ArrivalMap<StreamId, Vec<Frame>>,
    pub rows: BTreeMap<RowBytes, Change>,
    pub dropped: HashMap<StreamId, Dropped>,
    /// The same for streams whose forks keep some of their records. These ranges may overlap any others.
    pub dropped_keys: Vec<KeyRange>,
    /// All else that a pack changes in the index of runs follows from the heads.
    pub former_runs: Vec<FormerRun>,
    /// Every stream with this id or a higher one was created in this layer.
    #[serde(skip)]
    pub(super) first_new_id: u64,
    #[serde(skip)]
    absorbed_bytes: usize,
    /// The layer has every frame with a later stamp than this, up to its watermark.
    #[serde(skip)]
    pub(super) begins_after: Stamp,
    /// For each namespace, the heads that published groups have changed, in commit order.
    #[serde(skip)]
    pub(super) touches: HashMap<Name, Vec<Touch>>,
}

pub(super) struct Touch {
    /// An index into the layer's heads.
    pub head: usize,
    /// The group's watermark, which no other group with frames has.
    pub watermark: Stamp,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    /// `None` deletes the row.
    pub value: Option<RowBytes>,
    /// Nothing below this layer has the row, so deleting it needs no tombstone. This is why a job
    /// that is done between two packs leaves nothing in the indexes to scan over.
    pub is_new: bool,
}

/// Space that a pack may reclaim. Heads have already put it out of reach.
#[derive(Clone, Serialize, Deserialize)]
pub enum Dropped {
    Records(Range<Offset>),
    Everything,
}

impl Dropped {
    /// All that is dropped if this follows what was dropped `earlier`.
    pub fn after(self, earlier: Option<Dropped>) -> Dropped {
        match (earlier, self) {
            (Some(Dropped::Records(older)), Dropped::Records(newer)) => {
                Dropped::Records(older.start..newer.end)
            }
            (_, dropped) => dropped,
        }
    }

    /// A chunk goes once its last record is below the floor.
    pub fn keys(&self, stream: StreamId) -> KeyRange {
        match self {
            Dropped::Records(offsets) => keys::chunks(stream).numbers(offsets.clone()).range,
            Dropped::Everything => keys::contents::<()>(stream).all().range,
        }
    }
}

/// The write that deletes some ranges, and puts those of the sorted `rows` that lie in none of them.
pub fn batch_without(
    mut delete_ranges: Vec<KeyRange>,
    mut rows: Vec<(Bytes, Option<Bytes>)>,
) -> WriteBatch {
    delete_ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
    join_ranges(&mut delete_ranges, |_, _| false);
    rows.retain(|(key, _)| !is_in_any(&delete_ranges, key));
    WriteBatch { delete_ranges, rows }
}

/// The ranges are sorted, and do not overlap.
#[inline]
pub fn is_in_any(ranges: &[KeyRange], key: &Bytes) -> bool {
    let ended = ranges.partition_point(|range| range.end <= *key);
    ranges.get(ended).is_some_and(|range| range.contains(key))
}

impl Layer {
    pub fn after(progress: Progress) -> Layer {
        let (begins_after, first_new_id) = (progress.watermark, progress.next_id);
        Layer { progress, begins_after, first_new_id, ..Layer::default() }
    }

    /// An empty layer to follow this one. It will likely touch as many streams, and with room for
    /// them its tables are not rebuilt again and again under the lock that readers need.
    pub fn successor(&self) -> Layer {
        let mut next = Layer::after(self.progress);
        next.heads.reserve(self.heads.len());
        next.frames.reserve(self.frames.len());
        next
    }

    /// Gives a function that finds a stream's head, or its deletion, in any layer.
    pub fn head_finder(address: &Address) -> impl Fn(&Layer) -> Option<&Option<Box<Head>>> {
        let hash = SharedSeed.hash_one(address);
        move |layer| Some(layer.heads.raw_entry_v1().from_key_hashed_nocheck(hash, address)?.1)
    }

    /// Brings the heads of these streams into the processor's cache. With many busy streams, a search
    /// for one head waits for memory four times in a row. In these short loops many such waits overlap.
    pub fn warm_heads<'a, 'b>(
        layers: impl Iterator<Item = &'a Layer>,
        addresses: impl Iterator<Item = &'b Address>,
    ) {
        let mut hashes: Vec<_> = addresses.map(|address| SharedSeed.hash_one(address)).collect();
        let mut found = Vec::with_capacity(hashes.len());
        for layer in layers {
            hashes.retain(|hash| {
                // To compare the address would be to wait for it, and a wrong head does no harm.
                let likely = layer.heads.raw_entry_v1().from_hash(*hash, |_| true);
                found.extend(likely);
                likely.is_none()
            });
        }
        for (address, head) in found {
            let parts = |head: &Head| {
                (head.id, head.state, head.producer.as_ref().map(|producer| producer.sequence))
            };
            black_box((address.stream.as_str().bytes().last(), head.as_deref().map(parts)));
        }
    }

    /// Encodes the layer as the journal's row at `key`.
    pub fn seal(&self, key: &[u8]) -> Result<Bytes> {
        // An estimate spares a pass to measure it, and a vector that has to grow is rare.
        const USUAL_ITEM_BYTES: usize = 192;
        let frames = self.frames.values().flatten();
        let frame_bytes: usize = frames.map(|it| it.entries.len() + USUAL_ITEM_BYTES / 2).sum();
        let items = 1 + self.heads.len() + self.rows.len();
        let mut encoded = Vec::with_capacity(frame_bytes + items * USUAL_ITEM_BYTES);
        codec::encode_into(self, &mut encoded)?;
        Ok(codec::with_checksum(key, encoded))
    }

    /// Absorbs a commit group, and notes for the feed which streams it touched in each namespace.
    pub(super) fn absorb_group(&mut self, mut group: Layer, journal_bytes: usize) {
        if !group.frames.is_empty() {
            let watermark = group.progress.watermark;
            let mut heads = std::mem::take(&mut group.heads).into_iter().peekable();
            while let Some(namespace) = heads.peek().map(|(first, _)| first.namespace.clone()) {
                let touches = self.touches.entry(namespace.clone()).or_default();
                while let Some((address, head)) = heads.next_if(|it| it.0.namespace == namespace) {
                    touches
                        .push(Touch { head: self.heads.insert_full(address, head).0, watermark });
                }
            }
        }
        self.absorb(group, journal_bytes);
    }

    /// Lays a newer layer over this one.
    pub fn absorb(&mut self, newer: Layer, journal_bytes: usize) {
        self.progress = newer.progress;
        self.absorbed_bytes += journal_bytes;
        self.heads.extend(newer.heads);
        self.former_runs.extend(newer.former_runs);
        for (stream, frames) in newer.frames {
            self.absorbed_bytes += frames.len() * size_of::<Frame>();
            match self.frames.entry(stream) {
                indexmap::map::Entry::Occupied(older) => older.into_mut().extend(frames),
                indexmap::map::Entry::Vacant(slot) => drop(slot.insert(frames)),
            }
        }
        newer.rows.into_iter().for_each(|(key, change)| self.change(key, change));
        newer.dropped.into_iter().for_each(|(stream, dropped)| self.drop_contents(stream, dropped));
        self.dropped_keys.extend(newer.dropped_keys);
    }

    pub fn change(&mut self, key: RowBytes, change: Change) {
        match self.rows.entry(key) {
            Entry::Vacant(slot) => drop(slot.insert(change)),
            Entry::Occupied(slot) if slot.get().is_new && change.value.is_none() => {
                drop(slot.remove())
            }
            Entry::Occupied(slot) => slot.into_mut().value = change.value,
        }
    }

    pub fn drop_contents(&mut self, stream: StreamId, dropped: Dropped) {
        let together = dropped.after(self.dropped.remove(&stream));
        self.dropped.insert(stream, together);
    }

    pub fn take_all_but_heads(&mut self) -> Layer {
        let mut rest = std::mem::take(self);
        std::mem::swap(&mut self.heads, &mut rest.heads);
        rest
    }

    /// All that someone may be waiting on among these changes.
    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        let streams = self.heads.keys().map(|it| Subject::stream(&it.namespace, &it.stream));
        let mut last = None;
        let namespaces = self.heads.keys().map(|address| &address.namespace);
        let feeds = namespaces.filter(move |it| last.replace(*it) != Some(*it)).map(Subject::feed);
        let changed_under = |tag: RowBytes| {
            let keys = self.rows.range(tag.clone()..).map(|(key, _)| key);
            keys.take_while(move |key| key.starts_with(&tag))
        };
        let targets =
            changed_under(keys::targets().into_row_bytes()).next().map(|_| Subject::TARGETS);
        let sweeps = changed_under(keys::all_sweeps().into_row_bytes());
        streams
            .chain(feeds)
            .chain(targets)
            .chain(sweeps.map(|key| Subject::sweep(keys::first_number(key))))
    }

    /// An estimate that bounds both the memory that it holds and the journal that it stands for.
    pub fn footprint(&self) -> usize {
        // A tree's nodes are a little over half full.
        const ROW_OVERHEAD_BYTES: usize = 2 * size_of::<(RowBytes, Change)>();
        // A map's entries and index come to about half as much again. Its real capacity can depend
        // on the order of its hashes, which a simulation's seed does not decide.
        const HEAD_BYTES: usize =
            size_of::<Head>() + 3 * size_of::<(Address, Option<Box<Head>>)>() / 2;
        self.absorbed_bytes + self.heads.len() * HEAD_BYTES + self.rows.len() * ROW_OVERHEAD_BYTES
    }
}

#[derive(Serialize, Deserialize)]
struct GrowableHead<H: Serialize>(
    #[serde(with = "growable", bound(deserialize = "H: Deserialize<'de>"))] H,
);

fn serialize_heads<S: Serializer>(heads: &Heads, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(heads.iter().map(|(address, head)| (address, head.as_ref().map(GrowableHead))))
}

fn deserialize_heads<'de, D: Deserializer<'de>>(from: D) -> Result<Heads, D::Error> {
    let heads = Vec::<(Address, Option<GrowableHead<Box<Head>>>)>::deserialize(from)?;
    Ok(heads.into_iter().map(|(address, head)| (address, head.map(|head| head.0))).collect())
}
