//! Whether this server can open shards. One that cannot must leave them to the others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::postgres::{Pools, blocking};

/// Of one shard, while no other opens either.
const FAILURES_TO_STEP_OUT: u32 = 3;
/// Between two looks at whether the cause has gone.
const REST: Duration = Duration::from_secs(3);

/// For one database and one lease.
#[derive(Default)]
pub struct Fitness(Mutex<State>);

#[derive(Default)]
struct State {
    failures: HashMap<i32, u32>,
    trouble: Option<Error>,
}

impl Fitness {
    /// Why the server is out of the plan.
    pub fn trouble(&self) -> Option<Error> {
        self.0.lock().trouble.clone()
    }

    pub fn opened(&self) {
        self.0.lock().failures.clear();
    }

    /// True if the server steps out for this.
    pub fn failed(&self, shard: i32, error: &Error) -> bool {
        // A shard that is itself at fault would put out one server after another.
        if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unusable) {
            return false;
        }
        let mut state = self.0.lock();
        let failures = state.failures.entry(shard).or_default();
        *failures += 1;
        let steps_out = *failures >= FAILURES_TO_STEP_OUT && state.trouble.is_none();
        if steps_out {
            let message = format!("this server cannot open shards: {}", error.message());
            state.trouble = Some(Error::unavailable(message));
        }
        steps_out
    }

    /// Steps back in once the database gives this server the connections that a shard needs.
    pub async fn recover(self: Arc<Self>, pools: Arc<Pools>) {
        let lease = pools.lease.token();
        while lease.run_until_cancelled(sleep(REST)).await.is_some() {
            let pools = pools.clone();
            if blocking(move || pools.check_each()).await.is_ok() {
                *self.0.lock() = State::default();
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_steps_out_neither_for_a_damaged_shard_nor_while_others_still_open() {
        let (fitness, refusal) = (Fitness::default(), Error::unavailable("no connection"));
        for _ in 0..FAILURES_TO_STEP_OUT {
            assert!(!fitness.failed(0, &refusal));
            fitness.opened();
        }
        assert!((0..9).all(|_| !fitness.failed(0, &Error::corrupt("damaged"))));
        assert_eq!(
            [0; 4].map(|shard| fitness.failed(shard, &refusal)),
            [false, false, true, false]
        );
    }
}
