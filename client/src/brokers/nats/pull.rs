//! Pulling messages from the consumer, and answering it about each.

use std::time::{Duration, SystemTime};

use anabranch_types::{Result, Timestamp};
use async_nats::jetstream::{self, AckKind};
use async_nats::{StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures::StreamExt;
use serde_json::json;
use tokio::time::timeout;

use super::streams::{CONSUMER, Mark, Streams};
use crate::brokers::broker::Delivery;

/// A server cuts off a client that is 64 MiB behind, so one pull asks for much less.
const MAX_PULL_BYTES: usize = 16 << 20;
/// How long after its end a pull may stay silent before the server is asked whether it is just slow.
const OVERDUE: Duration = Duration::from_millis(100);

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
        let sent = streams.connection.client.publish(self.reply.clone(), answer.into()).await;
        sent.map_err(|error| streams.unavailable(error))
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
    let mut pulled = Vec::new();
    let pulling = connection.while_connected(async {
        let inbox = client.new_inbox();
        let mut answers =
            client.subscribe(inbox.clone()).await.map_err(|error| streams.unavailable(error))?;
        let request = json!({
            "batch": max,
            "max_bytes": MAX_PULL_BYTES.max(2 * client.max_payload()),
            "no_wait": true,
            "expires": wait.as_nanos() as u64,
        });
        let call = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{CONSUMER}", streams.jobs);
        let sent = client.publish_with_reply(call, inbox, request.to_string().into()).await;
        sent.map_err(|error| streams.unavailable(error))?;
        while pulled.len() < max as usize
            && let Some(message) = next_answer(streams, &mut answers, wait).await?
        {
            match message.status {
                None | Some(StatusCode::OK) => {
                    let context = connection.context.clone();
                    let delivery = Pulled::new(jetstream::Message { message, context });
                    pulled.push(
                        delivery.ok_or_else(|| streams.unavailable("a delivery cannot be read"))?,
                    );
                }
                Some(StatusCode::NOT_FOUND | StatusCode::TIMEOUT) => break,
                Some(status) => {
                    let text = message.description.unwrap_or_default();
                    return Err(streams.unavailable(format!("a pull ended with {status} {text}")));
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

/// A server sometimes ends a pull without a word. It may also be slow, so the pull is given up only
/// when its time has passed again since the server answered a later call.
async fn next_answer(
    streams: &Streams,
    answers: &mut Subscriber,
    wait: Duration,
) -> Result<Option<async_nats::Message>> {
    if let Ok(answer) = timeout(wait + OVERDUE, answers.next()).await {
        return Ok(answer);
    }
    streams.require_consumer().await?;
    Ok(timeout(wait + OVERDUE, answers.next()).await.ok().flatten())
}
