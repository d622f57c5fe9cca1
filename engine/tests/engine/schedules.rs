//! The times at which schedules tick, whatever the clock and the calendar do.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{Clock, Config, Engine, ManualClock, MemoryStore};
use anabranch_types::MissedTicks::{All, Once, Skip};
use anabranch_types::*;
use futures::FutureExt;

use crate::rig::*;

const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

fn at(time: &str) -> Timestamp {
    humantime::parse_rfc3339(&format!("{time}:00Z")).unwrap().into()
}

/// An engine whose clock shows `time`, in UTC.
fn rig_at(time: &str) -> Rig {
    let rig = Rig::in_memory(4_000);
    rig.clock.jump_wall(at(time).since(rig.clock.wall()));
    rig
}

async fn set(rig: &Rig, called: &str, timing: Timing, missed: MissedTicks) -> ScheduleInfo {
    rig.engine.set_schedule(NS, schedule("q", called, timing, missed)).await.unwrap()
}

async fn info(rig: &Rig, called: &str) -> ScheduleInfo {
    rig.engine.get_schedule(NS, ScheduleRef { queue: name("q"), name: name(called) }).await.unwrap()
}

/// The times of day, in UTC, of the ticks that have had a job.
async fn ticks(rig: &Rig, called: &str) -> String {
    let ticks = ticks_of(&rig.engine, "q", called).await.into_iter();
    ticks.map(|tick| tick_text(tick)[11..16].to_owned()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_time_that_daylight_saving_skips_or_repeats_runs_once() {
    // Berlin's clocks go from 02:00 to 03:00 and, in October, from 03:00 to 02:00, both at 01:00 UTC.
    let (spring, autumn) = ("2030-03-30T23:10", "2030-10-26T23:10");
    for (start, line, expected) in [
        (spring, "30 2 * * *", "01:00"),
        (spring, "0,30 2,3 * * *", "01:00 01:30"),
        (spring, "0 */2 * * *", "01:00 02:00"),
        (spring, "30 * * * *", "23:30 00:30 01:30"),
        (autumn, "30 2 * * *", "00:30"),
        (autumn, "*/30 2,3 * * *", "00:00 00:30 02:00"),
        (autumn, "0 */2 * * *", "00:00"),
        (autumn, "30 * * * *", "23:30 00:30 01:30"),
    ] {
        let timing = Timing::cron(line).in_zone("Europe/Berlin");
        let live = rig_at(start);
        set(&live, "s", timing.clone(), Once).await;
        for _ in 0..18 {
            live.pass(10 * MINUTE).await;
        }
        assert_eq!(ticks(&live, "s").await, expected, "{line} from {start}");

        // Wherever an outage ends, the one job has the time of a tick, and the rest follow.
        for steps in 6..18 {
            let late = rig_at(start);
            set(&late, "s", timing.clone(), Once).await;
            late.pass(steps * 10 * MINUTE).await;
            for _ in steps..18 {
                late.pass(10 * MINUTE).await;
            }
            let seen = ticks(&late, "s").await;
            assert!(!seen.is_empty() && expected.ends_with(&seen), "{line}, {steps}: {seen}");
        }
    }
}

#[tokio::test]
async fn after_an_outage_the_missed_ticks_get_one_job_or_each_one_or_none() {
    for timing in [Timing::cron("@hourly"), Timing::every(HOUR)] {
        let mut rig = rig_at("2030-01-01T00:00");
        for missed in MissedTicks::ALL {
            set(&rig, missed.word(), timing.clone(), missed).await;
        }
        rig.engine.close().await;
        rig.clock.advance(3 * HOUR + 2 * MINUTE);
        rig.reopen().await;
        rig.pass(Duration::ZERO).await;
        rig.pass(HOUR - MINUTE).await;
        assert_eq!(ticks(&rig, Once.word()).await, "03:00 04:00");
        assert_eq!(ticks(&rig, All.word()).await, "01:00 02:00 03:00 04:00");
        assert_eq!(ticks(&rig, Skip.word()).await, "04:00");
        assert_eq!(info(&rig, Skip.word()).await.skipped, 1);
    }
}

#[tokio::test]
async fn a_clock_that_is_set_back_repeats_no_tick_and_one_that_is_set_forward_loses_none() {
    let mut rig = rig_at("2030-01-01T00:00");
    set(&rig, "cron", Timing::cron("@hourly"), All).await;
    set(&rig, "every", Timing::every(HOUR), All).await;
    rig.pass(2 * HOUR).await;
    rig.clock.set_wall_back(90 * MINUTE);
    rig.pass(Duration::ZERO).await;
    rig.reopen().await;
    rig.pass(2 * HOUR).await;
    assert_eq!(ticks(&rig, "cron").await, "01:00 02:00");
    // An interval goes by the time that passes.
    assert_eq!(ticks(&rig, "every").await, "01:00 02:00 01:30 02:30");

    rig.clock.jump_wall(2 * HOUR);
    rig.pass(Duration::ZERO).await;
    assert_eq!(ticks(&rig, "cron").await, "01:00 02:00 03:00 04:00");
}

#[tokio::test]
async fn once_a_clock_that_ran_ahead_is_corrected_ticks_go_on_and_none_is_repeated() {
    for is_paused_meanwhile in [false, true] {
        let mut rig = rig_at("2030-01-01T00:10");
        let schedule = ScheduleRef { queue: name("q"), name: name("s") };
        set(&rig, "s", Timing::cron("@hourly"), Once).await;
        rig.pass(HOUR).await;
        rig.clock.jump_wall(4 * HOUR);
        rig.pass(Duration::ZERO).await;
        rig.pass(HOUR).await;
        if is_paused_meanwhile {
            rig.engine.pause_schedule(NS, schedule.clone()).await.unwrap();
        }
        rig.clock.set_wall_back(4 * HOUR);
        rig.reopen().await;
        let resumed = rig.engine.resume_schedule(NS, schedule).await.unwrap();
        assert_eq!(resumed.next_tick, Some(at("2030-01-01T03:00")));
        for _ in 0..5 {
            rig.pass(HOUR).await;
        }
        assert_eq!(ticks(&rig, "s").await, "01:00 05:00 06:00 03:00 04:00 07:00");
    }
}

#[tokio::test]
async fn a_tick_can_be_skipped_while_the_last_job_is_unfinished() {
    let rig = rig_at("2030-01-01T00:00");
    let mut request = schedule("q", "s", Timing::cron("@hourly"), Once);
    request.spec.skip_if_unfinished = true;
    rig.engine.set_schedule(NS, request).await.unwrap();
    rig.pass(HOUR).await;
    rig.pass(HOUR).await;
    let job = info(&rig, "s").await.last_job.unwrap();
    rig.engine.cancel_job(NS, JobRef { job }).await.unwrap();
    rig.pass(HOUR).await;
    assert_eq!(ticks(&rig, "s").await, "01:00 03:00");
    let ScheduleInfo { jobs, skipped, .. } = info(&rig, "s").await;
    assert_eq!((jobs, skipped), (2, 1));
}

#[tokio::test]
async fn setting_a_schedule_again_writes_nothing_and_only_a_new_timing_moves_its_next_tick() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::on(store.clone(), usize::MAX);
    rig.clock.jump_wall(at("2030-01-01T00:00").since(rig.clock.wall()));
    let set = async |period, missed| {
        set(&rig, "s", Timing::every(period), missed).await.next_tick.unwrap()
    };
    assert_eq!(set(HOUR, Once).await, at("2030-01-01T01:00"));
    let before = all_rows(&store);
    rig.clock.advance(30 * MINUTE);
    assert_eq!(set(HOUR, Once).await, at("2030-01-01T01:00"));
    assert!(all_rows(&store) == before, "something was written");
    assert_eq!(set(HOUR, All).await, at("2030-01-01T01:00"));
    assert_eq!(set(2 * HOUR, All).await, at("2030-01-01T02:30"));
}

#[tokio::test]
async fn a_long_catch_up_takes_bounded_steps_and_holds_up_no_other_schedule() {
    let clock = Arc::new(ManualClock::default());
    let config = Config { step_rows: 400, ..config(&clock, usize::MAX) };
    let store = Arc::new(MemoryStore::default());
    let (engine, mut stepper) = Engine::open_stepped(store, config).unwrap();
    for (called, period) in [("behind", Duration::from_millis(100)), ("other", 1_000 * HOUR)] {
        let mut set = engine.set_schedule(NS, schedule("q", called, Timing::every(period), All));
        while (&mut set).now_or_never().transpose().unwrap().is_none() {
            stepper.commit(1);
        }
    }
    assert!(!stepper.commit(1), "the writer works although no tick is due");

    clock.advance(1_000 * HOUR);
    stepper.commit(1);
    assert_eq!(ticks_of(&engine, "q", "other").await.len(), 1);
    assert!((1..40).contains(&ticks_of(&engine, "q", "behind").await.len()));
    assert!(stepper.commit(1), "the writer rests although ticks are due");
}
