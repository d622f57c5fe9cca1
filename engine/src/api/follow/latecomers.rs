//! The views that read a stream's records while a wide removal is on its way to dropping them.
//!
//! Finding and checkpointing all the views above such a stream takes long. A view that links it only
//! meanwhile, or gets its first follower, would be missed, and its followers could not resume.

use std::collections::BTreeSet;

use anabranch_types::{Offset, StreamId};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

/// The root of a view, and a stream that the view holds.
pub type Holding = (StreamId, StreamId);

#[derive(Default)]
pub struct Latecomers {
    /// For each stream, the offset below which its records are about to go.
    doomed: RwLock<HashMap<StreamId, Offset>>,
    noted: Mutex<BTreeSet<Holding>>,
}

impl Latecomers {
    /// From now on, notes the views that read this stream below `before`.
    pub fn look_out(&self, stream: StreamId, before: Offset) {
        self.doomed.write().entry(stream).and_modify(|it| *it = before.max(*it)).or_insert(before);
    }

    pub fn stop(&self) {
        self.doomed.write().clear();
        self.take();
    }

    /// `reads` has each stream that the view of `root` has just read, and the offset from which.
    pub fn note(&self, root: StreamId, reads: impl Iterator<Item = (StreamId, Offset)>) {
        let doomed = self.doomed.read();
        for (stream, from) in reads.take_while(|_| !doomed.is_empty()) {
            if stream != root && doomed.get(&stream).is_some_and(|before| from < *before) {
                self.noted.lock().insert((root, stream));
            }
        }
    }

    /// Gives what has been noted since the last call.
    pub fn take(&self) -> BTreeSet<Holding> {
        std::mem::take(&mut self.noted.lock())
    }
}
