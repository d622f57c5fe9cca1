//! The commit group that the writer is building. Rules change the log only through this.

use std::ops::Range;

use anabranch_types::{Name, Offset, Result, StreamId, Timestamp};
use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keys::{self, Key};
use super::layer::Change;
use super::{
    Address, Dropped, Encoded, Frame, Fronts, Head, Layer, Origin, Short, State, Target, Topic,
    View, codec,
};
use crate::clock::Stamp;

pub struct Transaction<'a> {
    /// The running time and the wall clock, read once for all requests that are taken together.
    pub now: Stamp,
    pub wall: Timestamp,
    /// The first stamp of this run of the engine.
    pub run_began: Stamp,
    state: &'a State,
    unsynced: Option<&'a Layer>,
    fronts: &'a mut Fronts,
    pending: Layer,
    prefetched: HashMap<Address, Option<Head>>,
    scratch: Vec<u8>,
    changes: u64,
    spoiled: bool,
}

impl<'a> Transaction<'a> {
    pub fn begin(
        state: &'a State,
        unsynced: Option<&'a Layer>,
        fronts: &'a mut Fronts,
        now: Stamp,
        wall: Timestamp,
        run_began: Stamp,
    ) -> Self {
        let mut progress = unsynced.map_or_else(|| state.progress(), |layer| layer.progress);
        progress.group += 1;
        // Ids keep up with the wall clock, so that even a store that was wiped or restored never
        // gives a receiver a job id that it has seen.
        progress.next_id = progress.next_id.max(wall.0);
        let (pending, prefetched) = (Layer::after(progress), HashMap::default());
        Transaction {
            now,
            wall,
            run_began,
            state,
            unsynced,
            fronts,
            pending,
            prefetched,
            scratch: Vec::new(),
            changes: 0,
            spoiled: false,
        }
    }

    /// The group to commit, if anything changed.
    pub fn finish(mut self) -> Option<Layer> {
        self.pending.progress.watermark = self.pending.progress.watermark.max(self.now);
        self.has_changes().then_some(self.pending)
    }

    pub fn has_changes(&self) -> bool {
        self.changes > 0
    }

    /// A measure of the work that has been done.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Runs one request. Rules check first and change afterwards, so a refusal changes nothing.
    /// One that fails midway, on a read of the store, spoils the group: there is no undo.
    pub fn atomically<T>(&mut self, request: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.changes;
        let result = request(self);
        self.spoiled |= result.is_err() && self.changes != before;
        result
    }

    pub fn is_spoiled(&self) -> bool {
        self.spoiled
    }

    pub fn view(&self) -> View<'_> {
        View::of_writer(self.state, &self.pending, self.unsynced)
    }

    /// Fetches, in one call to the store, those of the heads that are not in memory. If that
    /// fails, each request meets the failure, or not, on its own.
    pub fn prefetch<'b>(&mut self, addresses: impl Iterator<Item = &'b Address>) {
        let view = self.view();
        let missing: Vec<_> = addresses.filter(|address| !view.has_recent_head(address)).collect();
        if !missing.is_empty()
            && let Ok(heads) = view.get_packed(missing.iter().copied().map(keys::head))
        {
            self.prefetched.extend(missing.into_iter().cloned().zip(heads));
        }
    }

    pub fn head(&self, address: &Address) -> Result<Option<Head>> {
        self.head_at_hand(address).map_or_else(|| self.view().head(address), Ok)
    }

    /// `None` if it would take a call to the store.
    pub fn head_at_hand(&self, address: &Address) -> Option<Option<Head>> {
        self.view().recent_head(address).or_else(|| self.prefetched.get(address).cloned())
    }

    pub fn get<V: DeserializeOwned>(&self, key: &Key<V>) -> Result<Option<V>> {
        self.view().get(key)
    }

    /// The first row of an index that is consumed from its front, with its key.
    pub fn front<V: DeserializeOwned>(&mut self, index: &Key<V>) -> Result<Option<(Short, V)>> {
        let view = View::of_writer(self.state, &self.pending, self.unsynced);
        let first = self.fronts.first(index, view)?;
        first.map(|(key, value)| Ok((key, codec::decode(&value)?))).transpose()
    }

    /// Makes room for appends to this many more streams.
    pub fn reserve(&mut self, streams: usize) {
        self.pending.heads.reserve(streams);
        self.pending.frames.reserve(streams);
    }

    pub fn allocate_id(&mut self) -> u64 {
        self.pending.progress.next_id += 1;
        self.pending.progress.next_id - 1
    }

    /// The head of a stream that does not exist yet. [`Transaction::put_head`] makes it exist.
    pub fn new_head(&mut self) -> Head {
        Head::new(StreamId(self.allocate_id()), self.wall)
    }

    pub fn put_head(&mut self, address: Address, head: Head) {
        self.changes += 1;
        self.pending.heads.insert(address, Some(Box::new(head)));
    }

    pub fn delete_stream(&mut self, address: Address, id: StreamId) {
        self.changes += 1;
        self.pending.heads.insert(address, None);
        self.pending.drop_contents(id, Dropped::Everything);
    }

    pub fn raise_floor(&mut self, address: Address, mut head: Head, floor: Offset) {
        self.pending.drop_contents(head.id, Dropped::Records(head.floor..floor));
        head.floor = floor;
        self.put_head(address, head);
    }

    pub fn put<V: Serialize>(&mut self, key: Key<V>, value: &V) -> Result<()> {
        self.write(key, value, false)
    }

    /// Puts a row that is known not to exist. Deleting it before the next pack then leaves no trace.
    pub fn insert<V: Serialize>(&mut self, key: Key<V>, value: &V) -> Result<()> {
        self.write(key, value, true)
    }

    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.change(key.as_ref().into(), None, false);
    }

    fn write<V: Serialize>(&mut self, key: Key<V>, value: &V, new: bool) -> Result<()> {
        self.scratch.clear();
        codec::encode_into(value, &mut self.scratch)?;
        self.change(key.as_short().clone(), Some(self.scratch[..].into()), new);
        Ok(())
    }

    fn change(&mut self, key: Short, value: Option<Short>, new: bool) {
        self.changes += 1;
        self.fronts.observe(&key, value.as_ref());
        self.pending.change(key, Change { value, new });
    }

    /// Commits even if nothing else changes, to move the watermark up to the present.
    pub fn tick(&mut self) {
        self.changes += 1;
    }

    /// Whether a reader or a follower is waiting on the stream.
    pub fn is_watched(&self, address: &Address) -> bool {
        self.state.watchers.is_watched(Topic::stream(&address.namespace, &address.stream))
    }

    pub fn wake_workers(&mut self, namespace: &Name, queue: &Name) {
        self.pending.claimable.insert((namespace.clone(), queue.clone()));
    }

    /// Stamps a batch and adds it at the end of a stream, whose head the caller must then put.
    /// `targets` are paired with the index of their entry.
    pub fn append(
        &mut self,
        head: &mut Head,
        mut origin: Option<Origin>,
        mut entries: Encoded,
        mut targets: &[(u32, Target)],
    ) -> Range<Offset> {
        self.changes += 1;
        let stamp = self.now.max(self.pending.progress.watermark.next());
        self.pending.progress.watermark = stamp;
        if head.floor == head.next {
            head.oldest = self.wall;
        }
        let offsets = head.next..head.next + u64::from(entries.count);
        let frames = self.pending.frames.entry(head.id).or_insert_with(|| Vec::with_capacity(1));

        let (mut cuts, mut framed) = (entries.cuts.into_iter(), 0);
        while framed < entries.count {
            let (count, bytes) = match cuts.next() {
                Some((count, size)) => (count, entries.bytes.split_to(size)),
                None => (entries.count - framed, std::mem::take(&mut entries.bytes)),
            };
            framed += count;
            let (own, later) =
                targets.split_at(targets.partition_point(|(index, _)| *index < framed));
            targets = later;
            let frame = Frame {
                first: head.next,
                count,
                stamp,
                time: self.wall,
                origin: origin.clone(),
                targets: own.iter().map(|(_, target)| *target).collect(),
                entries: bytes,
            };
            origin.iter_mut().for_each(|origin| origin.sent = None);
            (head.next, head.bytes) = (frame.next(), head.bytes + frame.size() as u64);
            frames.push(frame);
        }
        head.updated = self.wall;
        offsets
    }
}
