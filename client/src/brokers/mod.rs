//! Queues that keep their jobs in a message broker, for the same [`WorkerPool`](crate::WorkerPool).
//!
//! A [`Broker`] only stores messages and leases them out. [`BrokerQueue`] makes a queue of one: it
//! knows what a job is, counts attempts, applies the retry rule, batches calls and repeats them.

#[cfg(any(feature = "nats", feature = "redis"))]
mod address;
mod broker;
mod calls;
mod dead;
mod envelope;
#[cfg(feature = "nats")]
mod nats;
mod queue;
#[cfg(feature = "redis")]
mod redis;
mod refusals;

pub use self::broker::{Action, Broker, DeadLetter, Delivery, Message, lease_lost};
#[cfg(feature = "nats")]
pub use self::nats::Nats;
pub use self::queue::BrokerQueue;
#[cfg(feature = "redis")]
pub use self::redis::Redis;

/// A queue on NATS JetStream.
#[cfg(feature = "nats")]
pub type NatsQueue = BrokerQueue<Nats>;

/// A queue on Redis or Valkey.
#[cfg(feature = "redis")]
pub type RedisQueue = BrokerQueue<Redis>;
