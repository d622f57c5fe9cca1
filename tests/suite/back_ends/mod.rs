//! One pool on every back end: the conformance suite on all six, and what only brokers must do.

mod access;
mod brokers;
mod conformance;
mod features;
mod nats;
mod redis;

use anabranch::{DeadJob, DeadLetters, Job, Queue};

use crate::harness::*;

async fn next_job(queue: &impl Queue) -> Test<Job> {
    queue.claim(1, MINUTE).await?.pop().ok_or_else(|| anyhow::anyhow!("no job became ready"))
}

async fn dead_jobs(queue: &impl DeadLetters) -> Test<Vec<DeadJob>> {
    Ok(queue.dead_jobs().try_collect().await?)
}

/// Checks a queue to which somebody else has sent these messages, and which a job then follows.
async fn strangers_are_set_aside(queue: impl DeadLetters, strangers: &[&[u8]]) -> Test {
    let id = queue.enqueue("ours").await?;
    assert_eq!(next_job(&queue).await?.id(), id);
    assert_eq!(queue.retry_dead().await?, 0);
    let dead = dead_jobs(&queue).await?;
    assert_eq!(dead.iter().map(|it| &it.payload.bytes[..]).collect::<Vec<_>>(), strangers);
    assert!(dead.iter().all(|it| it.id.is_none() && it.error.contains("not an Anabranch job")));
    assert_eq!(queue.len().await?, 1);
    assert_eq!(queue.discard_dead().await?, strangers.len() as u64);
    Ok(())
}

const STRANGERS: [&[u8]; 5] = [b"", b"\xff\0", b"{\"id\":1}", b"{\"id\":1}", b"anabranch/1 {}\n"];
