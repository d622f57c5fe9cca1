//! The Rust worker of the suite in the folder above, whose `pools.js` lists what a payload can ask.

use std::env::var;
use std::fs::OpenOptions;
use std::future::pending;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anabranch::{
    Client, Data, Decode, IntoJobResult, Job, JobError, JobSpec, RawResult, WorkerPool,
};
use anyhow::{Result, anyhow};
use futures::future::try_join_all;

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
        "parent" => return Ok(RawResult(parent(&job, argument).await?.into_job_result()?)),
        "child" => return Ok(RawResult(child(&job, argument).await?.into_job_result()?)),
        _ => {}
    }
    Ok(RawResult(Some(Data::text(argument))))
}

async fn parent(job: &Job, arguments: &str) -> Result<Vec<u64>, JobError> {
    let (first, rest) = take_number(arguments)?;
    let (count, path) = take_number(rest)?;
    let named_step = async |name: &str, result: Vec<u64>| {
        let work = async {
            note_execution(job, name, path)?;
            job.output().append(name).await?;
            Ok(result)
        };
        job.step(name, work).await
    };
    job.output().append("before").await?;
    let (numbers, queue) =
        (named_step("plan", Vec::from_iter(first..first + count)).await?, var("QUEUE")?);
    let spawn = |number| {
        let order = Data::text(format!("child {number} {path}"));
        job.spawn(JobSpec::new(&queue, order).linked(format!("child-{number}")))
    };
    let children = try_join_all(numbers.into_iter().map(spawn)).await?;
    job.output().append("between").await?;
    let squares = named_step("gather", job.wait_all(&children).await?).await?;
    job.output().append("after").await?;
    Ok(squares)
}

async fn child(job: &Job, arguments: &str) -> Result<u64, JobError> {
    let (number, path) = take_number(arguments)?;
    let work = async {
        note_execution(job, "square", path)?;
        job.output().append(&number).await?;
        Ok(number * number)
    };
    job.step("square", work).await
}

fn take_number(arguments: &str) -> Result<(u64, &str)> {
    let (number, rest) = arguments.split_once(' ').unwrap_or((arguments, ""));
    Ok((number.parse()?, rest))
}

/// The line goes in one write, so that the lines of several workers do not mix.
fn note_execution(job: &Job, step: &str, path: &str) -> std::io::Result<()> {
    let line = format!("{} {} {step}\n", job.id(), job.attempt());
    OpenOptions::new().append(true).open(path)?.write_all(line.as_bytes())
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let milliseconds = |name| anyhow::Ok(Duration::from_millis(var(name)?.parse()?));
    // A worker may start just as a test kills its server.
    let client = loop {
        match Client::connect(&var("ANABRANCH_URL")?).await {
            Err(error) if error.is_retryable() => tokio::time::sleep(POLL_INTERVAL).await,
            connected => break connected?,
        }
    };
    client.set_retry_time(milliseconds("RETRY_MS")?);
    let pool = WorkerPool::start(client.queue(var("QUEUE")?)?, var("WORKERS")?.parse()?, handle)?;
    let ended = pool.run(milliseconds("GRACE_MS")?).await;
    // Returning would wait for a handler that still blocks its thread.
    std::process::exit(ended.map_or(1, |()| 0))
}
