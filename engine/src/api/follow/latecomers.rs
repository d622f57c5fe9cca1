//! The views that read a stream's records while a wide removal is on its way to dropping them.
//!
//! Finding and checkpointing all the views above such a stream takes long. A view that links it only
//! meanwhile, or gets its first follower, would be missed, and its followers could not resume.

use std::collections::BTreeSet;

use anabranch_types::{Offset, StreamId};
use parking_lot::RwLock;

#[derive(Default)]
pub struct Latecomers(RwLock<Option<Doomed>>);

struct Doomed {
    stream: StreamId,
    before: Offset,
    read_by: BTreeSet<StreamId>,
}

impl Latecomers {
    /// From now on, notes the views that read this stream below `before`.
    pub fn look_out(&self, stream: StreamId, before: Offset) {
        *self.0.write() = Some(Doomed { stream, before, read_by: BTreeSet::new() });
    }

    pub fn stop(&self) {
        *self.0.write() = None;
    }

    /// `reads` has each stream that the view of `root` has just read, and the offset from which.
    pub fn note(&self, root: StreamId, mut reads: impl Iterator<Item = (StreamId, Offset)>) {
        let is_read = |it: &Doomed| reads.any(|(id, from)| id == it.stream && from < it.before);
        if self.0.read().as_ref().is_some_and(is_read)
            && let Some(doomed) = &mut *self.0.write()
            && doomed.stream != root
        {
            doomed.read_by.insert(root);
        }
    }

    /// The roots of the views that have been noted since the last call.
    pub fn take(&self) -> Vec<StreamId> {
        let mut doomed = self.0.write();
        doomed.iter_mut().flat_map(|doomed| std::mem::take(&mut doomed.read_by)).collect()
    }
}
