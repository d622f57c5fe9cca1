//! The count of bytes that a client's producers have queued and had no answer for.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

/// Past this, producers that ask for room wait. It keeps the append session full.
const ROOM_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Backlog {
    bytes: AtomicUsize,
    shrunk: Notify,
}

impl Backlog {
    pub fn add(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Ordering::SeqCst);
    }

    pub fn remove(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Ordering::SeqCst);
        self.shrunk.notify_waiters();
    }

    pub async fn room(&self) {
        self.at_most(ROOM_BYTES).await;
    }

    pub async fn empty(&self) {
        self.at_most(0).await;
    }

    async fn at_most(&self, limit: usize) {
        loop {
            let shrunk = self.shrunk.notified();
            if self.bytes.load(Ordering::SeqCst) <= limit {
                return;
            }
            shrunk.await;
        }
    }
}
