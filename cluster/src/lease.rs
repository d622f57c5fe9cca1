//! When a server may serve.
//!
//! The epoch fences writes. But an engine answers reads from memory, so those need a lease. Its
//! holder counts from before it sends a renewal, and the others from after they have seen it, each
//! on its own clock. So the holder stops before anyone else can start, and no clocks need agree.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anabranch_types::{Error, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::postgres::roster::ServerRow;

/// How much of a lease its holder uses. The rest allows for clocks that run at different rates.
const USABLE_SHARE: f64 = 0.9;

/// By both clocks, since the monotonic one stands still while a machine is suspended.
#[derive(Clone, Copy)]
pub struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Moment {
        Moment(Instant::now(), SystemTime::now())
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

/// One server's standing with one database. Once it has run out it is over for good.
pub struct Lease {
    usable: Duration,
    renewed: Mutex<Moment>,
    ended: CancellationToken,
}

impl Lease {
    pub fn new(length: Duration, asked: Moment) -> Arc<Lease> {
        let (usable, renewed) = (length.mul_f64(USABLE_SHARE), Mutex::new(asked));
        Arc::new(Lease { usable, renewed, ended: CancellationToken::new() })
    }

    /// Gives the time that is left.
    pub fn check(&self) -> Result<Duration> {
        let left = self.usable.saturating_sub(self.age());
        if left.is_zero() {
            self.end();
        }
        if self.ended.is_cancelled() {
            return Err(lost());
        }
        Ok(left)
    }

    pub fn age(&self) -> Duration {
        self.renewed.lock().elapsed()
    }

    pub fn extend(&self, asked: Moment) -> Result<()> {
        self.check()?;
        *self.renewed.lock() = asked;
        Ok(())
    }

    pub fn end(&self) {
        self.ended.cancel();
    }

    /// Is cancelled when the lease ends.
    pub fn token(&self) -> CancellationToken {
        self.ended.child_token()
    }
}

pub fn lost() -> Error {
    Error::unavailable("this server has lost its lease")
}

/// The holding of one shard at one epoch. It ends with the lease, if not before.
pub struct Tenure {
    pub shard: i32,
    pub epoch: i64,
    lease: Arc<Lease>,
    ended: CancellationToken,
}

impl Tenure {
    pub fn new(lease: &Arc<Lease>, shard: i32, epoch: i64) -> Arc<Tenure> {
        Arc::new(Tenure { shard, epoch, lease: lease.clone(), ended: lease.token() })
    }

    pub fn check(&self) -> Result<()> {
        self.lease.check()?;
        if self.ended.is_cancelled() {
            return Err(Error::unavailable(format!("shard {} is changing hands", self.shard)));
        }
        Ok(())
    }

    pub fn end(&self) {
        self.ended.cancel();
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }
}

/// Each server's last beat, and when this server first saw it.
#[derive(Default)]
pub struct Beats(HashMap<String, (i64, Instant)>);

impl Beats {
    /// Takes in servers that were read before `now`, and gives those whose lease has run out.
    pub fn lapsed<'a>(&mut self, servers: &'a [ServerRow], now: Instant) -> Vec<&'a ServerRow> {
        let seen = |server: &ServerRow| {
            let same = self.0.get(&server.id).filter(|(beat, _)| *beat == server.beat);
            (server.id.clone(), same.copied().unwrap_or((server.beat, now)))
        };
        self.0 = servers.iter().map(seen).collect();
        servers.iter().filter(|server| now - self.0[&server.id].1 >= server.lease).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_mins(10);

    #[test]
    fn a_lease_that_ran_out_on_either_clock_cannot_be_extended_and_ends_its_tenures() {
        let suspended = Moment(Instant::now(), SystemTime::now() - LEASE);
        for (length, asked) in [(LEASE, suspended), (Duration::ZERO, Moment::now())] {
            let lease = Lease::new(length, asked);
            assert!(lease.extend(Moment::now()).is_err());
            assert!(Tenure::new(&lease, 0, 1).check().is_err());
        }
        assert!(Tenure::new(&Lease::new(LEASE, Moment::now()), 0, 1).check().is_ok());
    }

    #[test]
    fn a_server_lapses_once_one_beat_has_been_seen_for_its_whole_lease() {
        let (mut beats, start) = (Beats::default(), Instant::now());
        let mut has_lapsed = |beat, after| {
            let server = ServerRow { beat, lease: LEASE, ..ServerRow::default() };
            !beats.lapsed(&[server], start + after).is_empty()
        };
        assert!(!has_lapsed(1, Duration::ZERO));
        assert!(!has_lapsed(2, LEASE));
        assert!(!has_lapsed(2, 2 * LEASE - Duration::from_nanos(1)));
        assert!(has_lapsed(2, 2 * LEASE));
    }
}
