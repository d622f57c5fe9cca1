//! The writer, the cleaner and the packer without their threads, for simulations that must repeat
//! exactly.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use anabranch_types::{Name, Result, StreamRef};
use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};

use crate::commit::{GROUP_BYTES, GroupLimit, Inbox, Writer};
use crate::log::read::fetch;
use crate::schema::Address;
use crate::state::{State, View};

/// Nothing is committed, cleaned or packed unless this is called. Dropping it is a crash: what is
/// queued is never answered, and a sync or a pack that has not run is lost.
pub struct Stepper {
    pub(super) writer: Writer,
    pub(super) inbox: Inbox,
    pub(super) cleaner: Fuse<BoxFuture<'static, ()>>,
    pub(super) state: Arc<State>,
}

impl Stepper {
    /// Lets the cleaner queue its next step, and commits one group of up to `most` requests. If more
    /// are queued, the group's sync is left for the next call, to end after the next group has been
    /// applied. Gives false if there was nothing to do.
    pub fn commit(&mut self, most: usize) -> bool {
        self.run_cleaner();
        let has_work = self.inbox.has_arrival() || self.writer.is_due();
        if has_work {
            let limit = GroupLimit { requests: most, bytes: GROUP_BYTES };
            self.writer.serve(&mut self.inbox, limit, |inbox, _| inbox.has_arrival());
        }
        has_work
    }

    /// Runs the cleaner until it waits for the writer or the clock. One lane can wake another.
    pub fn run_cleaner(&mut self) {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        while woken.0.swap(false, Relaxed) {
            let _ = self.cleaner.poll_unpin(&mut Context::from_waker(&waker));
        }
    }

    /// Runs the pack that has been started, if there is one.
    pub fn pack(&mut self) {
        self.writer.packer().finish();
    }

    /// The running time at which each retained record of a stream was committed. No client is told
    /// this, and a model of the follow order needs it.
    pub fn stamps(&self, namespace: &Name, stream: &StreamRef) -> Result<Vec<Duration>> {
        let (view, address) = (View::durable(&self.state), Address::new(namespace, stream.clone()));
        let (mut stamps, mut from) = (Vec::new(), None);
        loop {
            let (_, records) = fetch(view, &address, None, from, (usize::MAX, usize::MAX))?;
            let Some(last) = records.last() else { return Ok(stamps) };
            from = Some(last.offset.saturating_add(1));
            stamps.extend(records.iter().map(|record| Duration::from_nanos(record.stamp.0)));
        }
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}
