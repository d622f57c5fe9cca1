//! One handler on whichever back end the command line names. One job fails once, and one for good.
//!
//! `cargo run --features memory,redis,nats --example back_ends -- BACK_END`
//!
//! `BACK_END` is `memory`, or a URL such as `redis://127.0.0.1`, `nats://127.0.0.1` or
//! `http://127.0.0.1:7420`.

use std::time::Duration;

use anabranch::{
    Client, DeadLetters, Decode, Error, Job, JobError, NatsQueue, RedisQueue, Result, WorkerPool,
};
use futures::TryStreamExt;

const QUEUE: &str = "example-greetings";

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> Result<()> {
    run_on(&std::env::args().nth(1).unwrap_or_default()).await
}

pub async fn run_on(back_end: &str) -> Result<()> {
    match back_end.split("://").next() {
        Some("memory") => greet_all(Client::memory().await?.queue(QUEUE)?).await,
        Some("http" | "https") => greet_all(Client::connect(back_end).await?.queue(QUEUE)?).await,
        Some("redis" | "rediss") => greet_all(RedisQueue::connect(back_end, QUEUE).await?).await,
        Some("nats" | "tls") => greet_all(NatsQueue::connect(back_end, QUEUE).await?).await,
        _ => Err(Error::invalid("give memory, or a redis://, nats:// or http:// URL")),
    }
}

async fn greet_all(queue: impl DeadLetters + Clone) -> Result<()> {
    let pool = WorkerPool::start(queue.clone(), 4, greet)?;
    for name in ["world", "shy one", ""] {
        queue.enqueue(name).await?;
    }
    while queue.len().await? > 0 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    pool.shutdown(Duration::from_secs(10)).await?;

    let mut dead = queue.dead_jobs();
    while let Some(job) = dead.try_next().await? {
        println!("the job {} is dead: {}", job.payload.to_text(), job.error);
    }
    assert_eq!(queue.discard_dead().await?, 1);
    Ok(())
}

async fn greet(job: Job) -> Result<(), JobError> {
    match job.payload::<String>()?.as_str() {
        "" => Err(JobError::permanent("there is nobody to greet")),
        "shy one" if job.attempt() == 1 => {
            Err(JobError::retry_after(Duration::from_millis(100), "no answer"))
        }
        name => {
            println!("hello, {name} (attempt {})", job.attempt());
            Ok(())
        }
    }
}
