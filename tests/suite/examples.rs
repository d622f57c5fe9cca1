//! The SDK's examples, each of which asserts what it shows.

#[path = "../../client/examples/agents.rs"]
mod agents;
#[path = "../../client/examples/back_ends.rs"]
#[expect(dead_code, reason = "its main reads the command line")]
mod back_ends;
#[path = "../../client/examples/consumer.rs"]
mod consumer;
#[path = "../../client/examples/jobs.rs"]
mod jobs;

use crate::harness::{BrokerServer, NATS, REDIS, Test};

#[test]
fn the_agents_example_runs() {
    agents::main().unwrap();
}

#[tokio::test]
async fn the_back_ends_example_runs_on_the_log_and_on_both_brokers() -> Test {
    let (redis, nats) =
        (BrokerServer::start(REDIS, "").await?, BrokerServer::start(NATS, "").await?);
    for back_end in ["memory".into(), redis.url(), nats.url()] {
        back_ends::run_on(&back_end).await?;
    }
    Ok(())
}

#[test]
fn the_consumer_example_runs() {
    consumer::main().unwrap();
}

#[test]
fn the_jobs_example_runs() {
    jobs::main().unwrap();
}
