//! Reads the layers and the store as one. Memory is always read before the store: a layer leaves
//! memory only after it has been packed, so in that order nothing is missed.

use std::cell::Cell;

use anabranch_types::{Error, Result};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::keys::{self, Key};
use super::{Address, Head, Layer, State, codec};
use crate::Store;
use crate::store::Space;

#[derive(Clone, Copy)]
pub struct View<'a> {
    state: &'a State,
    /// What only the writer sees, newest first.
    undurable: [Option<&'a Layer>; 2],
    /// If set, the view must not block. A read that needs the store fails, and sets this.
    needs_store: Option<&'a Cell<bool>>,
}

impl<'a> View<'a> {
    pub fn durable(state: &'a State) -> View<'a> {
        View { state, undurable: [None; 2], needs_store: None }
    }

    pub(super) fn of_writer(
        state: &'a State,
        pending: &'a Layer,
        unsynced: Option<&'a Layer>,
    ) -> View<'a> {
        View { undurable: [Some(pending), unsynced], ..View::durable(state) }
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
        read(&mut self.undurable.into_iter().flatten().chain([&memory.active]).chain(sealed))
    }

    /// The same, without the layers that the store is known to have.
    pub(super) fn for_unpacked_layers(&self, read: impl FnMut(&Layer)) {
        let memory = self.state.memory.read();
        let packing = memory.sealed.front().map(|layer| &**layer);
        self.undurable.into_iter().flatten().chain([&memory.active]).chain(packing).for_each(read);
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
        self.newest(|layer| layer.heads.get(address).map(|head| head.as_deref().cloned()))
    }

    pub(super) fn has_recent_head(&self, address: &Address) -> bool {
        self.newest(|layer| layer.heads.get(address).map(drop)).is_some()
    }
}
