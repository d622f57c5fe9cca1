//! Tests of the engine alone, on a manual clock.
#![allow(clippy::unwrap_used, clippy::panic)]

mod bounded;
mod chunks;
mod create;
mod damage_to_each_row;
mod faults;
mod feed;
mod fixture;
mod follow_histories;
mod follow_properties;
mod follow_removals;
mod follow_vectors;
mod job_properties;
mod maintenance;
mod mirror;
mod model;
mod overlap;
mod push;
mod retention;
mod rig;
mod schedules;
mod seek;
mod shorthand;
mod simulation;
mod stepped;
mod time;
