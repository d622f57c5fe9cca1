//! A key or an encoded row, as a layer holds it.

use std::cmp::Ordering;
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// Every key and value in the indexes of jobs fits in place, so a job costs few allocations.
#[derive(Default, PartialEq, Eq)]
pub struct RowBytes(SmallVec<[u8; 32]>);

impl RowBytes {
    #[inline]
    pub fn push(&mut self, more: &[u8]) {
        self.0.extend_from_slice(more);
    }

    /// Does what [`RowBytes::push`] does, but in a few instructions and without a call to copy.
    #[inline]
    pub fn push_array<const N: usize>(&mut self, more: [u8; N]) {
        self.0.extend(more);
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

/// This is the order of the bytes. Keys mostly differ within their first words, so comparing those in
/// place is faster than a call to `memcmp`, and the search of a layer does little else.
impl Ord for RowBytes {
    #[inline]
    fn cmp(&self, other: &RowBytes) -> Ordering {
        let (mut ours, mut theirs) = (&self[..], &other[..]);
        while let (Some((our_word, our_rest)), Some((their_word, their_rest))) =
            (ours.split_first_chunk(), theirs.split_first_chunk())
        {
            if our_word != their_word {
                return u64::from_be_bytes(*our_word).cmp(&u64::from_be_bytes(*their_word));
            }
            (ours, theirs) = (our_rest, their_rest);
        }
        ours.iter().cmp(theirs)
    }
}

impl PartialOrd for RowBytes {
    fn partial_cmp(&self, other: &RowBytes) -> Option<Ordering> {
        Some(self.cmp(other))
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
            assert_eq!(RowBytes::from(&a[..]).cmp(&b[..].into()), a.cmp(b), "{a:?} and {b:?}");
        }
    }
}
