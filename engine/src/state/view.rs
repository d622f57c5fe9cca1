//! Reads the layers and the store as one. Memory is always read before the store: a layer leaves
//! memory only after it has been packed, so in that order nothing is missed.

use std::cell::Cell;
use std::ops::Range;

use anabranch_types::{Error, ErrorKind, Offset, Result, StreamId};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::keys::{self, Key};
use super::{Address, Frame, Head, Layer, Logged, State, codec};
use crate::Store;
use crate::store::{Budget, Space};

#[derive(Clone, Copy)]
pub struct View<'a> {
    state: &'a State,
    pending: Option<&'a Layer>,
    /// If set, the view must not block. A read that needs the store fails, and sets this.
    needs_store: Option<&'a Cell<bool>>,
}

impl<'a> View<'a> {
    pub fn durable(state: &'a State) -> View<'a> {
        View { state, pending: None, needs_store: None }
    }

    pub(super) fn with_pending(state: &'a State, pending: &'a Layer) -> View<'a> {
        View { pending: Some(pending), ..View::durable(state) }
    }

    /// Runs `query` without blocking, or gives `None` if memory alone cannot answer it.
    pub fn try_in_memory<T>(state: &State, query: impl FnOnce(View) -> T) -> Option<T> {
        let needs_store = Cell::new(false);
        let answer = query(View { needs_store: Some(&needs_store), ..View::durable(state) });
        (!needs_store.get()).then_some(answer)
    }

    pub(super) fn store(&self) -> Result<&'a dyn Store> {
        if let Some(needs_store) = self.needs_store {
            needs_store.set(true);
            return Err(Error::unavailable("this is not in memory"));
        }
        Ok(&*self.state.store)
    }

    /// Hands over the layers, newest first.
    pub(super) fn with_layers<T>(
        &self,
        read: impl FnOnce(&mut dyn DoubleEndedIterator<Item = &Layer>) -> T,
    ) -> T {
        let memory = self.state.memory.read();
        let sealed = memory.sealed.iter().map(|layer| &**layer);
        read(&mut self.pending.into_iter().chain([&memory.active]).chain(sealed))
    }

    fn newest<T>(&self, mut find: impl FnMut(&Layer) -> Option<T>) -> Option<T> {
        self.with_layers(|layers| layers.filter_map(&mut find).next())
    }

    pub fn get<V: DeserializeOwned>(&self, key: &Key<V>) -> Result<Option<V>> {
        let recent = |layer: &Layer| {
            Some(layer.rows.get(key.as_short())?.value.as_deref().map(codec::decode))
        };
        match self.newest(recent) {
            Some(value) => value.transpose(),
            None => Ok(self.get_packed([key.clone()])?.pop().flatten()),
        }
    }

    pub fn contains(&self, key: Bytes) -> Result<bool> {
        Ok(self.get::<()>(&Key::from_scan(&key))?.is_some())
    }

    pub fn get_packed<V: DeserializeOwned>(
        &self,
        keys: impl IntoIterator<Item = Key<V>>,
    ) -> Result<Vec<Option<V>>> {
        let keys: Vec<Bytes> = keys.into_iter().map(Key::into_bytes).collect();
        let values = self.store()?.get(Space::Packed, &keys)?;
        let decode = |key: &Bytes, stored: Bytes| codec::decode(codec::unseal(key, &stored)?);
        keys.iter()
            .zip(values)
            .map(|(key, stored)| stored.map(|stored| decode(key, stored)).transpose())
            .collect()
    }

    pub fn head(&self, address: &Address) -> Result<Option<Head>> {
        match self.recent_head(address) {
            Some(head) => Ok(head),
            None => Ok(self.get_packed([keys::head(address)])?.pop().flatten()),
        }
    }

    pub(super) fn recent_head(&self, address: &Address) -> Option<Option<Head>> {
        self.newest(|layer| layer.heads.get(address).cloned())
    }

    pub(super) fn has_recent_head(&self, address: &Address) -> bool {
        self.newest(|layer| layer.heads.get(address).map(drop)).is_some()
    }

    /// The first records of `offsets`, which must be retained: at least one, and about `bytes`.
    pub fn records(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Logged>> {
        let frames = self.frames(stream, offsets.clone(), bytes)?;
        let mut records = Vec::with_capacity(frames.len());
        frames.iter().try_for_each(|frame| frame.decode_into(&offsets, &mut records))?;
        Ok(records)
    }

    pub fn record(&self, stream: StreamId, offset: Offset) -> Result<Logged> {
        self.records(stream, offset..offset + 1, 1)?.pop().ok_or_else(|| missing(stream, offset))
    }

    /// The frames that hold the first records of `offsets`: at least one, and about `bytes`.
    pub fn frames(
        &self,
        stream: StreamId,
        offsets: Range<Offset>,
        bytes: usize,
    ) -> Result<Vec<Frame>> {
        let mut run = Run { frames: Vec::new(), wanted: offsets, budget: Budget::bytes(bytes) };
        self.with_layers(|layers| {
            for frames in layers.rev().filter_map(|layer| layer.frames.get(&stream)) {
                let skipped = frames.partition_point(|frame| frame.next() <= run.wanted.start);
                run.extend(frames[skipped..].iter().cloned());
            }
        });
        if run.frames.is_empty() && !run.wanted.is_empty() {
            // Damage further on must not hide the records before it.
            let read = self.read_chunks(stream, &mut run, Budget::bytes(bytes));
            match read {
                Err(error) if *error.kind() != ErrorKind::Corrupt => return Err(error),
                Err(_) if run.frames.is_empty() => {
                    self.read_chunks(stream, &mut run, Budget::rows(1))?
                }
                _ => {}
            }
            if run.frames.is_empty() {
                return Err(missing(stream, run.wanted.start));
            }
        }
        Ok(run.frames)
    }

    fn read_chunks(&self, stream: StreamId, run: &mut Run, budget: Budget) -> Result<()> {
        let chunks = keys::chunks(stream).numbers(run.wanted.start..Offset::MAX);
        for (key, stored) in self.store()?.scan(Space::Packed, &chunks.range, budget)? {
            // What has been read is used, or the next call would read it again.
            run.budget = Budget::bytes(usize::MAX);
            let start = run.wanted.start;
            run.extend(
                Frame::decode_chunk(&key, &stored)?.skip_while(|frame| frame.next() <= start),
            );
        }
        Ok(())
    }
}

/// Collects an unbroken run of frames.
struct Run {
    frames: Vec<Frame>,
    wanted: Range<Offset>,
    budget: Budget,
}

impl Run {
    fn extend(&mut self, frames: impl Iterator<Item = Frame>) {
        for frame in frames {
            if self.wanted.is_empty() || frame.first > self.wanted.start {
                return;
            }
            let has_room = self.budget.spend(frame.size());
            self.wanted.start = if has_room { frame.next() } else { self.wanted.end };
            self.frames.push(frame);
        }
    }
}

fn missing(stream: StreamId, offset: Offset) -> Error {
    Error::corrupt(format!(
        "the store is damaged: record {offset} of stream id {} is missing",
        stream.0
    ))
}
