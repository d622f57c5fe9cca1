//! Bytes that are held in place when they are few.

use std::cmp::Ordering;
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Every key in the indexes of jobs fits, so a search of a layer compares words, and follows no
/// pointer to do it.
const INLINE_BYTES: usize = 32;

#[derive(Clone, PartialEq, Eq)]
pub enum Short {
    /// Filled up with zeros.
    Inline([u8; INLINE_BYTES], u8),
    Heap(Vec<u8>),
}

impl Short {
    pub const EMPTY: Short = Short::Inline([0; INLINE_BYTES], 0);

    #[inline]
    pub fn push(&mut self, more: &[u8]) {
        match self {
            Short::Inline(bytes, len) if usize::from(*len) + more.len() <= INLINE_BYTES => {
                bytes[usize::from(*len)..][..more.len()].copy_from_slice(more);
                *len += more.len() as u8;
            }
            Short::Inline(..) => *self = Short::Heap([&self[..], more].concat()),
            Short::Heap(bytes) => bytes.extend_from_slice(more),
        }
    }

    pub fn to_bytes(&self) -> Bytes {
        Bytes::copy_from_slice(self)
    }
}

impl From<&[u8]> for Short {
    #[inline]
    fn from(bytes: &[u8]) -> Short {
        let mut short = Short::EMPTY;
        short.push(bytes);
        short
    }
}

impl Deref for Short {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Short::Inline(bytes, len) => &bytes[..usize::from(*len)],
            Short::Heap(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Short {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The order of the bytes.
impl Ord for Short {
    #[inline]
    fn cmp(&self, other: &Short) -> Ordering {
        fn words(bytes: &[u8; INLINE_BYTES]) -> impl Iterator<Item = u64> {
            bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes)
        }
        match (self, other) {
            (Short::Inline(a, a_len), Short::Inline(b, b_len)) => {
                words(a).cmp(words(b)).then(a_len.cmp(b_len))
            }
            _ => self[..].cmp(&other[..]),
        }
    }
}

impl PartialOrd for Short {
    fn partial_cmp(&self, other: &Short) -> Option<Ordering> {
        Some(self.cmp(other))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_sorts_as_its_bytes_do() {
        let ends: [&[u8]; 5] = [&[], &[0], &[0, 0], &[0, 1], &[255]];
        let starts = [0, 7, 8, 30, 31, 32].map(|len| vec![0; len]);
        let all: Vec<_> =
            starts.iter().flat_map(|start| ends.map(|end| [start, end].concat())).collect();
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            assert_eq!(Short::from(&a[..]).cmp(&b[..].into()), a.cmp(b), "{a:?} and {b:?}");
        }
    }
}
