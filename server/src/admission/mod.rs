//! Bounds what clients can have the server hold: connections, calls, and the bytes of requests.
//! Follows and waiting calls have lower limits in the engine, so writes always find room.

mod intake;
mod outflow;
mod strangers;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_engine::{Quota, Share};
use anabranch_types::{Error, Result};
use axum::body::{Body, HttpBody};
use axum::http::{Request, Version};
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};

use self::intake::{Intake, RequestBytes};
use self::outflow::Outflow;
use self::strangers::{Standing, Strangers};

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
    /// Only a server with a secret has strangers.
    strangers: Option<Arc<Strangers>>,
}

/// A connection's place.
pub enum ConnectionSlot {
    /// On a server without a secret.
    Open { _share: Share },
    /// On a server with one, where a connection keeps its place by showing a good token.
    Guarded(Box<Standing>),
    /// Past the limit, and kept only so that it can be told so.
    TurnedAway { _share: Share, refusal: Error },
}

/// A call's place.
pub struct Call {
    share: Share,
    _bytes: Option<RequestBytes>,
}

impl Admission {
    pub fn new(capacity: Capacity, stall_timeout: Duration, has_secret: bool) -> Admission {
        let Capacity { connections, calls, incoming_bytes } = capacity;
        Admission {
            connections: Quota::new("connections", "max-connections", connections),
            calls: Quota::new("calls", "max-calls", calls),
            incoming_bytes: Quota::new("bytes of requests", "max-incoming-bytes", incoming_bytes),
            turned_away: Quota::new("connections", "max-connections", TURNED_AWAY),
            reserved: Quota::new("calls", "max-calls", RESERVED_CALLS),
            stall_timeout,
            strangers: has_secret.then(Strangers::new),
        }
    }

    /// `None` if the connection must be closed at once.
    pub fn slot(&self) -> Option<ConnectionSlot> {
        let strangers = self.strangers.as_ref();
        let displace = |full| strangers.and_then(|it| it.displace_oldest()).ok_or(full);
        Some(match (self.connections.take_one().or_else(displace), strangers) {
            (Ok(share), None) => ConnectionSlot::Open { _share: share },
            (Ok(share), Some(strangers)) => ConnectionSlot::Guarded(strangers.arrive(share).into()),
            (Err(refusal), _) => {
                ConnectionSlot::TurnedAway { _share: self.turned_away.take_one().ok()?, refusal }
            }
        })
    }

    /// Counts a call that lacks a good token on a server with a secret. No route keeps its body.
    pub fn admit_stranger(&self, slot: &ConnectionSlot, request: &Request<Body>) -> Result<Call> {
        let is_always_answered = ALWAYS_ANSWERED.contains(&request.uri().path());
        let share = match slot {
            ConnectionSlot::Guarded(standing) => {
                // A load balancer checks health over one connection for as long as it runs.
                if request.version() == Version::HTTP_2 && !is_always_answered {
                    standing.count_http2_request();
                }
                standing.take_call()?
            }
            ConnectionSlot::TurnedAway { refusal, .. } if !is_always_answered => {
                return Err(refusal.clone());
            }
            _ => self.reserved.take_one()?,
        };
        Ok(Call { share, _bytes: None })
    }

    /// Counts a call that has a good token or needs none, and has its body counted as it is read.
    pub fn admit(
        &self,
        slot: &ConnectionSlot,
        request: &mut Request<Body>,
        is_grpc: bool,
    ) -> Result<Call> {
        if let ConnectionSlot::Guarded(standing) = slot {
            standing.prove();
        }
        let share = match slot {
            _ if ALWAYS_ANSWERED.contains(&request.uri().path()) => {
                self.reserved.take_one().or_else(|_| self.calls.take_one())?
            }
            ConnectionSlot::TurnedAway { refusal, .. } => return Err(refusal.clone()),
            _ => self.calls.take_one()?,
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
    /// Ends when the connection must be closed: it is past the limit and has had time to be told
    /// so, or it is a stranger's and has lost its place.
    pub async fn time_up(&self) {
        match self {
            ConnectionSlot::Open { .. } => std::future::pending().await,
            // Boxed, so that the other connections' tasks hold no room for it.
            ConnectionSlot::Guarded(standing) => Box::pin(standing.time_up()).await,
            ConnectionSlot::TurnedAway { .. } => tokio::time::sleep(TURNED_AWAY_TIME).await,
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
        let admission =
            Admission::new(Capacity { calls: 1, ..Capacity::default() }, Duration::MAX, false);
        let slot = admission.slot().unwrap();
        let check = |_| {
            let mut request = Request::post(ALWAYS_ANSWERED[2]).body(Body::empty()).unwrap();
            admission.admit(&slot, &mut request, true).ok()
        };
        let held: Vec<_> = (0..2 * RESERVED_CALLS).filter_map(check).collect();
        assert_eq!(held.len(), RESERVED_CALLS + 1);
    }
}
