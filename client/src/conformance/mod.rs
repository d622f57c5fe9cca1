//! The suite that every queue passes, whatever keeps its jobs. Run it on a back end of your own:
//!
//! ```ignore
//! #[tokio::test(flavor = "multi_thread")]
//! async fn my_queue_conforms() -> Result<(), anabranch::conformance::Faults> {
//!     anabranch::conformance::check(&MyServer::start(), 1).await
//! }
//! ```
//!
//! It runs by the real clock, and takes a few seconds. No case fails because the machine is slow.

#[macro_use]
mod case;
mod calls;
mod crash;
mod leases;
mod pools;

use std::fmt;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use tokio::time::timeout;

pub use self::case::Subject;
use self::case::{Case, Outcome};

/// It is there only so that a case which hangs comes to an end.
const CASE_TIME: Duration = Duration::from_mins(2);

/// Runs every case, each on a queue of its own. `seed` picks the payloads and the moments of the
/// crashes. It is also in the queues' names, and those queues must be empty.
pub async fn check<S: Subject>(subject: &S, seed: u64) -> Result<(), Faults> {
    macro_rules! cases {
        ($($module:ident::$case:ident),* $(,)?) => {[$({
            let case = Case::new(subject, stringify!($case), seed);
            fault_of(stringify!($case), $module::$case(case).boxed_local())
        }),*]};
    }
    let side_by_side = cases![
        calls::jobs_come_out_whole_and_in_order,
        calls::a_waiting_claim_gets_a_new_job_or_is_stopped,
        calls::a_delayed_job_is_never_early_and_holds_up_no_other,
        calls::failures_back_off_until_the_job_is_dead,
        calls::a_job_or_its_handler_can_set_its_own_retries,
        calls::dead_jobs_can_be_listed_retried_and_discarded,
        leases::a_stale_worker_cannot_touch_a_job_that_another_holds,
        leases::a_job_that_is_renewed_goes_to_nobody_else,
        leases::a_job_that_keeps_losing_its_worker_ends_up_dead,
        pools::a_pool_runs_each_job_once,
        pools::a_pool_fails_an_error_a_panic_and_a_time_out,
        pools::a_shutdown_hands_jobs_back_with_their_budget,
    ];
    let alone = cases![crash::no_job_is_lost_to_a_killed_worker_and_a_restart];
    let faults = [join_all(side_by_side).await, join_all(alone).await].concat();
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    if faults.is_empty() { Ok(()) } else { Err(Faults(faults)) }
}

async fn fault_of(name: &str, case: LocalBoxFuture<'_, Outcome>) -> Option<String> {
    let hang = |_| Err(format!("it did not end within {CASE_TIME:?}").into());
    let fault = timeout(CASE_TIME, case).await.unwrap_or_else(hang).err()?;
    Some(format!("{name}: {fault}"))
}

/// The failures of a run of the suite. Each line has the name of a case and what it saw.
pub struct Faults(pub Vec<String>);

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

/// A test that returns an error prints this form.
impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Faults {}
