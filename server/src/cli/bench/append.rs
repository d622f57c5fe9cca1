use std::time::Instant;

use anabranch::{Body, Client, StreamHandle};
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use super::load::{STREAMS_AT_ONCE, delete};
use super::{Common, Load, Measured, positive};

#[derive(clap::Args)]
pub struct AppendBench {
    /// How many streams take the appends in turn
    #[arg(long, value_name = "N", default_value_t = 1_000, value_parser = positive::<usize>)]
    streams: usize,
    /// How many appends are unanswered at a time
    #[arg(long, value_name = "N", default_value_t = 4_096, value_parser = positive::<usize>)]
    in_flight: usize,
    #[command(flatten)]
    common: Common,
}

impl AppendBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let load = Load::new(self.common.size);
        let mut streams = load.streams(client, self.streams)?;
        let start = Instant::now();
        let in_time = |_, now: Instant| now.duration_since(start) < self.common.seconds;
        let (count, latencies) = load.append(&streams, self.in_flight, in_time).await?;
        let elapsed = start.elapsed();

        streams.truncate(count as usize);
        let check = |index: usize| {
            read_back(&streams[index], (index as u64..count).step_by(self.streams), &load)
        };
        let checks = stream::iter(0..streams.len()).map(check);
        checks.buffer_unordered(STREAMS_AT_ONCE).try_collect::<()>().await?;
        if !self.common.keep {
            delete(streams).await?;
        }
        Ok(Measured { unit: "appends", count, elapsed, span: "append to ack", latencies })
    }
}

/// The stream must hold exactly the payloads with these numbers.
async fn read_back(
    stream: &StreamHandle,
    mut numbers: impl Iterator<Item = u64>,
    load: &Load,
) -> Result<()> {
    let (name, mut records) = (stream.name(), stream.read());
    while let Some(record) = records.try_next().await? {
        let sent = numbers.next().map(|number| load.bytes(number));
        let is_sent = matches!(&record.body, Body::Data(data) if Some(&data.bytes[..]) == sent);
        ensure!(is_sent, "record {} of {name} is not what was sent", record.offset);
    }
    ensure!(numbers.next().is_none(), "{name} lacks records that were acknowledged");
    Ok(())
}
