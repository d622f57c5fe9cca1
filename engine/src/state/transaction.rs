//! The commit group that the writer is building. Rules change the log only through this.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anabranch_types::{Offset, Result, StreamId};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::fetched::Fetched;
use super::first_rows::FirstRows;
use super::layer::{Change, Dropped, Layer};
use super::shared::{Backlog, State};
use super::view::{Uncommitted, View};
use super::watchers::Subject;
use crate::clock::{Moment, Stamp};
use crate::meters::Meters;
use crate::schema::{
    Address, Batch, Chore, FormerRun, Frame, Head, Key, ListedRun, Origin, QueueName, RowBytes,
    Target, Waiters, WakePass, codec, keys,
};
use crate::store::{KeyRange, Store};

pub struct Transaction<'a> {
    /// The clock is read once for all requests that are taken together.
    pub now: Moment,
    pub(super) state: &'a State,
    pub(super) uncommitted: Uncommitted<'a>,
    first_rows: &'a mut FirstRows,
    woken: BTreeMap<QueueName, Wake>,
    scratch: Vec<u8>,
    changes: u64,
    pub(super) step_began: u64,
    is_spoiled: bool,
    pub(super) is_rehearsal: bool,
}

/// Which of the requests that wait in a line are to be tried again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wake {
    /// The longest waiting goes first, until one has to go on waiting.
    InTurn,
    All,
}

impl<'a> Transaction<'a> {
    /// Begins the writer's next group, on top of the one that is being synced, if any.
    pub fn begin(
        state: &'a State,
        unsynced: Option<&'a Layer>,
        first_rows: &'a mut FirstRows,
        now: Moment,
    ) -> Self {
        Transaction::reading(&*state.store_for_commits, state, unsynced, first_rows, now)
    }

    pub(super) fn reading(
        store: &'a dyn Store,
        state: &'a State,
        unsynced: Option<&'a Layer>,
        first_rows: &'a mut FirstRows,
        now: Moment,
    ) -> Self {
        let (mut progress, seals) = {
            let memory = state.memory.read();
            (unsynced.unwrap_or(&memory.active).progress, memory.seals)
        };
        progress.group = progress.group.saturating_add(1);
        // Ids keep up with the wall clock, so that even a store that was wiped or restored never
        // gives a receiver a job id that it has seen.
        progress.next_id = progress.next_id.max(now.wall.0);
        let (pending, fetched) = (Layer::after(progress), Fetched::new(seals));
        Transaction {
            now,
            state,
            uncommitted: Uncommitted { pending, enclosing: Vec::new(), unsynced, store, fetched },
            first_rows,
            woken: BTreeMap::new(),
            scratch: Vec::new(),
            changes: 0,
            step_began: 0,
            is_spoiled: false,
            is_rehearsal: false,
        }
    }

    /// Gives the group to commit, if anything changed.
    pub fn finish(self) -> Option<Layer> {
        let (has_changes, mut layer) = (self.has_changes(), self.uncommitted.pending);
        let progress = &mut layer.progress;
        progress.watermark = progress.watermark.max(self.now.stamp);
        if self.now.steady >= progress.steady {
            (progress.steady, progress.lead) = (self.now.steady, self.now.lead());
        }
        has_changes.then_some(layer)
    }

    pub fn has_changes(&self) -> bool {
        self.changes > 0
    }

    /// How many rows, heads and batches have been written.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn backlog(&self) -> Backlog {
        self.state.backlog()
    }

    /// Runs one request. Rules check first and change afterwards, so a refusal changes nothing.
    /// One that fails midway, on a read of the store, spoils the whole group.
    pub fn atomically<T>(&mut self, request: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.changes;
        let result = request(self);
        self.is_spoiled |= result.is_err() && self.changes != before;
        result
    }

    /// Runs `part` on a layer of its own, which is thrown away if it fails. That costs a second pass
    /// over its changes, so it is for timers and steps, whose failure must not fail any request.
    pub fn isolated<T>(&mut self, part: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Uncommitted { pending, enclosing, .. } = &mut self.uncommitted;
        enclosing.push(std::mem::replace(pending, Layer::after(pending.progress)));
        let (changes, was_spoiled) = (self.changes, self.is_spoiled);
        let result = part(self);

        let Uncommitted { pending, enclosing, .. } = &mut self.uncommitted;
        let own = std::mem::replace(pending, enclosing.pop().unwrap_or_default());
        if result.is_ok() {
            pending.absorb(own, 0);
        } else if self.changes != changes {
            (self.changes, self.is_spoiled) = (changes, was_spoiled);
            self.first_rows.clear();
        }
        result
    }

    /// Gives `None` in a rehearsal, whose changes count for nothing.
    pub fn meters(&self) -> Option<&Meters> {
        (!self.is_rehearsal).then_some(&self.state.meters)
    }

    pub fn is_spoiled(&self) -> bool {
        self.is_spoiled
    }

    pub fn view(&self) -> View<'_> {
        View::of_transaction(self.state, &self.uncommitted)
    }

    pub fn get<V: DeserializeOwned>(&self, key: &Key<V>) -> Result<Option<V>> {
        self.view().get(key)
    }

    pub fn head(&self, address: &Address) -> Result<Option<Head>> {
        self.view().head(address)
    }

    /// Gives `None` if the head is in no layer, and so would have to be fetched.
    pub fn recent_head(&self, address: &Address) -> Option<Option<Head>> {
        self.view().recent_head(address)
    }

    /// Fetches, in one call to the store, those of the heads that are not in memory.
    pub fn prefetch_heads<A: AsRef<Address>>(&self, addresses: impl Iterator<Item = A>) {
        let view = self.view();
        let is_missing = |address: &A| {
            let find = Layer::head_finder(address.as_ref());
            !view.is_recent(|layer| find(layer).is_some())
        };
        self.fetch(addresses.filter(is_missing).map(|it| keys::head(it.as_ref()).into_bytes()));
    }

    /// Does the same for other rows.
    pub fn prefetch<V>(&self, keys: impl Iterator<Item = Key<V>>) {
        self.fetch(keys.filter(|key| !self.is_in_memory(key)).map(Key::into_bytes));
    }

    pub fn is_in_memory<V>(&self, key: &Key<V>) -> bool {
        self.view().is_recent(|layer| layer.rows.contains_key(key.as_row_bytes()))
    }

    /// If the call fails, each rule meets the failure, or not, when it reads its own row.
    fn fetch(&self, keys: impl Iterator<Item = Bytes>) {
        let Uncommitted { store, fetched, .. } = &self.uncommitted;
        let missing: Vec<_> = keys.filter(|key| fetched.at_hand(key).is_none()).collect();
        if missing.len() > 1 {
            let _ = fetched.fetch(*store, missing);
        }
    }

    /// The key of the first row of an index that is consumed from its front.
    pub fn first_key<V>(&mut self, index: &Key<V>) -> Result<Option<&RowBytes>> {
        let view = View::of_transaction(self.state, &self.uncommitted);
        Ok(self.first_rows.first(index, view)?.map(|(key, _)| key))
    }

    /// The value of that row.
    pub fn first_value<V: DeserializeOwned>(&mut self, index: &Key<V>) -> Result<Option<V>> {
        let view = View::of_transaction(self.state, &self.uncommitted);
        let first = self.first_rows.first(index, view)?;
        first.map(|(key, value)| codec::decode(key, value)).transpose()
    }

    /// The values of up to `most` of its first rows. There may be more although this gives fewer.
    pub fn first_values<V: DeserializeOwned>(
        &mut self,
        index: &Key<V>,
        most: usize,
    ) -> Result<Vec<V>> {
        self.first_key(index)?;
        self.first_rows
            .at_hand(index)
            .take(most)
            .map(|(key, value)| codec::decode(key, value))
            .collect()
    }

    /// Notes that such an index has no rows, which spares a scan over all that it once had.
    pub fn note_empty<V>(&mut self, index: &Key<V>) {
        self.first_rows.note_empty(index);
    }

    /// Makes room for appends to this many more streams.
    pub fn reserve(&mut self, streams: usize) {
        self.uncommitted.pending.heads.reserve(streams);
        self.uncommitted.pending.frames.reserve(streams);
    }

    /// Makes the appends to these streams, which are about to follow, wait less for memory.
    pub fn warm_heads<'b>(&self, streams: impl Iterator<Item = &'b Address>) {
        self.view().with_layers(|layers| Layer::warm_heads(layers, streams));
    }

    pub fn allocate_id(&mut self) -> u64 {
        let next_id = &mut self.uncommitted.pending.progress.next_id;
        std::mem::replace(next_id, next_id.saturating_add(1))
    }

    /// The head of a stream that does not exist yet. [`Transaction::put_head`] makes it exist.
    pub fn new_head(&mut self, address: &Address) -> Head {
        let is_run = !address.stream.is_reserved();
        Head { is_run, ..Head::new(StreamId(self.allocate_id()), self.now.wall) }
    }

    /// Takes a stream out of the index of runs, if it is there. The caller then puts the head or
    /// deletes the stream.
    pub fn unlist_run(&mut self, address: &Address, head: &mut Head) {
        if std::mem::take(&mut head.is_run) {
            let run = ListedRun { id: head.id, stream: address.stream.clone() };
            let former = FormerRun { namespace: address.namespace.clone(), run, state: head.state };
            self.uncommitted.pending.former_runs.push(former);
        }
    }

    /// Every close comes through here, so this is where the jobs that wait for one are sent word.
    pub fn put_head(&mut self, address: Address, mut head: Head) {
        if head.waiters == Waiters::Waiting && head.is_closed() {
            head.waiters = Waiters::BeingWoken;
            let pass = Chore::Wake(WakePass::new(address.clone(), head.id));
            self.is_spoiled |= self.schedule_now(&pass).is_err();
        }
        self.changes += 1;
        self.uncommitted.pending.heads.insert(address, Some(Box::new(head)));
    }

    pub fn delete_stream(&mut self, address: Address, id: StreamId) {
        self.changes += 1;
        self.uncommitted.pending.heads.insert(address, None);
        self.uncommitted.pending.drop_contents(id, Dropped::Everything);
    }

    /// Deletes a stream, and leaves its chunks for its forks.
    pub fn delete_forked_stream(&mut self, address: Address, id: StreamId) {
        self.uncommitted.pending.heads.insert(address, None);
        let (all, chunks) = (Dropped::Everything.keys(id), keys::chunks(id).all().range);
        self.drop_keys(all.start..chunks.start);
        self.drop_keys(chunks.end..all.end);
    }

    /// Gives back the space of rows that will never be read or written again.
    pub fn drop_keys(&mut self, keys: KeyRange) {
        self.changes += 1;
        self.uncommitted.pending.dropped_keys.push(keys);
    }

    /// The chunks below the floor stay if the stream has been forked.
    pub fn raise_floor(&mut self, address: Address, mut head: Head, floor: Offset) {
        if !head.is_forked {
            self.uncommitted.pending.drop_contents(head.id, Dropped::Records(head.floor..floor));
        }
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

    /// Puts a row that is encoded already.
    pub fn put_encoded<V>(&mut self, key: Key<V>, encoded: &[u8]) {
        self.change(key.into_row_bytes(), Some(encoded.into()), false);
    }

    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.change(key.as_ref().into(), None, false);
    }

    /// Has a chore done once `wait` has passed.
    pub fn schedule(&mut self, chore: &Chore, wait: Duration) -> Result<()> {
        let key = keys::chore(chore.lane(), self.now.steady.after(wait), self.allocate_id());
        self.insert(key, chore)
    }

    pub fn schedule_now(&mut self, chore: &Chore) -> Result<()> {
        self.schedule(chore, Duration::ZERO)
    }

    fn write<V: Serialize>(&mut self, key: Key<V>, value: &V, is_new: bool) -> Result<()> {
        self.scratch.clear();
        codec::encode_into(value, &mut self.scratch)?;
        self.change(key.into_row_bytes(), Some(self.scratch[..].into()), is_new);
        Ok(())
    }

    fn change(&mut self, key: RowBytes, value: Option<RowBytes>, is_new: bool) {
        self.changes += 1;
        self.first_rows.observe(&key, value.as_ref());
        self.uncommitted.pending.change(key, Change { value, is_new });
    }

    /// Commits even if nothing else changes, to move the watermark up to the present.
    pub fn tick(&mut self) {
        self.changes += 1;
    }

    /// Whether a reader or a follower is waiting on the stream.
    pub fn is_watched(&self, address: &Address) -> bool {
        self.state.watchers.is_watched(Subject::stream(&address.namespace, &address.stream))
    }

    /// Has the writer try again, in this same commit, the claims that wait on a queue.
    pub fn wake_line(&mut self, queue: QueueName, wake: Wake) {
        let woken = self.woken.entry(queue).or_insert(wake);
        *woken = wake.max(*woken);
    }

    pub fn take_woken_line(&mut self) -> Option<(QueueName, Wake)> {
        self.woken.pop_first()
    }

    /// Gives a stamp that is later than any before it.
    #[inline]
    pub fn take_stamp(&mut self) -> Stamp {
        let watermark = &mut self.uncommitted.pending.progress.watermark;
        *watermark = self.now.stamp.max(watermark.next());
        *watermark
    }

    /// Stamps a batch and adds it at the end of a stream, whose head the caller must then put.
    /// `targets` are paired with the index of their entry.
    pub fn append(
        &mut self,
        head: &mut Head,
        mut origin: Option<Origin>,
        mut batch: Batch,
        mut targets: &[(u32, Target)],
    ) -> Range<Offset> {
        self.changes += 1;
        let stamp = self.take_stamp();
        let (pending, time) = (&mut self.uncommitted.pending, self.now.wall);
        if head.floor == head.next {
            head.oldest = time;
        }
        let first = head.next;
        let frames = pending.frames.entry(head.id).or_insert_with(|| Vec::with_capacity(1));

        let (mut cuts, mut framed) = (batch.cuts.into_iter(), 0);
        while framed < batch.count {
            let (count, entries) = match cuts.next() {
                Some((count, bytes)) => (count, batch.bytes.split_to(bytes)),
                None => (batch.count - framed, std::mem::take(&mut batch.bytes)),
            };
            framed += count;
            let own_targets;
            (own_targets, targets) =
                targets.split_at(targets.partition_point(|(index, _)| *index < framed));
            // Only a batch's first frame says how it was sent.
            let later = origin.as_ref().filter(|_| framed < batch.count);
            let later = later.map(|origin| Origin { sent: None, ..origin.clone() });
            let frame = Frame {
                first: head.next,
                count,
                stamp,
                time,
                origin: std::mem::replace(&mut origin, later),
                targets: own_targets.iter().map(|(_, target)| *target).collect(),
                entries,
            };
            (head.next, head.bytes) =
                (frame.next(), head.bytes.saturating_add(frame.size() as u64));
            frames.push(frame);
        }
        (head.updated, head.last_stamp) = (time, stamp);
        first..head.next
    }
}
