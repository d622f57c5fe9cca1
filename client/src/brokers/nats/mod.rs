//! A broker on NATS JetStream: a work queue stream with one durable pull consumer, and a second
//! stream for the dead letters.
//!
//! JetStream has no fence. It takes an ack from whoever was ever given the message, and its count of
//! deliveries cannot tell a delay from a lost worker. So this broker follows three rules:
//!
//! 1. Each job has a subject of its own, which holds one message. A publish that expects that message's
//!    sequence replaces it, atomically and only once.
//! 2. A worker runs only the first delivery of a message that has no delay. Every other message is
//!    replaced first, so each attempt has its own sequence, and that is its fence.
//! 3. A job is completed by deleting its message. Unlike an ack, that fails if the message is gone.

mod connection;
mod pull;
mod recovery;
mod streams;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anabranch_types::{Name, Result};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;

use self::connection::Connection;
use self::pull::{Held, Pulled, pull};
use self::recovery::repeat_lost_acks;
use self::streams::{Mark, Streams};
use super::broker::{Action, Broker, DeadLetter, Delivery, Message, lease_lost};
use crate::retry::{overall, random_name};

/// A message's headers count towards the server's `max_payload`.
const HEADER_BYTES: usize = 256;
/// A server on which 10,000 calls of its API are waiting drops them all.
const ACTIONS_AT_ONCE: usize = 128;
const DEAD_LETTERS_PER_PAGE: usize = 64;
/// The server adds a nak's delay to a time in nanoseconds. A longer one is served in parts.
const LONGEST_NAK: Duration = Duration::from_hours(30 * 24);

/// The [`Broker`] of a [`NatsQueue`](crate::NatsQueue).
pub struct Nats {
    streams: Streams,
    lease_time: Duration,
    /// The lease time belongs to the consumer, which all workers share. Only a handle that takes
    /// messages sets it, and does so again after any sign that the consumer has changed.
    has_set_consumer: AtomicBool,
    /// The id of the server that this handle last took from. A server has a new one at each start.
    known_server: Mutex<String>,
}

impl Broker for Nats {
    type Lease = Held;

    async fn connect(url: &str, queue: &Name, lease_time: Duration) -> Result<Nats> {
        let streams = Streams::open(Connection::open(url).await?, queue).await?;
        Ok(Nats {
            streams,
            lease_time,
            has_set_consumer: false.into(),
            known_server: Mutex::default(),
        })
    }

    fn max_message_bytes(&self) -> usize {
        self.streams.connection.client.max_payload().saturating_sub(HEADER_BYTES)
    }

    async fn put(&self, messages: &[Message]) -> Result<()> {
        let added = try_join_all(messages.iter().map(|message| self.streams.add(message, 0))).await;
        // Each is a publish of its own, so when one fails the others may have been stored.
        added.map(drop).map_err(|error| overall(error, messages.len() > 1))
    }

    async fn take(&self, max: u32, wait: Duration) -> Result<Vec<Delivery<Held>>> {
        self.prepare_consumer().await?;
        loop {
            let pulled = pull(&self.streams, max, wait).await;
            let pulled = pulled.inspect_err(|_| self.doubt_consumer())?;
            let (plain, marked): (Vec<_>, Vec<_>) =
                pulled.into_iter().partition(|message| message.mark.is_none());
            if let Err(error) = self.move_on(&marked).await {
                tracing::warn!(%error, "cannot move a delayed or dead job on; it will come again");
            }
            // Marked messages may have stood before ready ones, which a take with no wait must find.
            if !plain.is_empty() || marked.is_empty() || !wait.is_zero() {
                return Ok(plain.into_iter().map(Pulled::into_delivery).collect());
            }
        }
    }

    async fn act(&self, actions: &[(Held, Action)]) -> Result<Vec<Result<()>>> {
        let mut answers = Vec::with_capacity(actions.len());
        for part in actions.chunks(ACTIONS_AT_ONCE) {
            answers.extend(
                join_all(part.iter().map(|(held, action)| self.act_on(held, action))).await,
            );
        }
        Ok(answers)
    }

    async fn len(&self) -> Result<u64> {
        self.streams.count_jobs().await
    }

    async fn count_dead(&self) -> Result<u64> {
        self.streams.count_dead().await
    }

    async fn dead_letters(&self, mut after: u64) -> Result<Vec<DeadLetter>> {
        let mut letters = Vec::new();
        while letters.len() < DEAD_LETTERS_PER_PAGE
            && let Some(letter) = self.streams.next_dead(after).await?
        {
            after = letter.number;
            letters.push(letter);
        }
        Ok(letters)
    }

    async fn remove_dead(&self, number: u64, successor: Option<&Message>) -> Result<bool> {
        if let Some(successor) = successor {
            self.streams.add(successor, number).await?;
        }
        self.streams.delete_dead(number).await
    }
}

impl Nats {
    async fn prepare_consumer(&self) -> Result<()> {
        let server = self.streams.connection.client.server_info().server_id;
        let is_new_server = *self.known_server.lock() != server;
        if is_new_server || !self.has_set_consumer.load(Ordering::Relaxed) {
            self.streams.set_consumer(self.lease_time).await?;
            self.has_set_consumer.store(true, Ordering::Relaxed);
        }
        if is_new_server {
            repeat_lost_acks(&self.streams).await?;
            *self.known_server.lock() = server;
        }
        Ok(())
    }

    fn doubt_consumer(&self) {
        self.has_set_consumer.store(false, Ordering::Relaxed);
    }

    async fn act_on(&self, held: &Held, action: &Action) -> Result<()> {
        let Held { subject, sequence, .. } = held;
        let still_held = match action {
            Action::Renew => {
                held.progress(&self.streams).await?;
                self.streams.has_job(*sequence).await?
            }
            Action::Remove => self.streams.delete_job(*sequence).await?,
            Action::Replace(Message { body, delay, .. }) => {
                let mark = Mark::of_delay(*delay);
                self.streams.replace(subject, *sequence, body, mark.as_ref()).await?.is_some()
            }
            // Nothing is atomic across two streams. So the job is first marked as dead, under its fence,
            // and if this worker stops there, the next one to be given the message moves it.
            Action::Bury(body) => {
                let death = random_name()?.to_string();
                let mark = Mark::Dead(death.clone());
                let marked = self.streams.replace(subject, *sequence, body, Some(&mark)).await?;
                if let Some(sequence) = marked {
                    self.streams.move_to_dead(sequence, body, &death).await?;
                }
                marked.is_some()
            }
        };
        if !(still_held && matches!(action, Action::Renew)) {
            held.ack(&self.streams).await?;
        }
        if !still_held {
            self.doubt_consumer();
            return Err(lease_lost());
        }
        Ok(())
    }

    /// Deals with messages that are not for running: a delay goes on or ends, and a dead job moves.
    async fn move_on(&self, marked: &[Pulled]) -> Result<()> {
        if marked.is_empty() {
            return Ok(());
        }
        let now = self.streams.last_delivery_time().await?;
        let moves = marked.iter().map(|Pulled { held, body, mark, published, .. }| async move {
            match mark {
                Some(Mark::Dead(death)) => {
                    self.streams.move_to_dead(held.sequence, body, death).await?;
                }
                Some(Mark::Delayed(delay)) if now.since(*published) < *delay => {
                    let left = *delay - now.since(*published);
                    return held.nak(&self.streams, left.min(LONGEST_NAK)).await;
                }
                _ => drop(self.streams.replace(&held.subject, held.sequence, body, None).await?),
            }
            held.ack(&self.streams).await
        });
        join_all(moves).await.into_iter().collect()
    }
}
