//! Reads the layers and the store as one. Memory is always read before the store: a layer leaves
//! memory only after it has been packed, so in that order nothing is missed.

use std::cell::Cell;

use anabranch_types::{Error, Result};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::fetched::Fetched;
use super::layer::Layer;
use super::shared::State;
use crate::clock::Stamp;
use crate::schema::{Address, Head, Key, codec, keys};
use crate::store::{Budget, Direction, KeyRange, Rows, Space, Store};

#[derive(Clone, Copy)]
pub struct View<'a> {
    state: &'a State,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Durable,
    /// The view must not block. A read that needs the store fails, and sets the flag.
    InMemory {
        needs_store: &'a Cell<bool>,
    },
    Transaction(&'a Uncommitted<'a>),
}

/// What a transaction sees beyond the durable state.
pub(super) struct Uncommitted<'a> {
    pub pending: Layer,
    /// The changes that were pending when each isolated part began, outermost first.
    pub enclosing: Vec<Layer>,
    pub unsynced: Option<&'a Layer>,
    pub store: &'a dyn Store,
    pub fetched: Fetched,
}

impl<'a> View<'a> {
    pub fn durable(state: &'a State) -> View<'a> {
        View { state, source: Source::Durable }
    }

    pub(super) fn of_transaction(state: &'a State, uncommitted: &'a Uncommitted<'a>) -> View<'a> {
        View { state, source: Source::Transaction(uncommitted) }
    }

    /// Runs `query` without blocking, or gives `None` if memory alone cannot answer it.
    pub fn try_in_memory<T>(state: &State, query: impl FnOnce(View) -> T) -> Option<T> {
        let needs_store = Cell::new(false);
        let answer = query(View { state, source: Source::InMemory { needs_store: &needs_store } });
        (!needs_store.get()).then_some(answer)
    }

    pub fn get<V: DeserializeOwned>(&self, key: &Key<V>) -> Result<Option<V>> {
        self.recent_row(key).unwrap_or_else(|| self.get_packed(key.as_bytes()))
    }

    /// Gives `None` if no layer has changed the row.
    #[inline]
    fn recent_row<V: DeserializeOwned>(&self, key: &Key<V>) -> Option<Result<Option<V>>> {
        let key = key.as_row_bytes();
        self.newest(|layer| {
            let value = layer.rows.get(key)?.value.as_deref();
            Some(value.map(|value| codec::decode(key, value)).transpose())
        })
    }

    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        Ok(self.get::<()>(&Key::from_scan(key))?.is_some())
    }

    pub fn head(&self, address: &Address) -> Result<Option<Head>> {
        match self.recent_head(address) {
            Some(head) => Ok(head),
            None => self.get_packed(keys::head(address).as_bytes()),
        }
    }

    /// Fetches those of the heads that are not in memory in one call to the store.
    pub fn heads<'b>(
        &self,
        addresses: impl Iterator<Item = &'b Address> + Clone,
    ) -> Result<Vec<Option<Head>>> {
        let recent = addresses.clone().map(|address| self.recent_head(address)).collect();
        self.or_packed(recent, addresses, keys::head)
    }

    /// Does the same for other rows.
    pub fn get_each<V: DeserializeOwned>(&self, keys: &[Key<V>]) -> Result<Vec<Option<V>>> {
        let recent = keys.iter().map(|key| self.recent_row(key).transpose());
        self.or_packed(recent.collect::<Result<_>>()?, keys.iter(), Key::clone)
    }

    /// Fills the gaps in `recent`, which has what the layers say of each of the `wanted` rows.
    fn or_packed<T, V: DeserializeOwned>(
        &self,
        recent: Vec<Option<Option<V>>>,
        wanted: impl Iterator<Item = T>,
        key_of: impl Fn(T) -> Key<V>,
    ) -> Result<Vec<Option<V>>> {
        let missing = wanted.zip(&recent).filter(|(_, recent)| recent.is_none());
        let keys: Vec<_> = missing.map(|(wanted, _)| key_of(wanted).into_bytes()).collect();
        let mut packed = keys.iter().zip(self.get_all_packed(&keys)?);
        let mut next_packed = || {
            let stored = packed.next().and_then(|(key, stored)| Some((key, stored?)));
            stored.map(|(key, stored)| codec::open(key, &stored)).transpose()
        };
        recent.into_iter().map(|recent| recent.map_or_else(&mut next_packed, Ok)).collect()
    }

    /// No record that the view has is stamped later than this.
    pub fn watermark(&self) -> Stamp {
        self.newest(|layer| Some(layer.progress.watermark)).unwrap_or_default()
    }

    /// Gives `None` if no layer has the head, and `Some(None)` if one has deleted it.
    pub(super) fn recent_head(&self, address: &Address) -> Option<Option<Head>> {
        let find = Layer::head_finder(address);
        self.newest(|layer| find(layer).map(|head| head.as_deref().cloned()))
    }

    pub(super) fn is_recent(&self, is_in: impl Fn(&Layer) -> bool) -> bool {
        self.newest(|layer| is_in(layer).then_some(())).is_some()
    }

    fn newest<T>(&self, mut find: impl FnMut(&Layer) -> Option<T>) -> Option<T> {
        if let Some(found) = self.uncommitted().find_map(&mut find) {
            return Some(found);
        }
        let memory = self.state.memory.read();
        find(&memory.active).or_else(|| memory.sealed.iter().find_map(|layer| find(layer)))
    }

    /// Hands over all layers, newest first.
    pub(super) fn with_layers<T>(
        &self,
        read: impl FnOnce(&mut dyn DoubleEndedIterator<Item = &Layer>) -> T,
    ) -> T {
        let memory = self.state.memory.read();
        let sealed = memory.sealed.iter().map(|layer| &**layer);
        read(&mut self.uncommitted().chain([&memory.active]).chain(sealed))
    }

    /// The stamp after which the layer begins that is sealed and not yet in the store, if there is one.
    pub fn pack_under_way(&self) -> Result<Option<Stamp>> {
        let packed = self.get(&keys::checkpoint())?.map_or(0, |progress| progress.group);
        let memory = self.state.memory.read();
        let sealed = memory.sealed.front().filter(|layer| layer.progress.group > packed);
        Ok(sealed.map(|layer| layer.begins_after))
    }

    /// Hands over the layers that the store may lack, newest first.
    pub(super) fn for_unpacked_layers(&self, read: impl FnMut(&Layer)) {
        let memory = self.state.memory.read();
        let packing = memory.sealed.front().map(|layer| &**layer);
        self.uncommitted().chain([&memory.active]).chain(packing).for_each(read);
    }

    #[inline]
    fn uncommitted(&self) -> impl DoubleEndedIterator<Item = &Layer> {
        let (pending, enclosing, unsynced) = match self.source {
            Source::Transaction(own) => (Some(&own.pending), &own.enclosing[..], own.unsynced),
            _ => (None, &[][..], None),
        };
        pending.into_iter().chain(enclosing.iter().rev()).chain(unsynced)
    }

    /// Fails if the view must not block.
    pub(super) fn check_may_block(&self) -> Result<()> {
        if let Source::InMemory { needs_store } = self.source {
            needs_store.set(true);
            return Err(Error::unavailable("this is not in memory"));
        }
        Ok(())
    }

    fn get_packed<V: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<V>> {
        self.check_may_block()?;
        let wanted = || vec![Bytes::copy_from_slice(key)];
        let stored = match self.source {
            Source::Transaction(Uncommitted { store, fetched, .. }) => match fetched.at_hand(key) {
                Some(stored) => stored,
                None => fetched.fetch(*store, wanted())?.pop().flatten(),
            },
            _ => self.state.store.get(Space::Packed, &wanted())?.pop().flatten(),
        };
        stored.map(|stored| codec::open(key, &stored)).transpose()
    }

    /// Reads rows as the store has them, in one call and without the layers' changes.
    pub fn get_all_packed(&self, keys: &[Bytes]) -> Result<Vec<Option<Bytes>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.check_may_block()?;
        match self.source {
            Source::Transaction(Uncommitted { store, fetched, .. }) => {
                let at_hand: Option<_> = keys.iter().map(|key| fetched.at_hand(key)).collect();
                at_hand.map_or_else(|| fetched.fetch(*store, keys.to_vec()), Ok)
            }
            _ => self.state.store.get(Space::Packed, keys),
        }
    }

    pub(super) fn scan_packed(&self, range: &KeyRange, budget: Budget) -> Result<Rows> {
        self.check_may_block()?;
        match self.source {
            Source::Transaction(own) => own.fetched.scan(own.store, range, budget),
            _ => self.state.store.scan(Space::Packed, range, budget),
        }
    }

    /// A scan that descends is for listings, and does not count towards a transaction's work.
    pub(super) fn scan_packed_towards(
        &self,
        direction: Direction,
        range: &KeyRange,
        budget: Budget,
    ) -> Result<Rows> {
        match direction {
            Direction::Ascending => self.scan_packed(range, budget),
            Direction::Descending => {
                self.check_may_block()?;
                self.state.store.scan_backwards(range, budget)
            }
        }
    }

    /// Counts bytes that were decoded towards the work of a transaction.
    pub fn count_decoded(&self, bytes: usize) {
        if let Source::Transaction(own) = self.source {
            own.fetched.count_bytes(bytes);
        }
    }

    /// Counts rows that a rule has read towards its step.
    pub fn count_examined(&self, rows: usize) {
        if let Source::Transaction(own) = self.source {
            own.fetched.count_rows(rows);
        }
    }
}

/// Takes a damaged row as a missing one, for the rows that a reader can do without.
pub fn unless_damaged<T: Default>(read: Result<T>) -> Result<T> {
    read.or_else(|error| if error.is_retryable() { Err(error) } else { Ok(T::default()) })
}
