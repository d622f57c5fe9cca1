//! What the handles of one client share within a namespace, so that their calls travel together.

use anabranch_types::{FinishedAttempt, Lease, Name, PlainJob};

use crate::connection::Connection;
use crate::jobs::{Coalescer, FinishThenClaim};
use crate::producer::Pipeline;
use crate::retry::Caller;

pub(crate) struct Namespace {
    pub caller: Caller,
    pub appends: Pipeline,
    pub enqueues: Coalescer<PlainJob>,
    pub renewals: Coalescer<Lease>,
    pub finishes: Coalescer<FinishedAttempt>,
    pub finishes_then_claims: Coalescer<FinishThenClaim>,
}

impl Namespace {
    pub fn new(caller: Caller) -> Namespace {
        Namespace {
            appends: Pipeline::new(caller.clone()),
            enqueues: Coalescer::new(caller.clone()),
            renewals: Coalescer::new(caller.clone()),
            finishes: Coalescer::new(caller.clone()),
            finishes_then_claims: Coalescer::new(caller.clone()),
            caller,
        }
    }

    /// A namespace with no log behind it, for the handles of a job that is kept elsewhere.
    pub fn unconnected() -> Namespace {
        let connection = Connection::to_nothing().into();
        Namespace::new(Caller { connection, namespace: Name::DEFAULT_NAMESPACE })
    }
}
