//! A key or an encoded row, as a layer holds it.

use std::borrow::Borrow;
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// Every key and value in the indexes of jobs fits in place, so a job costs few allocations.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowBytes(SmallVec<[u8; 32]>);

impl RowBytes {
    #[inline]
    pub fn push(&mut self, more: &[u8]) {
        self.0.extend_from_slice(more);
    }

    pub fn to_bytes(&self) -> Bytes {
        Bytes::copy_from_slice(self)
    }
}

/// The derived one would copy byte by byte.
impl Clone for RowBytes {
    #[inline]
    fn clone(&self) -> RowBytes {
        self[..].into()
    }
}

impl From<&[u8]> for RowBytes {
    #[inline]
    fn from(bytes: &[u8]) -> RowBytes {
        RowBytes(SmallVec::from_slice(bytes))
    }
}

impl Deref for RowBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for RowBytes {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for RowBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Serialize for RowBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for RowBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<RowBytes, D::Error> {
        <&[u8]>::deserialize(deserializer).map(RowBytes::from)
    }
}
