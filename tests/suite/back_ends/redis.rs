//! What is particular to Redis.

use anabranch::brokers::{Broker, Message, Redis};
use anabranch::{JobId, Queue, RedisQueue};
use redis::{Client, cmd};

use super::{STRANGERS, next_job, strangers_are_set_aside};
use crate::harness::*;

async fn send(server: &BrokerServer, command: &redis::Cmd) -> Test {
    let mut redis = Client::open(server.url())?.get_multiplexed_async_connection().await?;
    Ok(command.exec_async(&mut redis).await?)
}

#[tokio::test]
async fn a_message_that_is_not_a_job_goes_to_the_dead_letters() -> Test {
    let server = BrokerServer::start(REDIS, "").await?;
    send(&server, cmd("RPUSH").arg("anabranch:{work}:ready").arg(&STRANGERS[..])).await?;
    strangers_are_set_aside(RedisQueue::connect(&server.url(), "work").await?, &STRANGERS).await
}

#[tokio::test]
async fn a_server_that_would_evict_jobs_is_refused() -> Test {
    let options = "--maxmemory 100mb --maxmemory-policy allkeys-lru";
    let server = BrokerServer::start(REDIS, options).await?;
    refused!(RedisQueue::connect(&server.url(), "work").await, Unusable, "allkeys-lru");
    Ok(())
}

#[tokio::test]
async fn a_full_server_refuses_new_jobs_and_can_be_emptied() -> Test {
    let server = BrokerServer::start(REDIS, "").await?;
    let queue = RedisQueue::connect(&server.url(), "work").await?;
    queue.enqueue("early").await?;
    send(&server, cmd("CONFIG").arg(&["SET", "maxmemory", "1"])).await?;

    let broker = Redis::connect(&server.url(), queue.name(), MINUTE).await?;
    let late = Message { id: JobId(1), body: "late".into(), delay: SECOND };
    refused!(broker.put(&[late]).await, Unavailable, "maxmemory");
    let job = next_job(&queue).await?;
    queue.renew(&job).await?;
    assert_eq!(queue.len().await?, 1);
    queue.complete(&job, ()).await?;
    assert_eq!(queue.len().await?, 0);
    Ok(())
}
