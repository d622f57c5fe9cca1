//! Load generators. Each works under fresh names, checks afterwards that the store holds all that
//! it acknowledged, and then removes what it wrote.

mod append;
mod claim;
mod follow;
mod jobs;
mod load;
mod measured;
mod steps;

use anabranch::Client;
use anyhow::Result;

use super::output::Output;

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
    /// Steps of durable jobs, or a resume behind them
    Steps(steps::StepsBench),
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
                Bench::Steps(bench) => bench.run(&client).await,
            }
        });
        measured.await??.print(output)
    }
}
