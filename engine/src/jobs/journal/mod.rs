//! Durable jobs. A job's stream is its journal: a handler that resumes runs from the top, and is given
//! the stored result of each step, spawn and wait that has finished.
//!
//! The rules here change a [`Job`](crate::schema::Job) that their caller then stores, except for those
//! in [`worker`], [`signals::send`], [`wakes`] and [`deadlocks`], which are where a change begins.

pub mod children;
pub mod deadlocks;
pub mod entries;
mod inbox;
pub mod sections;
pub mod signals;
pub mod waits;
pub mod wakes;
pub mod worker;
