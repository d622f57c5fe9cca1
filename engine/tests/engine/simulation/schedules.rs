//! Schedules tick while processes declare them again and workers take their jobs. Each crash is also
//! a failover, since the next engine has only what the store holds.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anabranch_engine::{Clock, Engine};
use anabranch_types::*;

use super::stage::{Stage, calmly};
use super::world::*;
use crate::shorthand::{schedule, ticks_of};

const PERIOD: Duration = Duration::from_mins(20);
const CRON: &str = "*/20 * * * *";
/// This is enough to catch up with every setting back of the clock, one tick at a time.
const MOST_ROUNDS: usize = 400;

/// The job that each schedule was seen to have enqueued as its first, its second and so on.
type SeenJobs = RefCell<BTreeMap<(Name, u64), Option<JobId>>>;

fn declarations() -> [SetSchedule; 3] {
    [
        schedule(QUEUE, "all", Timing::cron(CRON), MissedTicks::All),
        schedule(QUEUE, "once", Timing::cron(CRON), MissedTicks::Once),
        schedule(QUEUE, "interval", Timing::every(PERIOD), MissedTicks::All),
    ]
}

pub fn play(world: &World) {
    let seen = SeenJobs::default();
    let first_tick = calmly(world, async {
        let changes = QueueChanges { keep_finished: Some(YEAR), ..QueueChanges::default() };
        let configure = ConfigureQueue { queue: name(QUEUE), changes };
        world.engine().configure_queue(NS, configure).await.unwrap();
        declare_all(world, &seen).await[0].next_tick.unwrap()
    });
    let mut stage = Stage::stormy(world);
    for _process in 0..2 {
        stage.add(async {
            for _ in 0..world.dice.pick(&[3, 10]) {
                world.advance(Duration::from_mins(world.dice.pick(&[0, 7, 20, 50])));
                declare_all(world, &seen).await;
            }
        });
    }
    stage.add_workers(world.dice.pick(&[1, 3]), Vec::new());
    stage.run_to_end();
    calmly(world, async {
        let schedules = catch_up(world, &seen).await;
        check(world, first_tick, &schedules).await;
    });
}

async fn declare_all(world: &World, seen: &SeenJobs) -> Vec<ScheduleInfo> {
    let mut schedules = Vec::new();
    for request in declarations() {
        let set = async |engine: &Engine| engine.set_schedule(NS, request.clone()).await;
        let info = world.call(set).await.unwrap();
        let earlier = seen.borrow_mut().insert((info.name.clone(), info.jobs), info.last_job);
        assert!(earlier.is_none_or(|job| job == info.last_job), "a tick had two jobs");
        schedules.push(info);
    }
    schedules
}

/// Moves the clock on until every schedule's next tick is the next that the clock will come to.
async fn catch_up(world: &World, seen: &SeenJobs) -> Vec<ScheduleInfo> {
    let mut before = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let (schedules, now) = (declare_all(world, seen).await, world.time.clock.wall());
        let is_current = |info: &ScheduleInfo| {
            info.next_tick.is_some_and(|next| now < next && next <= now.after(PERIOD))
        };
        if schedules.iter().all(is_current) {
            return schedules;
        }
        if std::mem::replace(&mut before, schedules) == before {
            world.advance(PERIOD);
        }
    }
    panic!("a schedule stopped ticking");
}

/// Makes a commit, which runs the timers that are due. Gives true if that moved any job.
async fn has_timer_run(engine: &Engine) -> bool {
    let before = engine.get_queue(NS, QueueRef { queue: name(QUEUE) }).await.unwrap().counts;
    let unchanged = ConfigureQueue { queue: name(QUEUE), changes: QueueChanges::default() };
    engine.configure_queue(NS, unchanged).await.unwrap().counts != before
}

async fn check(world: &World, first_tick: Timestamp, schedules: &[ScheduleInfo]) {
    let (engine, now) = (world.engine(), world.time.clock.wall());
    // A listing goes state by state, and can miss a job whose lease runs out meanwhile.
    while has_timer_run(&engine).await {}
    let mut ticks = Vec::new();
    for info in schedules {
        ticks.push(ticks_of(&engine, QUEUE, &info.name).await);
    }
    let counts: Vec<_> = ticks.iter().map(|ticks| ticks.len() as u64).collect();
    assert_eq!(counts, Vec::from_iter(schedules.iter().map(|info| info.jobs)), "the jobs counted");
    let [all, once, interval] = &ticks[..] else { panic!("there are three schedules") };

    let due = (0..).map(|count| first_tick.after(PERIOD * count)).take_while(|tick| *tick <= now);
    assert_eq!(*all, Vec::from_iter(due), "a tick was lost or doubled");
    let distinct = BTreeSet::from_iter(once);
    assert_eq!(distinct.len(), once.len(), "a tick was doubled");
    let is_tick =
        |time: &Timestamp| time.since(first_tick).as_micros().is_multiple_of(PERIOD.as_micros());
    assert!(once.iter().all(is_tick), "a job has the time of no tick");
    assert!(once.iter().max() >= all.last(), "no job stands for the last missed ticks");

    let (time, periods) = (world.time.at(now), interval.len() as u32);
    assert!(PERIOD * periods <= time.passed, "an interval ticked too often");
    let known = time.served.saturating_sub(world.hidden_time.get());
    assert!(
        PERIOD * (periods + 1) > known,
        "an interval lost a tick: it had {periods} in {known:?}"
    );
}
