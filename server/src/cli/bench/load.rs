//! What the generators share.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use anabranch::{Client, Data, PendingAck, StreamHandle, StreamProducer};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::measured::{Latencies, Measured};
use crate::cli::arguments::positive;

/// Payloads are windows on random bytes, so that none costs an allocation. This many differ; it is
/// prime, so any stride reaches them all.
const DISTINCT_PAYLOADS: u64 = 4_194_301;
/// How many streams are checked, or deleted, at once.
pub const STREAMS_AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Common {
    /// How long to measure
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_seconds)]
    pub seconds: Duration,
    /// Bytes in each payload
    #[arg(long, value_name = "N", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u32).range(8..=1 << 30))]
    pub size: u32,
    /// Leave what was written in the store
    #[arg(long)]
    pub keep: bool,
    /// Fixes the payloads, and the names, which begin with bench-N [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u32>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = positive(text).ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds above 0")
}

/// One run's name and payloads.
pub struct Load {
    pub name: String,
    payloads: Payloads,
}

enum Payloads {
    Random { noise: Bytes, size: usize },
    JsonLines(Vec<Bytes>),
}

impl Load {
    pub fn new(common: &Common) -> Load {
        let (seed, size) = (common.seed.unwrap_or_else(|| fastrand::u32(..)), common.size);
        let mut noise = vec![0; DISTINCT_PAYLOADS as usize + size as usize];
        fastrand::Rng::with_seed(seed.into()).fill(&mut noise);
        let payloads = Payloads::Random { noise: noise.into(), size: size as usize };
        Load { name: format!("bench-{seed}"), payloads }
    }

    /// Takes the payloads from the lines of a file, and starts over when they run out.
    pub fn with_json_lines(self, path: &Path) -> Result<Load> {
        let file = path.display();
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {file}"))?;
        let lines = (1..).zip(text.lines()).map(|(number, line)| {
            serde_json::from_str::<serde::de::IgnoredAny>(line)
                .with_context(|| format!("line {number} of {file} is not JSON"))?;
            Ok(Bytes::copy_from_slice(line.as_bytes()))
        });
        let lines: Vec<_> = lines.collect::<Result<_>>()?;
        ensure!(!lines.is_empty(), "{file} has no lines");
        Ok(Load { payloads: Payloads::JsonLines(lines), ..self })
    }

    pub fn payload(&self, number: u64) -> Data {
        let bytes = self.bytes(number);
        match &self.payloads {
            Payloads::Random { noise, .. } => Data::binary(noise.slice_ref(bytes)),
            Payloads::JsonLines(_) => Data::raw_json(bytes.to_vec()),
        }
    }

    pub fn bytes(&self, number: u64) -> &[u8] {
        match &self.payloads {
            Payloads::Random { noise, size } => {
                let start = number.wrapping_mul(*size as u64) % DISTINCT_PAYLOADS;
                &noise[start as usize..][..*size]
            }
            Payloads::JsonLines(lines) => &lines[number as usize % lines.len()],
        }
    }

    pub fn streams(&self, client: &Client, count: usize) -> Result<Vec<StreamHandle>> {
        (0..count).map(|index| Ok(client.stream(format!("{}-{index}", self.name))?)).collect()
    }
}

/// Appends payloads 0, 1, 2 and so on to the streams in turn.
pub struct Appender<'a> {
    load: &'a Load,
    producers: Vec<StreamProducer>,
    window: usize,
    pub sent: u64,
    tally: Tally,
}

impl<'a> Appender<'a> {
    pub fn new(load: &'a Load, streams: &[StreamHandle], window: usize) -> Result<Appender<'a>> {
        let producers = streams.iter().map(StreamHandle::producer).collect();
        Ok(Appender { load, producers, window, sent: 0, tally: Tally::new()? })
    }

    /// Goes on for as long as `more` says, given how many have been sent and the time since the
    /// start, and returns once all are acknowledged.
    pub async fn run(&mut self, more: impl Fn(u64, Duration) -> bool) -> Result<()> {
        let mut in_flight = VecDeque::<(Duration, PendingAck)>::new();
        let mut now = self.tally.start.elapsed();
        loop {
            while in_flight.len() < self.window && more(self.sent, now) {
                let producer = &self.producers[self.sent as usize % self.producers.len()];
                in_flight.push_back((now, producer.append(self.load.payload(self.sent))));
                self.sent += 1;
            }
            let Some((since, ack)) = in_flight.pop_front() else { return Ok(()) };
            // Tokio would otherwise make this yield every 128 answers, and so send small messages.
            tokio::task::unconstrained(ack).await?;
            now = self.tally.start.elapsed();
            self.tally.record(since, now);
        }
    }

    pub fn measured(self) -> Measured {
        let Tally { last, latencies, each_second, .. } = self.tally;
        let measured = Measured::new("appends", self.sent, last, "append to ack", latencies);
        Measured { each_second, ..measured }
    }
}

/// When the acks came. Times count from `start`.
struct Tally {
    start: Instant,
    last: Duration,
    latencies: Latencies,
    each_second: Vec<u64>,
}

impl Tally {
    fn new() -> Result<Tally> {
        let (latencies, each_second) = (Latencies::new()?, Vec::new());
        Ok(Tally { start: Instant::now(), last: Duration::ZERO, latencies, each_second })
    }

    fn record(&mut self, sent: Duration, acknowledged: Duration) {
        self.last = acknowledged;
        self.latencies.record(acknowledged - sent);
        let second = acknowledged.as_secs() as usize;
        self.each_second.resize(second + 1, 0);
        self.each_second[second] += 1;
    }
}

pub async fn delete(streams: Vec<StreamHandle>) -> Result<()> {
    let deletes = stream::iter(streams).map(|stream| async move { stream.delete().await });
    Ok(deletes.buffer_unordered(STREAMS_AT_ONCE).try_collect().await?)
}
