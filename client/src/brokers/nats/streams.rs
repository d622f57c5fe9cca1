//! A queue's two streams and its consumer, and the calls of JetStream's API on them.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use anabranch_types::{Error, ErrorKind, Name, Result, Timestamp, check_limit};
use async_nats::header::{NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_MESSAGE_ID};
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::stream::{self, DiscardPolicy, RawMessage, RetentionPolicy};
use async_nats::jetstream::{ErrorCode, consumer};
use async_nats::{HeaderMap, Subject};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::connection::Connection;
use crate::brokers::broker::{DeadLetter, Message};

pub const CONSUMER: &str = "workers";
/// A dot, a space or a wildcard in a queue's name would mean something in a subject.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// A stream's name is also that of a folder, which may have 255 bytes.
const MAX_NAME_BYTES: usize = 200;
const DELAY_HEADER: &str = "Anabranch-Delay";
const DEAD_HEADER: &str = "Anabranch-Dead";

/// Says, in a header, that a message is not to be run as it is.
pub enum Mark {
    /// The job is due this long after the server stored the message.
    Delayed(Duration),
    /// The job is on its way to the dead letters, which know a second copy of it by this text.
    Dead(String),
}

impl Mark {
    pub fn of_delay(delay: Duration) -> Option<Mark> {
        (!delay.is_zero()).then_some(Mark::Delayed(delay))
    }

    pub fn read(headers: &HeaderMap) -> Option<Mark> {
        if let Some(death) = headers.get(DEAD_HEADER) {
            return Some(Mark::Dead(death.to_string()));
        }
        Mark::of_delay(Duration::from_micros(headers.get(DELAY_HEADER)?.as_str().parse().ok()?))
    }
}

pub struct Streams {
    pub connection: Connection,
    /// The names of the two streams.
    pub jobs: String,
    dead: String,
    /// The subject of a job begins with this.
    jobs_subject: String,
    dead_subject: String,
}

impl Streams {
    pub async fn open(connection: Connection, queue: &Name) -> Result<Streams> {
        // NATS 2.9 garbles the deliveries of a stream that has a percent sign in its name.
        let name = utf8_percent_encode(queue, ESCAPED).to_string().replace('%', "~");
        check_limit("the queue's name, once escaped,", name.len(), "on NATS", MAX_NAME_BYTES)?;
        let streams = Streams {
            connection,
            jobs: format!("anabranch-jobs-{name}"),
            dead: format!("anabranch-dead-{name}"),
            jobs_subject: format!("anabranch.{name}.jobs"),
            dead_subject: format!("anabranch.{name}.dead"),
        };
        // If a stream comes to a limit, it must refuse new messages and keep the old.
        let config = |name: &str, subject| stream::Config {
            name: name.into(),
            subjects: vec![subject],
            discard: DiscardPolicy::New,
            ..stream::Config::default()
        };
        let jobs = stream::Config {
            retention: RetentionPolicy::WorkQueue,
            max_messages_per_subject: 1,
            ..config(&streams.jobs, format!("{}.*", streams.jobs_subject))
        };
        streams.ensure(jobs).await?;
        streams.ensure(config(&streams.dead, streams.dead_subject.clone())).await?;
        Ok(streams)
    }

    /// Creates a stream. One that exists keeps its own settings, unless they would lose or strand jobs.
    async fn ensure(&self, wanted: stream::Config) -> Result<()> {
        let (connection, name) = (&self.connection, &wanted.name);
        let found = connection.api(format!("STREAM.INFO.{name}"), &json!({})).await?;
        let info: stream::Info = match found.unless(&[ErrorCode::STREAM_NOT_FOUND])? {
            Some(info) => info,
            None => connection.api(format!("STREAM.CREATE.{name}"), &wanted).await?.accepted()?,
        };
        let found = info.config;
        let per_subject = found.max_messages_per_subject.max(0);
        // A failed or delayed job is replaced by a publish, which a full work queue would refuse for good.
        let is_work_queue = wanted.retention == RetentionPolicy::WorkQueue;
        let differences = [
            ("max_bytes", is_work_queue && found.max_bytes > 0),
            ("max_msgs", is_work_queue && found.max_messages > 0),
            ("retention", found.retention != wanted.retention),
            ("discard", found.discard != wanted.discard),
            ("max_age", found.max_age != wanted.max_age),
            ("max_msgs_per_subject", per_subject != wanted.max_messages_per_subject),
        ];
        let Some((setting, _)) = differences.iter().find(|(_, differs)| *differs) else {
            return Ok(());
        };
        let fault =
            format!("the stream {name} could lose or strand jobs, since its {setting} was changed");
        Err(connection.address.error(ErrorKind::Unusable, fault))
    }

    /// Creates the consumer, or changes its lease time.
    pub async fn set_consumer(&self, lease_time: Duration) -> Result<()> {
        let config = consumer::Config {
            durable_name: Some(CONSUMER.into()),
            ack_policy: consumer::AckPolicy::Explicit,
            ack_wait: lease_time,
            // A delayed job counts as unacknowledged, so any limit would let those block the ready ones.
            max_ack_pending: -1,
            max_waiting: 1 << 16,
            ..consumer::Config::default()
        };
        let call = format!("CONSUMER.DURABLE.CREATE.{}.{CONSUMER}", self.jobs);
        let request = json!({ "stream_name": self.jobs, "config": config });
        self.connection.api::<IgnoredAny>(call, &request).await?.accepted().map(drop)
    }

    /// Adds a job, unless a try whose reply was lost has done so. `life` is zero for a new job, and
    /// the number of its dead letter for a retried one.
    pub async fn add(&self, Message { id, body, delay }: &Message, life: u64) -> Result<()> {
        let name = format!("{id}-{life}");
        let subject = format!("{}.{name}", self.jobs_subject).into();
        let mut headers = headers(0, Mark::of_delay(*delay).as_ref());
        headers.insert(NATS_MESSAGE_ID, name);
        self.publish(subject, headers, body).await.map(drop)
    }

    /// Gives the sequence of the new message, or `None` if `subject` no longer has the old one.
    pub async fn replace(
        &self,
        subject: &Subject,
        old: u64,
        body: &Bytes,
        mark: Option<&Mark>,
    ) -> Result<Option<u64>> {
        self.publish(subject.clone(), headers(old, mark), body).await
    }

    /// Two workers may both do this for one `death`, and the server then keeps one copy.
    pub async fn move_to_dead(&self, sequence: u64, body: &Bytes, death: &str) -> Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, death);
        self.publish(self.dead_subject.as_str().into(), headers, body).await?;
        self.delete_job(sequence).await.map(drop)
    }

    async fn publish(&self, to: Subject, headers: HeaderMap, body: &Bytes) -> Result<Option<u64>> {
        let answer = self.connection.request::<PublishAck>(to, headers, body.clone()).await?;
        Ok(answer.unless(&[ErrorCode::STREAM_WRONG_LAST_SEQUENCE])?.map(|ack| ack.sequence))
    }

    pub async fn has_job(&self, sequence: u64) -> Result<bool> {
        let call = format!("STREAM.MSG.GET.{}", self.jobs);
        let answer = self.connection.api::<IgnoredAny>(call, &json!({ "seq": sequence })).await?;
        Ok(answer.unless(&[ErrorCode::NO_MESSAGE_FOUND])?.is_some())
    }

    pub async fn delete_job(&self, sequence: u64) -> Result<bool> {
        self.delete(&self.jobs, sequence).await
    }

    pub async fn delete_dead(&self, number: u64) -> Result<bool> {
        self.delete(&self.dead, number).await
    }

    /// Gives false if the message was gone.
    async fn delete(&self, stream: &str, sequence: u64) -> Result<bool> {
        let (call, request) =
            (format!("STREAM.MSG.DELETE.{stream}"), json!({ "seq": sequence, "no_erase": true }));
        let answer = self.connection.api::<IgnoredAny>(call, &request).await?;
        // If the message's whole block is gone, only the text tells that from a failure of the disk.
        if answer.is_refused_as("no message found") || answer.is_refused_as("stream store EOF") {
            return Ok(false);
        }
        Ok(answer.unless(&[ErrorCode::SEQUENCE_NOT_FOUND])?.is_some())
    }

    pub async fn next_dead(&self, after: u64) -> Result<Option<DeadLetter>> {
        #[derive(Deserialize)]
        struct Found {
            message: RawMessage,
        }
        let call = format!("STREAM.MSG.GET.{}", self.dead);
        let request = json!({ "seq": after + 1, "next_by_subj": self.dead_subject });
        let found = self.connection.api(call, &request).await?;
        let Some(Found { message }) = found.unless(&[ErrorCode::NO_MESSAGE_FOUND])? else {
            return Ok(None);
        };
        let body = BASE64_STANDARD.decode(message.payload);
        let body = body.map_err(|error| Error::corrupt(format!("a dead letter: {error}")))?;
        Ok(Some(DeadLetter { number: message.sequence, body: body.into() }))
    }

    /// Each of the two counts can be too high. The consumer learns of a deletion a moment late, and after
    /// a crash the stream can hold messages that were deleted, which the consumer never gives out.
    pub async fn count_jobs(&self) -> Result<u64> {
        let stored = self.count(&self.jobs).await?;
        let Some(consumer) = self.consumer().await? else { return Ok(stored) };
        Ok(stored.min(consumer.num_pending + consumer.num_ack_pending as u64))
    }

    pub async fn count_dead(&self) -> Result<u64> {
        self.count(&self.dead).await
    }

    async fn count(&self, stream: &str) -> Result<u64> {
        let info = self.connection.api(format!("STREAM.INFO.{stream}"), &json!({})).await?;
        info.accepted().map(|info: stream::Info| info.state.messages)
    }

    /// Just after a delivery, this is the time by the server's clock, which no call gives as such.
    pub async fn last_delivery_time(&self) -> Result<Timestamp> {
        let time = self.require_consumer().await?.delivered.last_active;
        let unknown = || self.unavailable("the consumer has delivered nothing");
        Ok(SystemTime::from(time.ok_or_else(unknown)?).into())
    }

    /// Its absence is a passing failure, since the next take creates it again.
    pub async fn require_consumer(&self) -> Result<consumer::Info> {
        self.consumer().await?.ok_or_else(|| self.unavailable("the consumer is gone"))
    }

    pub fn unavailable(&self, cause: impl Display) -> Error {
        self.connection.address.error(ErrorKind::Unavailable, cause)
    }

    async fn consumer(&self) -> Result<Option<consumer::Info>> {
        let call = format!("CONSUMER.INFO.{}.{CONSUMER}", self.jobs);
        self.connection.api(call, &json!({})).await?.unless(&[ErrorCode::CONSUMER_NOT_FOUND])
    }
}

/// The headers of a message that takes the place of the one at `old`, or of none if that is zero.
fn headers(old: u64, mark: Option<&Mark>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, old.to_string());
    match mark {
        Some(Mark::Delayed(delay)) => headers.insert(DELAY_HEADER, delay.as_micros().to_string()),
        Some(Mark::Dead(death)) => headers.insert(DEAD_HEADER, death.as_str()),
        None => {}
    }
    headers
}
