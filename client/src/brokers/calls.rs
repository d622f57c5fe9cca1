//! The calls on a broker that travel in batches, and how any call on one is repeated.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};

use super::broker::{Action, Broker, Message};
use crate::connection::DEFAULT_RETRY_TIME;
use crate::jobs::{Coalescer, Element};
use crate::retry::repeat;

/// Repeats a call through an outage, for as long as a client of the log would by default.
pub(super) async fn patiently<T, Try: Future<Output = Result<T>>>(
    call: impl Fn() -> Try,
) -> Result<T> {
    repeat(|| DEFAULT_RETRY_TIME, call).await.0
}

impl<B: Broker> Element<Arc<B>> for Message {
    type Key = ();
    type Reply = ();

    fn size(&self) -> usize {
        self.body.len()
    }

    async fn call(broker: &Arc<B>, _: &(), messages: &[Self]) -> Result<Vec<Result<()>>> {
        patiently(|| broker.put(messages)).await?;
        Ok(vec![Ok(()); messages.len()])
    }
}

impl<B: Broker> Element<Arc<B>> for (B::Lease, Action) {
    type Key = ();
    type Reply = ();
    const LANES: usize = 2;

    fn size(&self) -> usize {
        match &self.1 {
            Action::Renew | Action::Remove => 0,
            Action::Replace(Message { body, .. }) | Action::Bury(body) => body.len(),
        }
    }

    async fn call(broker: &Arc<B>, _: &(), actions: &[Self]) -> Result<Vec<Result<()>>> {
        broker.act(actions).await
    }
}

/// Each action is repeated by itself, so that one which keeps failing holds up no other.
pub(super) async fn act<B: Broker>(
    actions: &Coalescer<(B::Lease, Action), Arc<B>>,
    lease: &B::Lease,
    action: Action,
) -> Result<()> {
    let call = || actions.call(&(), (lease.clone(), action.clone()));
    match repeat(|| DEFAULT_RETRY_TIME, call).await {
        // A broker keeps nothing of an attempt that has ended, so it cannot say who ended it.
        (Err(error), true) if *error.kind() == ErrorKind::LeaseLost => Err(Error::new(
            ErrorKind::LeaseLost,
            format!("{error} (an earlier try, whose reply was lost, may have ended it)"),
        )),
        (answer, _) => answer,
    }
}
