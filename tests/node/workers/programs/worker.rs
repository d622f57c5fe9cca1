//! The Rust worker of the suite in the folder above, whose `pools.js` lists what a payload can ask.

use std::env::var;
use std::future::pending;
use std::path::Path;
use std::time::Duration;

use anabranch::{Client, Data, Decode, IntoJobResult, Job, JobError, RawResult, WorkerPool};
use anyhow::{Result, anyhow};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

async fn handle(job: Job) -> Result<RawResult, JobError> {
    if job.data().is_json() {
        return Ok(RawResult(Some(job.data().clone())));
    }
    let order = job.data().to_text();
    let (verb, argument) = order.split_once(' ').unwrap_or((&order, ""));
    if ["wait", "hang", "block"].contains(&verb) {
        let line = Data::text(format!("pid {}", std::process::id()));
        job.output().append(line.with_header(anabranch::JOB_EVENT_HEADER, "info")).await?;
    }
    match verb {
        "wait" => {
            while !Path::new(argument).exists() && !job.is_stopped() {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            job.info("done waiting").await?;
        }
        "hang" => pending().await,
        "block" => {
            while !Path::new(argument).exists() {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        "fail" => Err(anyhow!("the disk is full").context("cannot save"))?,
        "fail-at-length" => return Err(JobError::retry("long ".repeat(1 << 20))),
        "crash" => std::panic::resume_unwind(Box::new("out of cheese")),
        "stray" => drop(tokio::spawn(async { std::panic::resume_unwind(Box::new("stray")) })),
        "give-up" => return Err(JobError::permanent("no such user")),
        "return-nan" => {
            return [f64::NAN].into_job_result().map(RawResult).map_err(JobError::permanent);
        }
        "return-bytes" => return Ok(RawResult(Some(Data::text("x".repeat(argument.parse()?))))),
        "write-bytes" => drop(job.output().append(Data::text("x".repeat(argument.parse()?)))),
        "die" => std::process::exit(9),
        _ => {}
    }
    Ok(RawResult(Some(Data::text(argument))))
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let milliseconds = |name| anyhow::Ok(Duration::from_millis(var(name)?.parse()?));
    let client = Client::connect(&var("ANABRANCH_URL")?).await?;
    client.set_retry_time(milliseconds("RETRY_MS")?);
    let pool = WorkerPool::start(client.queue(var("QUEUE")?)?, var("WORKERS")?.parse()?, handle)?;
    let ended = pool.run(milliseconds("GRACE_MS")?).await;
    // Returning would wait for a handler that still blocks its thread.
    std::process::exit(ended.map_or(1, |()| 0))
}
