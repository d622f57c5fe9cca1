//! Bounds what a reply holds for a client that has stopped reading.
//!
//! Over HTTP/2, hyper takes a frame of any size whenever it has room for one byte, and then asks
//! for the next. So it can hold three frames, and each may carry the largest record. A reply
//! therefore makes no further frame while a large one has yet to be written out.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::FutureExt;
use tokio::sync::oneshot;

/// Two frames of this size, a page and what the engine holds make the 4 MiB that a follower may have.
const LARGE_FRAME_BYTES: usize = 768 << 10;

#[derive(Default)]
pub struct Outflow {
    /// Ends when the connection drops the last large frame.
    unwritten: Option<oneshot::Receiver<()>>,
}

struct WatchedFrame {
    bytes: Bytes,
    _until_dropped: oneshot::Sender<()>,
}

impl AsRef<[u8]> for WatchedFrame {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Outflow {
    /// Ready once the next frame may be made.
    pub fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(unwritten) = &mut self.unwritten {
            let _ = ready!(unwritten.poll_unpin(context));
            self.unwritten = None;
        }
        Poll::Ready(())
    }

    /// Takes each frame on its way to the connection.
    pub fn watch(&mut self, bytes: Bytes) -> Bytes {
        if bytes.len() < LARGE_FRAME_BYTES {
            return bytes;
        }
        let (sender, receiver) = oneshot::channel();
        self.unwritten = Some(receiver);
        Bytes::from_owner(WatchedFrame { bytes, _until_dropped: sender })
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn only_a_large_frame_holds_back_the_next_and_only_until_all_of_it_is_dropped() {
        let (mut outflow, context) = (Outflow::default(), &mut Context::from_waker(Waker::noop()));
        let _small = outflow.watch(vec![0; LARGE_FRAME_BYTES - 1].into());
        assert!(outflow.poll_room(context).is_ready());
        let tail = outflow.watch(vec![0; LARGE_FRAME_BYTES].into()).split_off(9);
        assert!(outflow.poll_room(context).is_pending());
        drop(tail);
        assert!(outflow.poll_room(context).is_ready());
    }
}
