//! Restarts, freezes and steps of the wall clock are never charged to a job, and change no order.

use std::time::Duration;

use anabranch_types::*;
use futures::FutureExt;

use crate::stepped::*;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);
const LEASE: Duration = Duration::from_secs(30);

fn with_rate(rate: u32, period: Duration) -> Stepped {
    let mut rig = Stepped::new(usize::MAX);
    let changes =
        QueueChanges { rate: Some(rate), rate_period: Some(period), ..Default::default() };
    rig.configure("q", changes);
    rig
}

fn jobs_of(leases: Vec<Lease>) -> Vec<JobId> {
    leases.into_iter().map(|lease| lease.job).collect()
}

#[tokio::test]
async fn a_rate_goes_by_real_time_across_restarts() {
    let mut rig = with_rate(1, 3 * SECOND);
    rig.enqueue("q", 20, Duration::ZERO);
    let mut started = 0;
    for half_second in 1..=32 {
        started += rig.claim("q", 20).len();
        rig.clock.advance(SECOND / 2);
        if half_second % 4 == 0 {
            rig.crash();
        }
    }
    assert_eq!(started, 6);
}

#[tokio::test]
async fn no_period_holds_more_starts_than_the_rate_wherever_it_begins() {
    let mut rig = with_rate(10, SECOND);
    let mut starts = Vec::new();
    for millisecond in (0..4_000).step_by(10) {
        match millisecond {
            0 => drop(rig.enqueue("q", 1, Duration::ZERO)),
            850 => drop(rig.enqueue("q", 29, Duration::ZERO)),
            _ => {}
        }
        starts.extend(rig.claim("q", 100).iter().map(|_| millisecond));
        rig.clock.advance(SECOND / 100);
    }
    assert_eq!((starts.len(), starts.last()), (30, Some(&2_850)));
    assert!(starts.windows(11).all(|eleven| eleven[10] - eleven[0] >= 1_000), "{starts:?}");
}

#[tokio::test]
async fn a_waiting_claim_gets_its_job_when_the_rate_limit_lifts() {
    let mut rig = with_rate(1, HOUR);
    rig.enqueue("q", 2, Duration::ZERO);
    rig.claim("q", 1);
    let mut claim = rig.start_claim("q");
    rig.clock.freeze(HOUR - 10 * SECOND);
    rig.settle();
    assert!(claim.as_mut().now_or_never().is_none());
    rig.clock.advance(10 * SECOND);
    assert_eq!(rig.finish(claim).unwrap().jobs.len(), 1);
}

#[tokio::test]
async fn after_a_freeze_a_worker_has_a_whole_lease_and_the_rest_of_its_time() {
    let mut rig = Stepped::new(usize::MAX);
    rig.configure("q", QueueChanges { timeout: Some(2 * LEASE), ..Default::default() });
    rig.enqueue("q", 1, Duration::ZERO);
    rig.claim("q", 1);
    rig.clock.advance(LEASE - SECOND);
    rig.clock.freeze(HOUR);
    rig.settle();
    for (wait, running) in [(LEASE - SECOND, 1), (2 * SECOND, 0)] {
        rig.clock.advance(wait);
        rig.settle();
        assert_eq!(rig.counts("q").running, running);
    }
}

#[tokio::test]
async fn a_wall_clock_that_is_set_back_changes_neither_the_order_of_jobs_nor_their_delays() {
    for restarts in [false, true] {
        let mut rig = Stepped::new(usize::MAX);
        let mut ready = rig.enqueue("q", 1, Duration::ZERO);
        let delayed = rig.enqueue("q", 1, 10 * SECOND);
        rig.clock.set_wall_back(HOUR);
        if restarts {
            rig.crash();
        }
        ready.extend(rig.enqueue("q", 1, Duration::ZERO));
        rig.clock.advance(9 * SECOND);
        assert_eq!(jobs_of(rig.claim("q", 9)), ready);

        // Setting it right again makes no job early either.
        let late = rig.enqueue("q", 1, 2 * SECOND);
        rig.clock.jump_wall(HOUR);
        assert_eq!(rig.claim("q", 9), []);
        for due in [delayed, late] {
            rig.clock.advance(SECOND);
            assert_eq!(jobs_of(rig.claim("q", 9)), due);
        }
    }
}

#[tokio::test]
async fn a_job_is_shown_as_due_by_the_wall_clock_as_it_is_set_now() {
    let mut rig = Stepped::new(usize::MAX);
    rig.clock.set_wall_back(HOUR);
    let job = rig.enqueue("q", 1, SECOND)[0];
    let info = rig.run(async move |engine| engine.get_job(NS, JobRef { job }).await).unwrap();
    assert_eq!(info.due, info.enqueued.after(SECOND));
}
