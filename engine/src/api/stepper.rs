//! The writer, the cleaner and the packer without their threads, for simulations that must repeat
//! exactly.

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};

use crate::commit::{Inbox, Writer};

/// Nothing is committed, cleaned or packed unless this is called. Dropping it is a crash: what is
/// queued is never answered, and a sync or a pack that has not run is lost.
pub struct Stepper {
    pub(super) writer: Writer,
    pub(super) inbox: Inbox,
    pub(super) cleaner: Fuse<BoxFuture<'static, ()>>,
}

impl Stepper {
    /// Lets the cleaner queue its next step, and commits one group of up to `most` requests. If more
    /// are queued, the group's sync is left for the next call, to end after the next group has been
    /// applied. Gives false if there was nothing to do.
    pub fn commit(&mut self, most: usize) -> bool {
        (&mut self.cleaner).now_or_never();
        let has_work = self.inbox.has_arrival() || self.writer.is_due();
        if has_work {
            self.writer.serve(&mut self.inbox, most, |inbox, _| inbox.has_arrival());
        }
        has_work
    }

    /// Runs the pack that has been started, if there is one.
    pub fn pack(&mut self) {
        self.writer.packer().finish();
    }
}
