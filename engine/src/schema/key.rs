//! Keys that know the type of their value, so that no row is read or written as another's.

use std::marker::PhantomData;
use std::ops::Range;

use anabranch_types::Result;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use super::row_bytes::RowBytes;
use super::tags::Tag;
use crate::store::{KeyRange, Space, Store};

/// A key, or a prefix of keys, whose value is a `V`.
pub struct Key<V> {
    bytes: RowBytes,
    value: PhantomData<fn() -> V>,
}

/// A range of keys whose values are `V`s.
pub struct Keys<V> {
    pub range: KeyRange,
    value: PhantomData<fn() -> V>,
}

impl<V> Key<V> {
    #[inline]
    pub(super) fn tag(tag: Tag) -> Key<V> {
        Key { bytes: RowBytes::default(), value: PhantomData }.fixed([tag as u8])
    }

    /// A key that a scan of `V`s gave.
    pub fn from_scan(bytes: &[u8]) -> Key<V> {
        Key { bytes: bytes.into(), value: PhantomData }
    }

    #[inline]
    pub(super) fn raw(mut self, bytes: &[u8]) -> Key<V> {
        self.bytes.push(bytes);
        self
    }

    #[inline]
    pub(super) fn fixed<const N: usize>(mut self, bytes: [u8; N]) -> Key<V> {
        self.bytes.push(&bytes);
        self
    }

    #[inline]
    pub fn number(self, number: u64) -> Key<V> {
        self.fixed(number.to_be_bytes())
    }

    pub fn name(self, name: &str) -> Key<V> {
        self.raw(name.as_bytes()).fixed([0])
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn as_row_bytes(&self) -> &RowBytes {
        &self.bytes
    }

    pub fn into_row_bytes(self) -> RowBytes {
        self.bytes
    }

    pub fn into_bytes(self) -> Bytes {
        self.bytes.to_bytes()
    }

    /// This key and a value, as the store holds them.
    pub fn row(self, value: &V) -> Result<(Bytes, Option<Bytes>)>
    where
        V: Serialize,
    {
        let sealed = codec::seal(&self.bytes, value)?;
        Ok((self.into_bytes(), Some(sealed)))
    }

    /// Reads the row straight from a store, without the journal's changes to it.
    pub fn read(self, store: &dyn Store) -> Result<Option<V>>
    where
        V: DeserializeOwned,
    {
        let stored = store.get(Space::Packed, &[self.bytes.to_bytes()])?.pop().flatten();
        stored.map(|stored| codec::open(&self.bytes, &stored)).transpose()
    }

    /// Every key that starts with this one.
    pub fn all(&self) -> Keys<V> {
        let mut end = self.bytes.to_vec();
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        if let Some(last) = end.last_mut() {
            *last += 1;
        }
        Keys { range: self.bytes.to_bytes()..end.into(), value: PhantomData }
    }

    /// The keys whose next part is one of `numbers`.
    pub fn numbers(&self, numbers: Range<u64>) -> Keys<V> {
        let bound = |number| self.clone().number(number).into_bytes();
        Keys { range: bound(numbers.start)..bound(numbers.end), value: PhantomData }
    }
}

impl<V> AsRef<[u8]> for Key<V> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<V> Clone for Key<V> {
    fn clone(&self) -> Key<V> {
        Key { bytes: self.bytes.clone(), value: PhantomData }
    }
}

impl<V> Keys<V> {
    /// Leaves out `key` and all before it.
    pub fn after(self, key: &[u8]) -> Keys<V> {
        self.from(&successor(key))
    }

    pub fn from(mut self, key: &[u8]) -> Keys<V> {
        self.range.start = self.range.start.max(Bytes::copy_from_slice(key));
        self
    }

    /// Leaves out `key` and all after it.
    pub fn before(mut self, key: &[u8]) -> Keys<V> {
        self.range.end = self.range.end.min(Bytes::copy_from_slice(key));
        self
    }
}

/// The first key after `key`.
pub fn successor(key: &[u8]) -> Bytes {
    [key, &[0]].concat().into()
}
