//! Which run of the engine wrote which stamps. A store that is restored from a backup hands out
//! the lost stamps again, but in another run, and that is how a position from the lost history is
//! told from one of the new.

use serde::{Deserialize, Serialize};

use crate::clock::Stamp;

/// A run's random name. It is bytes and not a number, whose encoded size would vary, and with that
/// the moment of a pack in a simulation.
pub type Nonce = [u8; 4];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Run {
    pub first: Stamp,
    pub nonce: Nonce,
}

pub struct Lineage {
    /// The runs that wrote something, oldest first.
    pub earlier: Vec<Run>,
    pub current: Run,
}

impl Lineage {
    pub fn nonce_at(&self, stamp: Stamp) -> Nonce {
        if stamp >= self.current.first {
            return self.current.nonce;
        }
        let begun = self.earlier.partition_point(|run| run.first <= stamp);
        self.earlier[..begun].last().map(|run| run.nonce).unwrap_or_default()
    }
}
