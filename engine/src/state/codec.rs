//! Stored values: postcard, followed by a CRC32 of the key and the value.

use anabranch_types::{Error, Result};
use bytes::Bytes;
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

const CHECKSUM_BYTES: usize = 4;

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(encoded_size(value)?);
    encode_into(value, &mut bytes)?;
    Ok(bytes)
}

pub fn encode_into(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    postcard::serialize_with_flavor(value, Appender(bytes)).map_err(unencodable)
}

/// Postcard's own ways to add to a vector either own it or go through `io::Write` for each byte.
struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub fn encoded_size(value: &impl Serialize) -> Result<usize> {
    postcard::experimental::serialized_size(value).map_err(unencodable)
}

fn unencodable(error: postcard::Error) -> Error {
    Error::invalid(format!("a value cannot be encoded: {error}"))
}

pub fn decode<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Result<T> {
    take(&mut bytes)
}

/// Decodes one value off the front of `bytes`.
pub fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes)
        .map_err(|error| Error::corrupt(format!("a stored value cannot be decoded: {error}")))?;
    *bytes = rest;
    Ok(value)
}

/// Encodes a value for the store.
pub fn seal(key: &[u8], value: &impl Serialize) -> Result<Bytes> {
    let mut bytes = Vec::with_capacity(encoded_size(value)? + CHECKSUM_BYTES);
    encode_into(value, &mut bytes)?;
    Ok(with_checksum(key, bytes))
}

/// The same for one that is encoded already.
pub fn seal_encoded(key: &[u8], encoded: &[u8]) -> Bytes {
    let mut bytes = Vec::with_capacity(encoded.len() + CHECKSUM_BYTES);
    bytes.extend_from_slice(encoded);
    with_checksum(key, bytes)
}

fn with_checksum(key: &[u8], mut bytes: Vec<u8>) -> Bytes {
    bytes.extend(checksum(key, &bytes));
    bytes.into()
}

/// Checks a value from the store, and returns what was encoded.
pub fn unseal<'a>(key: &[u8], stored: &'a [u8]) -> Result<&'a [u8]> {
    match stored.split_last_chunk() {
        Some((value, sum)) if *sum == checksum(key, value) => Ok(value),
        _ => Err(Error::corrupt(format!(
            "the store is damaged: the value at key {} fails its checksum",
            key.escape_ascii()
        ))),
    }
}

fn checksum(key: &[u8], value: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}
