//! The real binary on stores that the first release wrote: see `fixtures/make.py`.

mod fixture;
mod folders;
mod old_order;
mod postgres;
mod statements;
