//! Backs up a store while its engine runs.

use anabranch_types::Result;
use bytes::Bytes;

use super::engine::Engine;
use crate::maintenance;

impl Engine {
    /// Hands `take` the pages of a backup of all that was acknowledged before the call, while writes
    /// go on. It blocks until the last.
    pub fn backup(&self, take: impl FnMut(Bytes) -> Result<()>) -> Result<()> {
        maintenance::backup_open(&self.runner().state, take)
    }

    /// About how large a backup would be.
    pub fn backup_bytes(&self) -> u64 {
        let state = &self.runner().state;
        state.store.packed_bytes().unwrap_or(0) + state.unpacked_bytes() as u64
    }
}
