//! A position is a place, sealed: `kind, run, stamp, place, tag`, in URL-safe base64. The tag is
//! keyed by the store and covers the namespace, so a client can neither make a position nor carry
//! one to streams that it did not come from.

use anabranch_types::{Error, ErrorKind, FollowPosition, Name, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use super::lineage::{Lineage, Nonce};
use crate::clock::Stamp;

const TAG_BYTES: usize = 16;

/// The first byte of a position.
pub mod position_kind {
    /// A view's whole state, as format 1 sealed it. Only the tag is the same as in the other kinds.
    pub const FORMAT_1: u8 = 1;
    pub const VIEW: u8 = 2;
    pub const FEED: u8 = 3;
}

pub struct Sealer {
    secret: [u8; 32],
    lineage: Lineage,
}

impl Sealer {
    pub fn new(secret: [u8; 32], lineage: Lineage) -> Sealer {
        Sealer { secret, lineage }
    }

    /// `stamp` is the latest that the reader has come to. The place is encoded as a row is, so it
    /// can gain a field at its end.
    pub fn seal(
        &self,
        namespace: &Name,
        kind: u8,
        stamp: Stamp,
        place: &impl Serialize,
    ) -> Result<FollowPosition> {
        let mut bytes = Vec::with_capacity(128);
        codec::encode_into(&(kind, self.lineage.nonce_at(stamp), stamp, place), &mut bytes)?;
        bytes.extend(self.tag(namespace, &bytes));
        Ok(URL_SAFE_NO_PAD.encode(bytes).as_str().into())
    }

    /// Gives the place in a position of this kind. It leaves any mark to the caller.
    pub fn open<T: DeserializeOwned>(
        &self,
        namespace: &Name,
        kind: u8,
        position: &FollowPosition,
    ) -> Result<T> {
        let (found, body) = self.unseal(namespace, position)?;
        if found != kind {
            return Err(bad_position(match found {
                position_kind::FORMAT_1 | position_kind::VIEW => "it is from a follow",
                position_kind::FEED => "it is from the feed",
                _ => "it is from a newer release",
            }));
        }
        let (nonce, stamp, place) =
            codec::decode(&[], &body).map_err(|_| bad_position("it cannot be decoded"))?;
        self.check_run(nonce, stamp).map(|()| place)
    }

    /// Checks a position's tag, and gives its kind and the bytes between the two.
    pub fn unseal(&self, namespace: &Name, position: &FollowPosition) -> Result<(u8, Vec<u8>)> {
        let bytes = URL_SAFE_NO_PAD.decode(position.sealed()).unwrap_or_default();
        let is_ours =
            |(body, tag): &(&[u8], &[u8; TAG_BYTES])| same_tag(tag, &self.tag(namespace, body));
        match bytes.split_last_chunk().filter(is_ours) {
            Some(([kind, body @ ..], _)) => Ok((*kind, body.to_vec())),
            _ => Err(bad_position("it is damaged, or from another store or namespace")),
        }
    }

    /// The name of the run that wrote `stamp`.
    pub fn run_at(&self, stamp: Stamp) -> Nonce {
        self.lineage.nonce_at(stamp)
    }

    /// Refuses a position unless the run that it names is the one that wrote `stamp`.
    pub fn check_run(&self, nonce: Nonce, stamp: Stamp) -> Result<()> {
        if nonce != self.lineage.nonce_at(stamp) {
            return Err(bad_position("it lies beyond the backup that this store was restored to"));
        }
        Ok(())
    }

    fn tag(&self, namespace: &Name, body: &[u8]) -> [u8; TAG_BYTES] {
        let mut tag = [0; TAG_BYTES];
        let mut hasher = blake3::Hasher::new_keyed(&self.secret);
        hasher.update(namespace.as_bytes()).update(&[0]).update(body).finalize_xof().fill(&mut tag);
        tag
    }
}

/// One comparison of whole words, so its time says nothing about where two tags differ.
fn same_tag(a: &[u8; TAG_BYTES], b: &[u8; TAG_BYTES]) -> bool {
    u128::from_le_bytes(*a) ^ u128::from_le_bytes(*b) == 0
}

pub fn bad_position(why: &str) -> Error {
    Error::new(ErrorKind::BadPosition, format!("the position cannot be used: {why}"))
}
