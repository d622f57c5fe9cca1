//! A row as the screen is handed it, and the hash by which rows are compared.

use anabranch_types::Result;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_128;

use crate::schema::{Key, codec};

pub struct Row<'a> {
    pub key: &'a [u8],
    pub encoded: &'a [u8],
}

impl Row<'_> {
    pub fn value<V: DeserializeOwned>(&self) -> Result<V> {
        codec::decode(self.key, self.encoded)
    }

    /// Decodes a row whose key follows from its value.
    pub fn value_at<V: DeserializeOwned>(&self, key_of: impl Fn(&V) -> Key<V>) -> Result<V> {
        let value = self.value()?;
        if key_of(&value).as_bytes() != self.key {
            return Err(codec::damaged(self.key, "belongs under another key"));
        }
        Ok(value)
    }
}

pub fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    XxHash3_128::oneshot(bytes.as_ref()) as u64
}
