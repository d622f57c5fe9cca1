//! Bounds what clients can have the server hold: connections, calls, and the bytes of requests.
//! Follows and waiting calls have lower limits in the engine, so writes always find room.

mod intake;
mod outflow;

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_engine::{Quota, Share};
use anabranch_types::{Error, Result};
use axum::body::{Body, HttpBody};
use axum::http::Request;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use self::intake::{Intake, RequestBytes};
use self::outflow::Outflow;

/// How many connections past the limit are told why. Any more are closed without a word.
const TURNED_AWAY: usize = 128;
const TURNED_AWAY_TIME: Duration = Duration::from_secs(2);
/// A full server is when an operator needs these most.
const ALWAYS_ANSWERED: [&str; 3] = ["/healthz", "/metrics", "/grpc.health.v1.Health/Check"];
/// The room that is kept for those. It has an end, since health takes no token.
const RESERVED_CALLS: usize = 1_024;

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub connections: usize,
    /// Requests of any kind, from their first byte to the last of their reply.
    pub calls: usize,
    /// Of the requests that are being read or have not been answered.
    pub incoming_bytes: usize,
}

impl Default for Capacity {
    fn default() -> Capacity {
        Capacity { connections: 16_000, calls: 100_000, incoming_bytes: 256 << 20 }
    }
}

pub struct Admission {
    pub connections: Quota,
    pub calls: Quota,
    pub incoming_bytes: Quota,
    turned_away: Quota,
    reserved: Quota,
    stall_timeout: Duration,
}

/// A connection's place.
pub struct ConnectionSlot {
    _share: Share,
    refusal: Option<Error>,
}

/// A call's place.
pub struct Call {
    share: Share,
    _bytes: Option<RequestBytes>,
}

impl Admission {
    pub fn new(capacity: Capacity, stall_timeout: Duration) -> Admission {
        let Capacity { connections, calls, incoming_bytes } = capacity;
        Admission {
            connections: Quota::new("connections", "max-connections", connections),
            calls: Quota::new("calls", "max-calls", calls),
            incoming_bytes: Quota::new("bytes of requests", "max-incoming-bytes", incoming_bytes),
            turned_away: Quota::new("connections", "max-connections", TURNED_AWAY),
            reserved: Quota::new("calls", "max-calls", RESERVED_CALLS),
            stall_timeout,
        }
    }

    /// `None` if the connection must be closed at once.
    pub fn slot(&self) -> Option<ConnectionSlot> {
        Some(match self.connections.take_one() {
            Ok(share) => ConnectionSlot { _share: share, refusal: None },
            Err(error) => {
                ConnectionSlot { _share: self.turned_away.take_one().ok()?, refusal: Some(error) }
            }
        })
    }

    /// Counts a call, and has its body counted as it is read.
    pub fn admit(
        &self,
        slot: &ConnectionSlot,
        request: &mut Request<Body>,
        is_grpc: bool,
    ) -> Result<Call> {
        let share = match &slot.refusal {
            _ if ALWAYS_ANSWERED.contains(&request.uri().path()) => {
                self.reserved.take_one().or_else(|_| self.calls.take_one())?
            }
            Some(refusal) => return Err(refusal.clone()),
            None => self.calls.take_one()?,
        };
        let held = Intake::is_needed(request.body(), is_grpc).then(|| {
            let (held, body) = (RequestBytes::new(&self.incoming_bytes), request.body_mut());
            let grpc_stall = is_grpc.then_some(self.stall_timeout);
            *body = Body::new(Intake::new(std::mem::take(body), &held, grpc_stall));
            held
        });
        Ok(Call { share, _bytes: held })
    }
}

impl ConnectionSlot {
    /// Ends when a connection that is past the limit has had time to be told so.
    pub async fn time_up(&self) {
        match self.refusal {
            Some(_) => tokio::time::sleep(TURNED_AWAY_TIME).await,
            None => std::future::pending().await,
        }
    }
}

/// The body of a reply. It keeps its call counted until the last byte has been sent.
pub struct Reply {
    body: Body,
    outflow: Outflow,
    _share: Option<Share>,
}

impl Reply {
    /// Lets go of the request's bytes. A request that was refused has no `call`.
    pub fn new(body: Body, call: Option<Call>) -> Reply {
        Reply { body, outflow: Outflow::default(), _share: call.map(|call| call.share) }
    }
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        ready!(self.outflow.poll_room(context));
        let frame = Pin::new(&mut self.body).poll_frame(context);
        frame.map_ok(|frame| frame.map_data(|bytes| self.outflow.watch(bytes)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_checks_that_never_end_are_bounded_too() {
        let admission = Admission::new(Capacity { calls: 1, ..Capacity::default() }, Duration::MAX);
        let slot = admission.slot().unwrap();
        let check = |_| {
            let mut request = Request::post(ALWAYS_ANSWERED[2]).body(Body::empty()).unwrap();
            admission.admit(&slot, &mut request, true).ok()
        };
        let held: Vec<_> = (0..2 * RESERVED_CALLS).filter_map(check).collect();
        assert_eq!(held.len(), RESERVED_CALLS + 1);
    }
}
