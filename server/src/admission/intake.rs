//! Counts a request's body as it is read. Past the limit it fails rather than wait, since bodies
//! that are half read would then wait for each other.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_engine::{Quota, Share};
use anabranch_proto::to_status;
use anabranch_types::Error;
use axum::BoxError;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Sleep;

/// Of each body. So large requests never crowd out small ones, such as renewals.
const UNCOUNTED_BYTES: usize = 16 << 10;
/// A flag and a length, before each gRPC message.
const PREFIX_BYTES: usize = 5;

/// The bytes of one request. Its body holds them while it is read, and its call until it answers.
pub struct RequestBytes(Arc<Mutex<Share>>);

impl RequestBytes {
    pub fn new(quota: &Quota) -> RequestBytes {
        RequestBytes(Arc::new(Mutex::new(quota.empty_share())))
    }
}

pub struct Intake {
    body: Body,
    held: RequestBytes,
    bytes: usize,
    grpc: Option<Messages>,
}

/// Where a gRPC body stands in its run of messages.
struct Messages {
    prefix: [u8; PREFIX_BYTES],
    /// How much has come of a message that is not whole yet, with its prefix.
    partial: usize,
    stall_timeout: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Intake {
    /// An HTTP body that is known to be small has nothing to count, and its route times the read.
    pub fn is_needed(body: &Body, is_grpc: bool) -> bool {
        let is_small = body.size_hint().upper().is_some_and(|most| most <= UNCOUNTED_BYTES as u64);
        !body.is_end_stream() && (is_grpc || !is_small)
    }

    /// HTTP routes time their own reads, so only gRPC has a stall time-out here.
    pub fn new(body: Body, held: &RequestBytes, grpc_stall: Option<Duration>) -> Intake {
        let grpc = grpc_stall.map(|stall_timeout| Messages {
            prefix: [0; PREFIX_BYTES],
            partial: 0,
            stall_timeout,
            stall: None,
        });
        Intake { body, held: RequestBytes(held.0.clone()), bytes: 0, grpc }
    }

    fn hold(&mut self, bytes: usize) -> Result<(), BoxError> {
        self.bytes = bytes;
        let resized = self.held.0.lock().resize(bytes.saturating_sub(UNCOUNTED_BYTES));
        resized.map_err(|error| self.failure(error))
    }

    fn failure(&self, error: Error) -> BoxError {
        if self.grpc.is_some() { to_status(error).into() } else { error.into() }
    }
}

impl HttpBody for Intake {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        // A call that has begun to answer and still reads is a stream of messages. It asks for
        // more only once it has dealt with those that were whole.
        let is_streaming = Arc::strong_count(&this.held.0) == 1;
        if let Some(messages) = this.grpc.as_ref().filter(|_| is_streaming) {
            this.hold(messages.partial)?;
        }
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(context) else {
            let Some(messages) = this.grpc.as_mut().filter(|_| this.bytes > 0) else {
                return Poll::Pending;
            };
            ready!(messages.poll_stall(context));
            let stalled = Error::unavailable("the request stalled (stall-timeout)");
            return Poll::Ready(Some(Err(this.failure(stalled))));
        };
        let frame = frame.transpose().map_err(axum::Error::into_inner)?;
        if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
            this.grpc.iter_mut().for_each(|messages| messages.pass(data));
            this.hold(this.bytes + data.len())?;
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Messages {
    fn pass(&mut self, mut data: &[u8]) {
        self.stall = None;
        while let Some(byte) = data.first() {
            let step = match self.prefix.get_mut(self.partial) {
                Some(place) => {
                    *place = *byte;
                    1
                }
                None => data.len().min(self.whole() - self.partial),
            };
            (data, self.partial) = (&data[step..], self.partial + step);
            if self.partial == self.whole() {
                self.partial = 0;
            }
        }
    }

    /// The message's size with its prefix. Until that prefix is whole, some larger number.
    fn whole(&self) -> usize {
        let [_, length @ ..] = self.prefix;
        PREFIX_BYTES + u32::from_be_bytes(length) as usize
    }

    fn poll_stall(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let begin = || Box::pin(tokio::time::sleep(self.stall_timeout));
        self.stall.get_or_insert_with(begin).as_mut().poll(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_messages_are_found_however_the_bytes_are_cut() {
        let message = |size: u32| [&[0], &size.to_be_bytes()[..], &vec![9; size as usize]].concat();
        let (bytes, ends) = ([300, 0, 1, 7].map(message).concat(), [0, 305, 310, 316, 328]);
        for piece in 1..=bytes.len() {
            let (mut intake, mut passed) = (
                Intake::new(
                    Body::empty(),
                    &RequestBytes::new(&Quota::new("", "", 0)),
                    Some(Duration::MAX),
                ),
                0,
            );
            let messages = intake.grpc.as_mut().unwrap();
            for data in bytes.chunks(piece) {
                messages.pass(data);
                passed += data.len();
                let begun = ends.iter().rfind(|end| **end <= passed).unwrap();
                assert_eq!(messages.partial, passed - begun, "pieces of {piece}");
            }
        }
    }
}
