//! The writer and the packer without their threads, for simulations that must repeat exactly.

use super::{Inbox, Writer};

/// Nothing is committed or packed unless this is called. Dropping it is a crash: what is queued
/// is never answered, and a pack that has not run is lost.
pub struct Stepper {
    pub(crate) writer: Writer,
    pub(crate) inbox: Inbox,
}

impl Stepper {
    /// Commits one group of up to `most` requests. False if none was queued and no timer was due.
    pub fn commit(&mut self, most: usize) -> bool {
        let group = self.inbox.take(None, most);
        let has_work = !group.requests.is_empty() || self.writer.is_due();
        if has_work {
            self.writer.serve(group.requests);
        }
        has_work
    }

    /// Runs the pack that has been started, if there is one.
    pub fn pack(&mut self) {
        self.writer.packer().finish();
    }
}
