//! The engine on a faulty store and a virtual clock, with every choice drawn from one seed.
//!
//! `SEEDS=17..18 cargo test --workspace --test engine simulation::nothing` repeats a seed.

mod aging;
mod cascade;
pub mod checkpoints;
pub mod dice;
mod disk;
pub mod dump;
mod durable;
mod feed;
mod flaw;
mod forks;
mod leftovers;
mod queue;
mod readers;
mod removal;
mod schedules;
mod stage;
mod time;
mod tree;
pub mod trees;
mod view;
mod workers;
mod world;
mod writers;

use self::dice::Dice;
use self::dump::DUMPS;
use self::flaw::Flaw;
use self::world::World;

/// What the actors of one run do.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Plot {
    Tree,
    /// The same, but it begins with the migration of a store that the first release left in mid-run.
    MigratedTree,
    Cascade,
    Removal,
    Queue,
    Feed,
    View,
    Schedules,
    Durable,
    Forks,
}

/// Panics if a promise is broken. Otherwise gives all that the actors were told, and how much was written.
pub fn simulate(dice: Dice) -> String {
    use Plot::*;
    let plots = [
        Tree,
        Tree,
        MigratedTree,
        Cascade,
        Cascade,
        Cascade,
        Removal,
        Queue,
        Feed,
        View,
        Schedules,
        Durable,
        Durable,
    ];
    let plot = dice.pick(&plots);
    play(plot, dice, None)
}

fn play(plot: Plot, dice: Dice, flaw: Option<Flaw>) -> String {
    // Waits on the real clock need a runtime. It is never driven, so they never end.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = runtime.enter();
    let dump = (plot == Plot::MigratedTree).then(|| &DUMPS[dice.below(DUMPS.len())]);
    let world = &World::new(dice, flaw, dump);
    match plot {
        Plot::Tree | Plot::MigratedTree => tree::play(world, dump),
        Plot::Cascade => cascade::play(world),
        Plot::Removal => removal::play(world),
        Plot::Queue => queue::play(world),
        Plot::Schedules => schedules::play(world),
        Plot::Durable => durable::play(world),
        Plot::Feed => feed::play(world),
        Plot::View => view::play(world),
        Plot::Forks => forks::play(world),
    }
    feed::check_has_every_record(world);
    if matches!(plot, Plot::MigratedTree | Plot::Removal) {
        aging::check(world);
    }
    leftovers::check(world);
    format!("{:?} {:?}", world.told.borrow(), world.disk.bytes_written)
}

#[test]
fn nothing_is_lost_or_doubled_and_all_followers_agree() {
    for_each_seed("0..400", simulate);
}

#[test]
fn no_fork_loses_a_record_and_nothing_is_left_of_the_last() {
    for_each_seed("0..60", |dice| play(Plot::Forks, dice, None));
}

fn for_each_seed(usual: &str, run: fn(Dice) -> String) {
    let seeds = std::env::var("SEEDS").unwrap_or(usual.into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let passes = std::panic::catch_unwind(|| run(Dice::new(seed, &[]))).is_ok();
        assert!(passes, "seed {seed} failed: SEEDS={seed}..{} repeats it", seed + 1);
    }
}

#[test]
fn a_resume_gets_past_the_checkpoint_of_another_history_with_the_same_id() {
    simulate(Dice::new(90_809, &[]));
}

#[test]
fn a_seed_repeats_exactly() {
    let trace = |seed| simulate(Dice::new(seed, &[]));
    for seed in 0..40 {
        assert!(trace(seed) == trace(seed), "seed {seed} ran in two ways");
    }
    assert_ne!(trace(0), trace(1));
}

#[test]
fn each_check_catches_a_flaw_that_is_planted_for_it() {
    use Flaw::*;
    let mut missed = Vec::new();
    // The tags of rows are those of `schema/keys.rs`.
    for (plot, flaw, complaint) in [
        (Plot::Tree, LosesLastWrite, "acknowledged ranges overlap"),
        (Plot::Tree, HidesShortage, "an append was taken while the disk was full"),
        (Plot::Tree, FailsWhenFull, "a delete was refused for want of room"),
        (Plot::MigratedTree, LosesRows(b'd'), "is missing from an index"),
        (Plot::MigratedTree, LosesRows(b'S'), "outlived its limit"),
        (Plot::MigratedTree, FollowerMissesAnItem, "a view that was resumed"),
        (Plot::Cascade, LosesRows(b'l'), "the cascade's counts"),
        (Plot::Cascade, LosesRows(b'l'), "the cascade was not denied"),
        (Plot::Cascade, LosesRows(b'W'), "after the cascade"),
        (Plot::Cascade, KeepsRows(b'v'), "rows are left"),
        (Plot::Removal, LosesRows(b'W'), "a removal was left half done"),
        (Plot::Removal, LosesRows(b's'), "cannot be kept"),
        (Plot::Schedules, LosesRows(b'Y'), "a schedule stopped ticking"),
        (Plot::Schedules, LosesLastWrite, "a tick had two jobs"),
        (Plot::Schedules, FastClock, "an interval ticked too often"),
        (Plot::Durable, WorkerForgetsResults, "a finished step ran again"),
        (Plot::Durable, LosesLastWrite, "a finished step ran again"),
        (Plot::Durable, WorkerForgetsWaits, "a wait ended twice"),
        (Plot::Durable, WorkerMutesNothing, "sees the wrong piece"),
        (Plot::Durable, WorkerForgetsAfter, "a job started before its turn"),
        (Plot::Durable, SignalsHaveNoKeys, "a signal was lost, doubled or out of order"),
        (Plot::Durable, FastClock, "timed out early"),
        (Plot::Durable, LosesRows(b'z'), "the calm never ended"),
        (Plot::Durable, LosesRows(b'X'), "has lost the deadline of a wait"),
        (Plot::Durable, LosesRows(b'W'), "a child outlived its cancelled parent"),
        (Plot::Durable, KeepsRows(b'z'), "rows are left"),
        (Plot::Feed, LosesRows(b'm'), "the feed missed a record in silence"),
        (Plot::Feed, KeepsRows(b'i'), "rows are left"),
        (Plot::View, LosesRows(b'l'), "a view that began after the trims"),
        (Plot::View, LosesLastWrite, "differs from the model"),
        (Plot::Queue, LosesLastWrite, "was given out twice"),
        (Plot::Queue, ClaimsGoAstray, "workers wait beside a ready job"),
        (Plot::Queue, FastClock, "the rate limit was broken"),
        (Plot::Queue, FastClock, "started before its delay was over"),
        (Plot::Queue, HidesFreezes, "lost its lease early"),
    ] {
        let complains = |seed| {
            let run = std::panic::catch_unwind(|| play(plot, Dice::new(seed, &[]), Some(flaw)));
            run.is_err_and(|panic| match panic.downcast_ref::<String>() {
                Some(message) => message.contains(complaint),
                None => panic.downcast_ref::<&str>().is_some_and(|it| it.contains(complaint)),
            })
        };
        if !(0..200).any(complains) {
            missed.push((flaw, complaint));
        }
    }
    assert_eq!(missed, []);
}
