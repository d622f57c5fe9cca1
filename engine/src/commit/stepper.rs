//! The writer and the packer without their threads, for simulations that must repeat exactly.

use super::{Inbox, Writer};

/// Nothing is committed or packed unless this is called. Dropping it is a crash: what is queued
/// is never answered, and a sync or a pack that has not run is lost.
pub struct Stepper {
    pub(crate) writer: Writer,
    pub(crate) inbox: Inbox,
}

impl Stepper {
    /// Commits one group of up to `most` requests. If more are queued, its sync is left for the
    /// next call, to end after the next group has been applied. False if there was nothing to do.
    pub fn commit(&mut self, most: usize) -> bool {
        let has_work = self.inbox.has_request() || self.writer.is_due();
        if has_work {
            self.writer.serve(&mut self.inbox, most, |inbox, _| inbox.has_request());
        }
        has_work
    }

    /// Runs the pack that has been started, if there is one.
    pub fn pack(&mut self) {
        self.writer.packer().finish();
    }
}
