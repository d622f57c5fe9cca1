//! Pulling messages from the consumer, and answering it about each.

use std::time::{Duration, SystemTime};

use anabranch_types::{ErrorKind, Result, Timestamp};
use async_nats::jetstream::{self, AckKind};
use async_nats::{StatusCode, Subject};
use bytes::Bytes;
use futures::StreamExt;
use serde_json::json;

use super::streams::{CONSUMER, Mark, Streams};
use crate::brokers::broker::Delivery;

/// A server cuts off a client that is 64 MiB behind, so one pull asks for much less.
const MAX_PULL_BYTES: usize = 16 << 20;

/// A lease on NATS: one delivery of the message at one sequence.
#[derive(Clone, Debug)]
pub struct Held {
    pub(super) subject: Subject,
    pub(super) sequence: u64,
    reply: Subject,
}

impl Held {
    /// Tells the consumer to forget a message that has left the stream.
    pub(super) async fn ack(&self, streams: &Streams) -> Result<()> {
        self.answer(streams, AckKind::Ack).await
    }

    pub(super) async fn progress(&self, streams: &Streams) -> Result<()> {
        self.answer(streams, AckKind::Progress).await
    }

    pub(super) async fn nak(&self, streams: &Streams, delay: Duration) -> Result<()> {
        self.answer(streams, AckKind::Nak(Some(delay))).await
    }

    /// Nothing waits for these to arrive. If one is lost, the message only comes again.
    async fn answer(&self, streams: &Streams, answer: AckKind) -> Result<()> {
        let connection = &streams.connection;
        let sent = connection.client.publish(self.reply.clone(), answer.into()).await;
        sent.map_err(|error| connection.address.error(ErrorKind::Unavailable, error))
    }
}

pub struct Pulled {
    pub held: Held,
    pub body: Bytes,
    pub mark: Option<Mark>,
    pub published: Timestamp,
    is_redelivery: bool,
}

impl Pulled {
    fn new(message: jetstream::Message) -> Option<Pulled> {
        let info = message.info().ok()?;
        let (sequence, is_redelivery) = (info.stream_sequence, info.delivered > 1);
        let published = SystemTime::from(info.published).into();
        let async_nats::Message { subject, reply, payload, headers, .. } = message.message;
        let (held, mark) =
            (Held { subject, sequence, reply: reply? }, headers.as_ref().and_then(Mark::read));
        Some(Pulled { held, body: payload, mark, published, is_redelivery })
    }

    pub fn into_delivery(self) -> Delivery<Held> {
        Delivery { lease: self.held, body: self.body, has_lapsed: self.is_redelivery }
    }
}

/// Gives up to `max` messages as soon as there are any, or none after `wait`.
pub async fn pull(streams: &Streams, max: u32, wait: Duration) -> Result<Vec<Pulled>> {
    let (connection, client) = (&streams.connection, &streams.connection.client);
    let failed = |cause: String| connection.address.error(ErrorKind::Unavailable, cause);
    let mut pulled = Vec::new();
    let pulling = connection.while_connected(async {
        let inbox = client.new_inbox();
        let mut answers =
            client.subscribe(inbox.clone()).await.map_err(|e| failed(e.to_string()))?;
        let request = json!({
            "batch": max,
            "max_bytes": MAX_PULL_BYTES.max(2 * client.max_payload()),
            "no_wait": true,
            "expires": wait.as_nanos() as u64,
        });
        let call = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{CONSUMER}", streams.jobs);
        let sent = client.publish_with_reply(call, inbox, request.to_string().into()).await;
        sent.map_err(|error| failed(error.to_string()))?;
        while pulled.len() < max as usize
            && let Some(message) = answers.next().await
        {
            match message.status {
                None | Some(StatusCode::OK) => {
                    let context = connection.context.clone();
                    let delivery = Pulled::new(jetstream::Message { message, context });
                    pulled
                        .push(delivery.ok_or_else(|| failed("a delivery cannot be read".into()))?);
                }
                Some(StatusCode::NOT_FOUND | StatusCode::TIMEOUT) => break,
                Some(status) => {
                    let text = message.description.unwrap_or_default();
                    return Err(failed(format!("a pull ended with {status} {text}")));
                }
            }
        }
        Ok(())
    });
    // What came before a failure, or before the limit on bytes, is leased all the same.
    match pulling.await {
        Err(error) if pulled.is_empty() => Err(error),
        _ => Ok(pulled),
    }
}
