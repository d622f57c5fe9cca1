//! Keeps clients without a good token from crowding out those with one, on a server with a secret.
//!
//! A connection is a stranger's until a good token comes over it. On a full server, the oldest such
//! connection gives its place to each new one. Calls without a good token are counted apart from
//! all others, and a stranger who makes too many is hung up on.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anabranch_engine::{Quota, Share};
use anabranch_types::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// How many calls without a good token there may be at once, beyond one for each connection.
const SHARED_CALLS: usize = 1_024;
/// HTTP/2 keeps the replies that a client does not read, after their calls have ended. So a
/// stranger's connection takes only this many requests in all.
const HTTP2_REQUESTS: u32 = 1_000;
/// How long a stranger who has made too many calls has left. A client whose token has expired
/// learns of that in this time, and can keep its connection by showing a fresh one.
const LAST_CHANCE: Duration = Duration::from_millis(500);

pub struct Strangers {
    /// The connections that have shown no good token, oldest first.
    connections: Mutex<BTreeMap<u64, Unproven>>,
    arrivals: AtomicU64,
    calls: Quota,
}

struct Unproven {
    place: Share,
    displaced: CancellationToken,
}

/// Whether one connection has shown a good token, and what it has asked without one.
pub struct Standing {
    strangers: Arc<Strangers>,
    arrival: u64,
    /// The connection's place, once it can no longer be taken away.
    proven: OnceLock<Share>,
    /// With a call of its own, a health check finds room whatever other strangers do.
    own_call: Quota,
    http2_requests: AtomicU32,
    displaced: CancellationToken,
    overdrawn: CancellationToken,
}

fn calls_without_a_token(limit: usize) -> Quota {
    Quota::new("calls without a good token", "no setting", limit)
}

impl Strangers {
    pub fn new() -> Arc<Strangers> {
        Arc::new(Strangers {
            connections: Mutex::default(),
            arrivals: AtomicU64::new(0),
            calls: calls_without_a_token(SHARED_CALLS),
        })
    }

    /// Takes in a new connection, which has been given `place`.
    pub fn arrive(self: &Arc<Self>, place: Share) -> Standing {
        let arrival = self.arrivals.fetch_add(1, Ordering::Relaxed);
        let displaced = CancellationToken::new();
        self.connections.lock().insert(arrival, Unproven { place, displaced: displaced.clone() });
        Standing {
            strangers: self.clone(),
            arrival,
            proven: OnceLock::new(),
            own_call: calls_without_a_token(1),
            http2_requests: AtomicU32::new(0),
            displaced,
            overdrawn: CancellationToken::new(),
        }
    }

    /// Hangs up on the oldest stranger, if there is any, and gives the place that it had.
    pub fn displace_oldest(&self) -> Option<Share> {
        let (_, oldest) = self.connections.lock().pop_first()?;
        oldest.displaced.cancel();
        Some(oldest.place)
    }
}

impl Standing {
    /// Notes that a good token has come over the connection.
    pub fn prove(&self) {
        if self.proven.get().is_none()
            && let Some(unproven) = self.strangers.connections.lock().remove(&self.arrival)
        {
            let _ = self.proven.set(unproven.place);
        }
    }

    /// Counts a call that has no good token, for as long as it lasts.
    pub fn take_call(&self) -> Result<Share> {
        let share = self.own_call.take_one().or_else(|_| self.strangers.calls.take_one());
        share.inspect_err(|_| self.overdrawn.cancel())
    }

    pub fn count_http2_request(&self) {
        if self.http2_requests.fetch_add(1, Ordering::Relaxed) >= HTTP2_REQUESTS {
            self.overdrawn.cancel();
        }
    }

    /// Ends when the connection must be closed.
    pub async fn time_up(&self) {
        let out_of_chances = async {
            self.overdrawn.cancelled().await;
            tokio::time::sleep(LAST_CHANCE).await;
            // A proxy's connection carries strangers' calls beside those that have a token.
            if self.proven.get().is_some() {
                std::future::pending::<()>().await;
            }
        };
        self.displaced.run_until_cancelled(out_of_chances).await;
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        if self.proven.get().is_none() {
            self.strangers.connections.lock().remove(&self.arrival);
        }
    }
}
