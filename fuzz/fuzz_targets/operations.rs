//! Steers the simulation: which operations are made, in what order they run, and which fail.

#![no_main]

use anabranch_fuzz::simulation::dice::Dice;
use anabranch_fuzz::simulation::simulate;

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    simulate(Dice::new(0, script));
});
