//! Every test that crosses crates or processes, in one binary so that it is linked once.

#[macro_use]
mod harness;

mod back_ends;
mod cluster;
mod contract;
mod embedded;
mod examples;
mod faults;
mod imports;
mod manual;
mod migration;
mod spans;
