//! How a row is stored: as postcard, followed by a CRC32 of its key and those bytes.
//!
//! # Adding a field
//!
//! Postcard writes fields in order and without names, and a row is read here as if zeros followed
//! it. So a row gains a field at its end, and in an older row that field reads as `None`, `false`,
//! 0 or empty. An enum gains a variant at its end. A struct inside a row can gain a field in the
//! same way only if it is marked [`growable`]. Nothing is ever removed or reordered.

use anabranch_types::{Appender, Error, Result};
use bytes::Bytes;
use postcard::de_flavors::Flavor;
use serde::{Deserialize, Serialize};

pub const CHECKSUM_BYTES: usize = 4;
/// How many zeros follow a row. With no end to them, a damaged length would never stop a decoder.
const PADDING_BYTES: usize = 256;

pub fn encode_into(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) -> Result<()> {
    postcard::serialize_with_flavor(value, Appender(bytes))
        .map_err(|error| Error::invalid(format!("a value cannot be encoded: {error}")))
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes).map(|()| bytes)
}

/// Decodes the row at `key`, whose checksum has been checked or which has not been stored yet.
pub fn decode<'a, T: Deserialize<'a>>(key: &[u8], encoded: &'a [u8]) -> Result<T> {
    decode_padded(encoded).map_err(|error| undecodable(key, error))
}

/// Decodes a value that cannot grow from the front of `bytes`, and moves `bytes` past it.
#[inline]
pub fn take<'a, T: Deserialize<'a>>(key: &[u8], bytes: &mut &'a [u8]) -> Result<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).map_err(|error| undecodable(key, error))?;
    Ok(value)
}

/// Checks and decodes a row from the store.
pub fn open<'a, T: Deserialize<'a>>(key: &[u8], stored: &'a [u8]) -> Result<T> {
    decode(key, unseal(key, stored)?)
}

/// Encodes a row for the store.
pub fn seal(key: &[u8], value: &impl Serialize) -> Result<Bytes> {
    Ok(with_checksum(key, encode(value)?))
}

/// Makes a row for the store of one that is encoded already.
pub fn seal_encoded(key: &[u8], encoded: &[u8]) -> Bytes {
    let mut bytes = Vec::with_capacity(encoded.len() + CHECKSUM_BYTES);
    bytes.extend_from_slice(encoded);
    with_checksum(key, bytes)
}

/// Does the same without a copy, if `encoded` has room for [`CHECKSUM_BYTES`] more.
pub fn with_checksum(key: &[u8], mut encoded: Vec<u8>) -> Bytes {
    encoded.extend(checksum(key, &encoded));
    encoded.into()
}

/// Checks a row from the store, and gives what was encoded.
pub fn unseal<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8]> {
    match stored.split_last_chunk() {
        Some((value, sum)) if *sum == checksum(key, value) => Ok(value),
        _ => Err(damaged(key, "fails its checksum")),
    }
}

#[cold]
pub fn damaged(key: &[u8], how: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the store is damaged: the value at key {} {how}", key.escape_ascii()))
}

#[cold]
fn undecodable(key: &[u8], cause: postcard::Error) -> Error {
    damaged(key, format_args!("cannot be decoded: {cause}"))
}

/// What follows a value in its row.
pub fn checksum(key: &[u8], value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

fn decode_padded<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> postcard::Result<T> {
    let padded = Padded { bytes, zeros: PADDING_BYTES };
    T::deserialize(&mut postcard::Deserializer::from_flavor(padded))
}

/// Gives postcard a row's bytes, and then zeros.
struct Padded<'a> {
    bytes: &'a [u8],
    zeros: usize,
}

impl<'a> Flavor<'a> for Padded<'a> {
    type Remainder = ();
    type Source = &'a [u8];

    #[inline]
    fn pop(&mut self) -> postcard::Result<u8> {
        if let Some(byte) = self.bytes.split_off_first() {
            return Ok(*byte);
        }
        self.zeros = self.zeros.checked_sub(1).ok_or(postcard::Error::DeserializeUnexpectedEnd)?;
        Ok(0)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.bytes.len())
    }

    #[inline]
    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.bytes.split_off(..count).ok_or(postcard::Error::DeserializeUnexpectedEnd)
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Marks a struct inside a row, with `#[serde(with = "growable")]`, as one that can gain a field.
/// It is stored behind its length, so that its end is known as a row's is.
pub mod growable {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<T: Serialize, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        let length = postcard::experimental::serialized_size(value).map_err(ser::Error::custom)?;
        (length, value).serialize(to)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        super::decode_padded(<&[u8]>::deserialize(from)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row<Inner: Serialize + for<'a> Deserialize<'a>, Added> {
        #[serde(with = "growable")]
        inner: Inner,
        name: String,
        added: Added,
    }

    #[test]
    fn fields_that_a_row_and_a_struct_inside_it_have_gained_read_as_unset() {
        type Added = (Option<String>, bool, u64, Duration, Vec<u32>, String);
        let old = seal(b"key", &Row { inner: (7u32,), name: "old".into(), added: () }).unwrap();
        let new: Row<(u32, Added), Added> = open(b"key", &old).unwrap();
        let unset = Added::default;
        assert_eq!(new, Row { inner: (7, unset()), name: "old".into(), added: unset() });
    }

    #[test]
    fn a_length_that_runs_past_the_row_is_an_error_that_names_its_key() {
        let endless = seal(b"the-key", &u64::MAX).unwrap();
        let error = open::<Vec<u64>>(b"the-key", &endless).unwrap_err();
        assert!(error.message().contains("at key the-key cannot be decoded"), "{error}");
    }
}
