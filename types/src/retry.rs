//! The one rule for when a failed job runs again, which the engine and every broker's queue follow.

use std::time::Duration;

use crate::{Lease, QueueSettings};

/// A longer error is cut, not refused, because a failure must always be recorded.
pub const MAX_ERROR_BYTES: usize = 16 * 1024;
/// The error of an attempt whose worker went silent.
pub const LEASE_EXPIRED: &str = "the lease expired: the worker stopped renewing it";
/// The error of an attempt that took too long.
pub const TIMED_OUT: &str = "the attempt ran past its queue's timeout";

/// The part of an attempt's error that is stored.
pub fn kept_error(error: &str) -> &str {
    &error[..error.floor_char_boundary(MAX_ERROR_BYTES)]
}

/// The rule for when a failed job runs again. Each field that is set is the job's own option, and
/// replaces the [queue's setting](QueueSettings) of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RetryRule {
    pub max_attempts: Option<u32>,
    pub backoff: Option<Duration>,
    pub max_backoff: Option<Duration>,
}

impl RetryRule {
    /// Gives how long a job waits before its next attempt, or `None` if it has no attempt left.
    /// `failed` is the attempt that has just failed, and `failures` counts the job's failures
    /// including that one.
    ///
    /// The wait doubles with each failure, and jitter takes off up to half. The jitter is a hash,
    /// so the rule needs no randomness and jobs that failed together still come back apart.
    pub fn wait(&self, queue: &QueueSettings, failed: Lease, failures: u32) -> Option<Duration> {
        if failures >= self.max_attempts.unwrap_or(queue.max_attempts) {
            return None;
        }
        let first = self.backoff.unwrap_or(queue.backoff);
        let most = self.max_backoff.unwrap_or(queue.max_backoff.max(first));
        let doubled = first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        let half = doubled.min(most) / 2;
        let hash = crc32fast::hash(&(failed.job.0 ^ u64::from(failed.attempt) << 40).to_le_bytes());
        Some(half + half / 1024 * (hash % 1024))
    }
}
