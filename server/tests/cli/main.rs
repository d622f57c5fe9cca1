//! The real binary, run as its users run it.

#![cfg(test)]

mod access;
mod append;
mod durable;
mod fairness;
mod feed;
mod filters;
mod finding;
mod follow;
mod forks;
mod frames;
mod grpc;
mod harness;
mod jobs;
mod operations;
mod push;
mod real_programs;
mod schedules;
mod serve;
mod trace;
