//! What a queue needs of a message broker.

use std::time::Duration;

use anabranch_types::{Error, ErrorKind, JobId, Name, Result};
use bytes::Bytes;

/// One queue's messages in a broker, which never looks inside them.
///
/// Each call is one try. If its error [is retryable](Error::is_retryable), the queue makes the call
/// again. Delays and leases go by the broker's clock, so that workers need not agree on the time.
#[expect(clippy::len_without_is_empty, reason = "a count that takes a call is not a collection's")]
pub trait Broker: Sized + Send + Sync + 'static {
    /// Whatever identifies one worker's hold on a message.
    type Lease: Clone + Send + Sync + 'static;

    /// Opens `queue`, and creates it if it is missing. No error may show the URL's credentials.
    fn connect(
        url: &str,
        queue: &Name,
        lease_time: Duration,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// Gives the size of the largest message that the broker takes. By default there is no limit.
    fn max_message_bytes(&self) -> usize {
        usize::MAX
    }

    /// Stores new messages. The queue makes one such call at a time, and may repeat it after a
    /// failure, so a repeat should add nothing.
    fn put(&self, messages: &[Message]) -> impl Future<Output = Result<()>> + Send;

    /// Leases up to `max` messages that are ready or whose leases have run out. If there are none, it
    /// may wait up to `wait` for one. A broker that answers with nothing sooner is asked again.
    fn take(
        &self,
        max: u32,
        wait: Duration,
    ) -> impl Future<Output = Result<Vec<Delivery<Self::Lease>>>> + Send;

    /// Does each action atomically, and answers each in order. Every action but a renewal ends its
    /// lease, and the answer to any later one is [`lease_lost`].
    fn act(
        &self,
        actions: &[(Self::Lease, Action)],
    ) -> impl Future<Output = Result<Vec<Result<()>>>> + Send;

    /// Counts the messages that are delayed, ready or leased.
    fn len(&self) -> impl Future<Output = Result<u64>> + Send;

    /// Counts the dead letters.
    fn count_dead(&self) -> impl Future<Output = Result<u64>> + Send;

    /// Gives the next few dead letters whose numbers are above `after`, in order. An empty list
    /// means that there are no more.
    fn dead_letters(&self, after: u64) -> impl Future<Output = Result<Vec<DeadLetter>>> + Send;

    /// Removes a dead letter, and puts `successor` in the queue if there is one. It gives `false`
    /// if the letter was already gone.
    fn remove_dead(
        &self,
        number: u64,
        successor: Option<&Message>,
    ) -> impl Future<Output = Result<bool>> + Send;
}

/// A job in the form in which a broker stores it.
#[derive(Clone, Debug)]
pub struct Message {
    pub id: JobId,
    pub body: Bytes,
    /// How long the message waits before it is ready.
    pub delay: Duration,
}

/// A message that a broker has leased to a worker.
#[derive(Debug)]
pub struct Delivery<Lease> {
    pub lease: Lease,
    pub body: Bytes,
    /// Whether the message was leased before, and that lease ran out. The queue does not run such a
    /// message: it counts a failure and replaces it. So this lease and the old one may be the same.
    pub has_lapsed: bool,
}

/// What the holder of a lease does with its message.
#[derive(Clone, Debug)]
pub enum Action {
    /// Extends the lease to a whole lease time from now.
    Renew,
    /// Removes the message from the queue.
    Remove,
    /// Removes the message, and puts this one in its place.
    Replace(Message),
    /// Removes the message, and adds a dead letter with this body.
    Bury(Bytes),
}

/// A message that the queue has given up on, and that the broker keeps apart from the others.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    /// The letter's number. Numbers rise from 1, and are never reused.
    pub number: u64,
    pub body: Bytes,
}

/// Makes the error with which a broker answers an action whose lease has ended.
pub fn lease_lost() -> Error {
    Error::new(ErrorKind::LeaseLost, "the attempt no longer holds its job")
}
