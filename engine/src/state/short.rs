//! Bytes that are held in place when they are few.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// Every key in the indexes of jobs fits, so a search of a layer follows no pointer for a key.
const INLINE_BYTES: usize = 32;

#[derive(Default, PartialEq, Eq)]
pub struct Short(SmallVec<[u8; INLINE_BYTES]>);

impl Short {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn to_bytes(&self) -> Bytes {
        Bytes::copy_from_slice(self)
    }
}

impl From<&[u8]> for Short {
    fn from(bytes: &[u8]) -> Short {
        Short(SmallVec::from_slice(bytes))
    }
}

/// The derived one would copy byte by byte.
impl Clone for Short {
    fn clone(&self) -> Short {
        self[..].into()
    }
}

impl Deref for Short {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Short {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for Short {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Serialize for Short {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Short {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Short, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Short::from)
    }
}

/// The derived one would compare byte by byte.
impl Ord for Short {
    fn cmp(&self, other: &Short) -> Ordering {
        self[..].cmp(&other[..])
    }
}

impl PartialOrd for Short {
    fn partial_cmp(&self, other: &Short) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
