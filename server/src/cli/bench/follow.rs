use std::time::{Duration, Instant};

use anabranch::{Batch, Client, Data, FollowItem, FollowOptions, Follower, Start, StreamHandle};
use anyhow::{Result, ensure};
use futures::TryStreamExt;

use super::load::{Appender, Common, Load, delete};
use super::measured::{Latencies, Measured};
use crate::cli::arguments::positive;

const APPENDS_IN_FLIGHT: usize = 1_024;
const LIVE_TIME: Duration = Duration::from_secs(1);
const RESUMES: u64 = 200;
/// Prime, so that resumes begin at every sort of place within a page.
const RESUME_STRIDE: u64 = 97;

#[derive(clap::Args)]
pub struct FollowBench {
    /// How many streams the tree has: a root and its children
    #[arg(long, value_name = "N", default_value_t = 17, value_parser = positive::<u16>)]
    streams: u16,
    /// How many records are written first. The default is more than the server keeps in memory
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = positive::<u64>)]
    records: u64,
    /// Do one part alone and delete nothing, so that the server can be restarted between parts
    #[arg(long, requires = "seed")]
    stage: Option<Stage>,
    /// How many records into the view the resumes begin
    #[arg(long, value_name = "N", default_value_t = 0, requires = "stage")]
    depth: u64,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stage {
    /// Write the tree
    Write,
    /// Replay it once
    Replay,
    /// Resume from positions in it, for the time to the first item
    Resume,
}

struct Tree {
    load: Load,
    /// The root comes first.
    streams: Vec<StreamHandle>,
    records: u64,
}

impl FollowBench {
    pub(super) async fn run(self, client: &Client) -> Result<Measured> {
        let load = Load::new(&self.common);
        let streams = load.streams(client, self.streams.into())?;
        let tree = Tree { load, streams, records: self.records };
        match self.stage {
            Some(Stage::Write) => tree.write().await,
            Some(Stage::Replay) => tree.replay_for(Duration::ZERO).await,
            Some(Stage::Resume) => tree.resume(self.depth).await,
            None => self.run_whole(tree).await,
        }
    }

    async fn run_whole(&self, tree: Tree) -> Result<Measured> {
        tree.write().await?;
        let replayed = tree.replay_for(self.common.seconds).await?;
        let live = tree.streams[0].follow_with(FollowOptions::now());
        let time = LIVE_TIME.min(self.common.seconds);
        let latencies = time_deliveries(live, &tree.streams, time, &tree.load).await?;
        if !self.common.keep {
            delete(tree.streams).await?;
        }
        Ok(Measured { span: "append to delivery", latencies, ..replayed })
    }
}

impl Tree {
    async fn write(&self) -> Result<Measured> {
        for (index, child) in self.streams[1..].iter().enumerate() {
            self.streams[0].producer().append(Batch::new().link(index.to_string(), child)).await?;
        }
        let mut appender = Appender::new(&self.load, &self.streams, APPENDS_IN_FLIGHT)?;
        appender.run(|sent, _| sent < self.records).await?;
        Ok(appender.measured())
    }

    fn follow(&self, start: Start) -> Follower {
        self.streams[0].follow_with(FollowOptions { start, ..FollowOptions::default() }.no_wait())
    }

    /// The appends went through one session, so the view must give them in the order they were sent.
    fn check(&self, number: u64, data: Option<&Data>) -> Result<()> {
        let is_sent = data.is_some_and(|data| data.bytes == self.load.bytes(number));
        ensure!(is_sent, "record {number} of the view is not what was sent");
        Ok(())
    }

    /// Checks the whole view, and shows `visit` each data record with its number.
    async fn replay(&self, mut visit: impl FnMut(u64, &FollowItem)) -> Result<()> {
        let (mut follower, records, mut seen) = (self.follow(Start::Oldest), self.records, 0);
        while let Some(items) = follower.next_page().await? {
            for item in items.iter().filter(|item| item.data().is_some()) {
                self.check(seen, item.data())?;
                visit(seen, item);
                seen += 1;
            }
        }
        ensure!(seen == records, "the view has {seen} records, and {records} were acknowledged");
        Ok(())
    }

    async fn replay_for(&self, time: Duration) -> Result<Measured> {
        let (start, mut count, mut latencies) = (Instant::now(), 0, Latencies::new()?);
        while count == 0 || start.elapsed() < time {
            let began = Instant::now();
            self.replay(|_, _| ()).await?;
            latencies.record(began.elapsed());
            count += self.records;
        }
        Ok(Measured::new("records", count, start.elapsed(), "one replay", latencies))
    }

    async fn resume(&self, depth: u64) -> Result<Measured> {
        let span = depth..depth.saturating_add(RESUMES * RESUME_STRIDE).min(self.records - 1);
        ensure!(!span.is_empty(), "--depth {depth} leaves no record to resume at");
        let mut positions = Vec::new();
        self.replay(|number, item| {
            if span.contains(&number) && (number - depth).is_multiple_of(RESUME_STRIDE) {
                positions.push((number, item.position.clone()));
            }
        })
        .await?;

        let (start, count, mut latencies) = (Instant::now(), positions.len(), Latencies::new()?);
        for (number, position) in positions {
            let began = Instant::now();
            let first = self.follow(Start::After(position)).try_next().await?;
            latencies.record(began.elapsed());
            self.check(number + 1, first.as_ref().and_then(FollowItem::data))?;
        }
        let span = "resume to first item";
        Ok(Measured::new("resumes", count as u64, start.elapsed(), span, latencies))
    }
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
