//! A position is a merge's state, sealed: `version, run, merge, tag`, in URL-safe base64. The tag
//! is keyed by the store and covers the namespace, so a client can neither make a position nor
//! carry one to streams that it did not come from.

use anabranch_types::{Error, ErrorKind, FollowPosition, Name, Result};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::merge::Merge;
use crate::schema::{Address, Lineage, Nonce, codec};

const VERSION: u8 = 1;
const TAG_BYTES: usize = 16;

pub struct Sealer {
    secret: [u8; 32],
    lineage: Lineage,
}

impl Sealer {
    pub fn new(secret: [u8; 32], lineage: Lineage) -> Sealer {
        Sealer { secret, lineage }
    }

    pub fn seal(&self, namespace: &Name, merge: &Merge) -> Result<FollowPosition> {
        let mut bytes = Vec::with_capacity(128 * (1 + merge.segments.len()));
        codec::encode_into(&(VERSION, self.lineage.nonce_at(merge.now), merge), &mut bytes)?;
        bytes.extend(self.tag(namespace, &bytes));
        Ok(URL_SAFE_NO_PAD.encode(bytes).as_str().into())
    }

    /// Leaves any mark on the position to the caller.
    pub fn open(&self, root: &Address, position: &FollowPosition) -> Result<Merge> {
        let bytes = URL_SAFE_NO_PAD.decode(position.sealed()).unwrap_or_default();
        let is_ours = |(body, tag): &(&[u8], &[u8; TAG_BYTES])| {
            same_tag(tag, &self.tag(&root.namespace, body))
        };
        let Some((body, _)) = bytes.split_last_chunk().filter(is_ours) else {
            return Err(bad_position("it is damaged, or from another store or namespace"));
        };
        let Some((&VERSION, body)) = body.split_first() else {
            return Err(bad_position("it is from a newer release"));
        };
        let (nonce, merge): (Nonce, Merge) =
            postcard::from_bytes(body).map_err(|_| bad_position("it cannot be decoded"))?;
        if merge.root != root.stream {
            return Err(bad_position(&format!(
                "it is from a follow of {}, not of {}",
                merge.root, root.stream
            )));
        }
        if nonce != self.lineage.nonce_at(merge.now) {
            return Err(bad_position("it lies beyond the backup that this store was restored to"));
        }
        Ok(merge)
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
