//! The real binary, run as its users run it.

#![cfg(test)]

mod append;
mod follow;
mod grpc;
mod harness;
mod jobs;
mod real_programs;
mod serve;
