//! The SDK's examples, each of which asserts what it shows.

#[path = "../../client/examples/agents.rs"]
mod agents;
#[path = "../../client/examples/consumer.rs"]
mod consumer;
#[path = "../../client/examples/jobs.rs"]
mod jobs;

#[test]
fn the_agents_example_runs() {
    agents::main().unwrap();
}

#[test]
fn the_consumer_example_runs() {
    consumer::main().unwrap();
}

#[test]
fn the_jobs_example_runs() {
    jobs::main().unwrap();
}
