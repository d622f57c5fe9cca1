//! Clears up after a crash of NATS 2.9, which stores deletions and acks late, and each by itself.
//!
//! Its stream can then hold messages that the consumer is done with, while the consumer waits for ever
//! for the acks of others that are gone. With both counts too high, the queue would never look empty.
//! From 2.10 on, a deletion is stored at once.

use anabranch_types::Result;
use async_nats::jetstream::{AckKind, stream};
use serde_json::json;

use super::streams::{CONSUMER, Streams};

/// The server lists all of a stream's deleted sequences or none, so a longer list is not asked for.
const MAX_LISTED: u64 = 2_000_000;
/// The acks that were lost are those of the last moments before the crash.
const MAX_ACKS: usize = 50_000;

/// Acks the newest of the messages that have left the stream. That changes nothing for a live job.
pub async fn repeat_lost_acks(streams: &Streams) -> Result<()> {
    let Streams { connection, jobs, .. } = streams;
    if connection.client.is_server_compatible(2, 10, 0) {
        return Ok(());
    }
    let state = async |deleted_details: bool| {
        let request = json!({ "deleted_details": deleted_details });
        let info = connection.api(format!("STREAM.INFO.{jobs}"), &request).await?;
        info.accepted().map(|info: stream::Info| info.state)
    };
    if !(1..=MAX_LISTED).contains(&state(false).await?.deleted_count.unwrap_or(0)) {
        return Ok(());
    }
    for sequence in state(true).await?.deleted.iter().flatten().rev().take(MAX_ACKS) {
        let subject = format!("$JS.ACK.{jobs}.{CONSUMER}.1.{sequence}.0.0.0");
        let sent = connection.client.publish(subject, AckKind::Ack.into()).await;
        sent.map_err(|error| streams.unavailable(error))?;
    }
    Ok(())
}
