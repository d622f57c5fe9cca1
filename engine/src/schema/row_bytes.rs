//! A key or an encoded row, as a layer holds it.

use std::cmp::Ordering;
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Every key and value in the indexes of jobs fits in this many bytes, so a job costs few allocations.
const IN_PLACE_BYTES: usize = 32;

#[derive(Clone, PartialEq, Eq)]
pub struct RowBytes(Place);

/// Bytes are in place whenever they fit, so equal bytes have equal values.
#[derive(Clone, PartialEq, Eq)]
enum Place {
    /// Zeros follow the first `length` bytes.
    Here {
        padded: [u8; IN_PLACE_BYTES],
        length: u8,
    },
    Heap(Vec<u8>),
}

impl Default for RowBytes {
    #[inline]
    fn default() -> RowBytes {
        RowBytes(Place::Here { padded: [0; IN_PLACE_BYTES], length: 0 })
    }
}

impl RowBytes {
    #[inline]
    pub fn push(&mut self, more: &[u8]) {
        if let Place::Here { padded, length } = &mut self.0
            && let Some(room) =
                padded.get_mut(usize::from(*length)..usize::from(*length) + more.len())
        {
            room.copy_from_slice(more);
            *length += more.len() as u8;
        } else {
            self.push_on_heap(more);
        }
    }

    fn push_on_heap(&mut self, more: &[u8]) {
        match &mut self.0 {
            Place::Heap(bytes) => bytes.extend_from_slice(more),
            Place::Here { .. } => self.0 = Place::Heap([&self[..], more].concat()),
        }
    }

    pub fn to_bytes(&self) -> Bytes {
        Bytes::copy_from_slice(self)
    }
}

impl From<&[u8]> for RowBytes {
    #[inline]
    fn from(bytes: &[u8]) -> RowBytes {
        let mut row = RowBytes::default();
        row.push(bytes);
        row
    }
}

impl Deref for RowBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Place::Here { padded, length } => &padded[..usize::from(*length).min(IN_PLACE_BYTES)],
            Place::Heap(bytes) => bytes,
        }
    }
}

/// This is the order of the bytes. The search of a layer does little else than compare, and with their
/// padding two short keys compare as a few numbers.
impl Ord for RowBytes {
    #[inline]
    fn cmp(&self, other: &RowBytes) -> Ordering {
        let (
            Place::Here { padded: ours, length },
            Place::Here { padded: theirs, length: their_length },
        ) = (&self.0, &other.0)
        else {
            return self[..].cmp(&other[..]);
        };
        for (our_word, their_word) in ours.as_chunks().0.iter().zip(theirs.as_chunks().0) {
            if our_word != their_word {
                return u64::from_be_bytes(*our_word).cmp(&u64::from_be_bytes(*their_word));
            }
        }
        length.cmp(their_length)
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
