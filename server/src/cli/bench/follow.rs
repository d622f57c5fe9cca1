use std::time::{Duration, Instant};

use anabranch::{Batch, Client, FollowOptions, Follower, StreamHandle};
use anyhow::{Result, ensure};
use futures::TryStreamExt;

use super::load::delete;
use super::{Common, Latencies, Load, Measured, positive};

const APPENDS_IN_FLIGHT: usize = 1_024;
const LIVE_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct FollowBench {
    /// How many streams the tree has: a root and its children
    #[arg(long, value_name = "N", default_value_t = 17, value_parser = positive::<u16>)]
    streams: u16,
    /// How many records are written first. The default is more than the server keeps in memory
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = positive::<u64>)]
    records: u64,
    #[command(flatten)]
    common: Common,
}

impl FollowBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let load = Load::new(self.common.size);
        let streams = load.streams(client, self.streams.into())?;
        let (root, children) = (&streams[0], &streams[1..]);
        for (index, child) in children.iter().enumerate() {
            root.producer().append(Batch::new().link(index.to_string(), child)).await?;
        }
        load.append(&streams, APPENDS_IN_FLIGHT, |sent, _| sent < self.records).await?;

        let options = FollowOptions::default().max_open(self.streams.into());
        let (start, mut count) = (Instant::now(), 0);
        while count == 0 || start.elapsed() < self.common.seconds {
            replay(root.follow_with(options.clone().no_wait()), self.records, &load).await?;
            count += self.records;
        }
        let elapsed = start.elapsed();

        let live = root.follow_with(FollowOptions { start: anabranch::Start::Now, ..options });
        let time = LIVE_TIME.min(self.common.seconds);
        let latencies = time_deliveries(live, &streams, time, &load).await?;
        if !self.common.keep {
            delete(streams).await?;
        }
        Ok(Measured { unit: "records", count, elapsed, span: "append to delivery", latencies })
    }
}

/// The appends went through one session, so the view must give them in the order they were sent.
async fn replay(mut follower: Follower, records: u64, load: &Load) -> Result<()> {
    let mut seen = 0;
    while let Some(items) = follower.next_page().await? {
        for data in items.iter().filter_map(|item| item.data()) {
            ensure!(
                data.bytes == load.bytes(seen),
                "record {seen} of the view is not what was sent"
            );
            seen += 1;
        }
    }
    ensure!(seen == records, "the view has {seen} records, and {records} were acknowledged");
    Ok(())
}

async fn time_deliveries(
    mut follower: Follower,
    streams: &[StreamHandle],
    time: Duration,
    load: &Load,
) -> Result<Latencies> {
    follower.started().await?;
    let producers: Vec<_> = streams.iter().map(StreamHandle::producer).collect();
    let (start, mut latencies) = (Instant::now(), Latencies::new()?);
    for (number, producer) in (0..).zip(producers.iter().cycle()) {
        let sent = Instant::now();
        let delivery = async { Ok((follower.try_next().await?, sent.elapsed())) };
        let (_, (item, latency)) =
            tokio::try_join!(producer.append(load.payload(number)), delivery)?;
        let delivered = item.as_ref().and_then(|item| item.data());
        ensure!(delivered == Some(&load.payload(number)), "a live follower got the wrong item");
        latencies.record(latency);
        if start.elapsed() >= time {
            break;
        }
    }
    Ok(latencies)
}
