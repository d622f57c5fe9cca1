//! Load generators. Each works under fresh names, checks afterwards that the store holds all that
//! it acknowledged, and then removes what it wrote.

mod append;
mod claim;
mod follow;
mod jobs;
mod load;

use std::time::Duration;

use anabranch::Client;
use anyhow::Result;
use serde_json::json;

use self::load::{Latencies, Load};
use super::output::Output;
use super::positive;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// Single-record batches over many streams, each with its producer's identity
    Append(append::AppendBench),
    /// Replays of a tree's merged view, and the time from an append to a live follower
    Follow(follow::FollowBench),
    /// Jobs that are both enqueued and completed
    Jobs(jobs::JobsBench),
    /// Claims of one job at a time, in a queue with finished or delayed jobs
    Claim(claim::ClaimBench),
}

#[derive(clap::Args)]
struct Common {
    /// How long to measure
    #[arg(long, value_name = "N", default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// Bytes in each payload
    #[arg(long, value_name = "N", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u32).range(8..=1 << 30))]
    size: u32,
    /// Leave what was written in the store
    #[arg(long)]
    keep: bool,
    /// Fixes the payloads, and the names, which begin with bench-N [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = positive(text).ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds above 0")
}

struct Measured {
    /// What was counted.
    unit: &'static str,
    count: u64,
    elapsed: Duration,
    /// What each latency is the time of.
    span: &'static str,
    latencies: Latencies,
    /// The count of each second, where the generator keeps it.
    each_second: Vec<u64>,
}

impl Bench {
    pub async fn run(self, client: &Client, output: &mut Output) -> Result<()> {
        let client = client.clone();
        // On the runtime's own threads, a generator and its connection wake each other cheaply.
        let measured = tokio::spawn(async move {
            match self {
                Bench::Append(bench) => bench.run(&client).await,
                Bench::Follow(bench) => bench.run(&client).await,
                Bench::Jobs(bench) => bench.run(&client).await,
                Bench::Claim(bench) => bench.run(&client).await,
            }
        });
        measured.await??.print(output)
    }
}

impl Measured {
    fn new(
        unit: &'static str,
        count: u64,
        elapsed: Duration,
        span: &'static str,
        latencies: Latencies,
    ) -> Measured {
        Measured { unit, count, elapsed, span, latencies, each_second: Vec::new() }
    }

    fn print(&self, output: &mut Output) -> Result<()> {
        let Measured { unit, count, span, .. } = self;
        let seconds = self.elapsed.as_secs_f64();
        let per_second = (*count as f64 / seconds).round();
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| self.latencies.milliseconds_at(quantile));
        output.json_line(&json!({
            "unit": unit,
            "count": count,
            "seconds": seconds,
            "per_second": per_second as u64,
            "each_second": self.each_second,
            "latency_ms": { "p50": p50, "p90": p90, "p99": p99, "p999": p999, "max": max },
        }))?;
        output.say(&format!(
            "{per_second} {unit} a second ({count} in {seconds:.2} s, all checked)"
        ))?;
        output.say(&format!(
            "{span}, in ms: p50 {p50:.2}, p90 {p90:.2}, p99 {p99:.2}, p99.9 {p999:.2}, max {max:.2}"
        ))
    }
}
