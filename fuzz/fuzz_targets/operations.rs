//! Steers the simulation: which operations are made, in what order they run, and which fail.

#![no_main]

#[allow(dead_code)]
#[path = "../../engine/tests/engine/simulation"]
mod simulation {
    mod checker;
    pub mod dice;
    mod disk;
    mod readers;
    pub mod scheduler;
    mod workers;
    mod world;
    mod writers;
}

use anabranch_fuzz::shorthand;

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    simulation::scheduler::simulate(simulation::dice::Dice::new(0, script), None);
});
