//! The engine on a faulty store and a virtual clock, with every choice drawn from one seed.
//!
//! `SEEDS=17..18 cargo test --workspace --test engine simulation` repeats a seed.

mod checker;
mod dice;
mod disk;
mod readers;
mod scheduler;
mod workers;
mod world;
mod writers;

use std::ops::Range;
use std::panic::catch_unwind;

use self::dice::Dice;
use self::disk::Flaw;
use self::scheduler::simulate;

fn seeds() -> Range<u64> {
    let given = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (first, end) = given.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

fn passes(seed: u64, flaw: Option<Flaw>) -> bool {
    catch_unwind(|| simulate(Dice::new(seed, &[]), flaw)).is_ok()
}

#[test]
fn nothing_is_lost_or_doubled_and_all_followers_agree() {
    for seed in seeds() {
        assert!(passes(seed, None), "seed {seed} failed: SEEDS={seed}..{} repeats it", seed + 1);
    }
}

#[test]
fn a_seed_repeats_exactly() {
    let trace = |seed| simulate(Dice::new(seed, &[]), None);
    for seed in 0..20 {
        assert!(trace(seed) == trace(seed), "seed {seed} ran in two ways");
    }
    assert_ne!(trace(0), trace(1));
}

#[test]
fn the_checker_catches_a_disk_that_acknowledges_before_it_syncs() {
    assert!((0..20).any(|seed| !passes(seed, Some(Flaw::LosesLastWrite))));
}
