//! A limit on how much of something is held at once. Past it, callers are refused and do not queue,
//! since a queue would be what grows.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use anabranch_types::{Error, Result};

/// Clones of a quota share its limit.
#[derive(Clone)]
pub struct Quota(Arc<Shared>);

struct Shared {
    what: &'static str,
    setting: &'static str,
    limit: usize,
    used: AtomicUsize,
    refusals: AtomicU64,
}

/// A share goes back to its quota when it is dropped.
pub struct Share {
    quota: Quota,
    amount: usize,
}

impl Quota {
    /// `what` is a plural, such as "follows", and `setting` the flag behind the limit.
    pub fn new(what: &'static str, setting: &'static str, limit: usize) -> Quota {
        Quota(Arc::new(Shared { what, setting, limit, used: 0.into(), refusals: 0.into() }))
    }

    pub fn empty_share(&self) -> Share {
        Share { quota: self.clone(), amount: 0 }
    }

    pub fn take_one(&self) -> Result<Share> {
        let mut share = self.empty_share();
        share.resize(1).map(|()| share)
    }

    pub fn setting(&self) -> &'static str {
        self.0.setting
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    pub fn refusals(&self) -> u64 {
        self.0.refusals.load(Relaxed)
    }
}

impl Share {
    /// The only holder may go past the limit, or no retry of its request could ever succeed.
    pub fn resize(&mut self, amount: usize) -> Result<()> {
        let Shared { what, setting, limit, used, refusals } = &*self.quota.0;
        let resized = |used: usize| {
            let others = used - self.amount;
            (amount <= self.amount || others == 0 || others + amount <= *limit)
                .then_some(others + amount)
        };
        if amount != self.amount && used.fetch_update(Relaxed, Relaxed, resized).is_err() {
            refusals.fetch_add(1, Relaxed);
            return Err(Error::unavailable(format!(
                "there are too many {what} at once: the limit ({setting}) is {limit}"
            )));
        }
        self.amount = amount;
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.quota.0.used.fetch_sub(self.amount, Relaxed);
    }
}
