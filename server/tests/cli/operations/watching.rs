//! Metrics, the log, and settings.

use anabranch::{Client, Queue};
use anabranch_engine::SURVEYED_ROWS;
use futures::future::try_join_all;
use rustix::process::Signal;
use serde_json::Value;

use super::until;
use crate::harness::{Running, Served, anabranch};

#[test]
fn metrics_show_commits_followers_lag_queues_and_blocked_retention() {
    let server = Served::start("");
    server.feed("append run", "1\n").ok();
    server.run("follow run --no-wait --consumer a\"b\\c").ok();
    server.feed("append run", "2\n3\n").ok();
    server.feed("enqueue mail", "1\n2\n3\n").ok();
    server.run("retention set 1s").ok();
    let mut follow = server.spawn("follow run --now");

    for timing in ["commit", "sync"] {
        assert!(server.metric(&format!("{timing}_seconds_count{{shard=\"0\"}}")) >= 5.0);
        assert!(server.metric(&format!("{timing}_seconds_sum{{shard=\"0\"}}")) > 0.0);
    }
    let lag = r#"consumer_lag_records{namespace="default",stream="run/events",consumer="a\"b\\c"}"#;
    assert_eq!(server.metric(lag), 2.0);
    let mail = r#"namespace="default",queue="mail""#;
    assert_eq!(server.metric(&format!(r#"queue_jobs{{{mail},state="ready"}}"#)), 3.0);
    until(|| server.metric(r#"retention_blocked_streams{namespace="default"}"#) == 1.0);
    assert!(server.metric(&format!("queue_oldest_ready_seconds{{{mail}}}")) > 0.5);
    until(|| server.metric(r#"followers{shard="0"}"#) == 1.0);
    follow.signal(Signal::KILL);
    follow.finish();
    until(|| server.metric(r#"followers{shard="0"}"#) == 0.0);

    let manual = include_str!("../../../../docs/operations.md");
    for line in
        server.fetch("/metrics").lines().filter_map(|it| it.strip_prefix("# TYPE anabranch_"))
    {
        let name = line.split(' ').next().unwrap();
        assert!(manual.contains(&format!("`{name}")), "the manual lacks {name}");
    }
}

#[tokio::test]
async fn a_scrape_reads_and_names_a_bounded_number_of_queues_and_says_so() {
    let server = Served::start("");
    let client = Client::connect(&server.url).await.unwrap();
    client.queue("b-stuck").unwrap().enqueue(&1).await.unwrap();
    assert_eq!(server.metric(r#"survey_complete{shard="0"}"#), 1.0);
    let name = |number| format!("{}-{number}", if number < 500 { "a" } else { "c" });
    let queues: Vec<_> = (0..SURVEYED_ROWS).map(|at| client.queue(name(at)).unwrap()).collect();
    try_join_all(queues.iter().map(|queue| queue.configure(Default::default()))).await.unwrap();

    let scrape = server.fetch("/metrics");
    assert_eq!(scrape.matches("\nanabranch_queue_oldest_ready_seconds{").count(), 100);
    assert!(scrape.contains("b-stuck") && scrape.contains(r#"survey_complete{shard="0"} 0"#));
}

#[test]
fn the_log_is_json_by_a_setting_down_to_the_error_that_ends_the_server() {
    let messages = |log: String| -> Vec<Value> {
        let line = |line| serde_json::from_str::<Value>(line).unwrap()["message"].take();
        log.lines().map(line).collect()
    };
    let mut server = Served::start("--log-format json --max-connections 10");
    let mut second = anabranch("serve --max-connections 10 --data");
    second.arg(server.folder.path()).env("ANABRANCH_LOG_FORMAT", "json");
    let refused = Running::start(&mut second).finish().stderr;
    assert!(refused.contains("in use"));
    assert_eq!(messages(refused), ["the command failed"]);
    server.process.signal(Signal::TERM);
    assert_eq!(messages(server.process.finish().stderr), ["serving", "shutting down"]);
    server.run("list --log =bad=").fails_with(&["--log"]);
}

#[test]
fn every_setting_of_the_server_has_a_variable_of_the_same_name() {
    let help = Running::start(&mut anabranch("serve --help")).finish().ok();
    let flags = help.lines().filter_map(|line| line.trim_start().strip_prefix("--"));
    let flags: Vec<_> = flags.filter_map(|flag| flag.split(' ').next()).collect();
    assert!(flags.len() > 20, "{flags:?}");
    for flag in flags.into_iter().filter(|flag| *flag != "json") {
        let variable = format!("env: ANABRANCH_{}", flag.to_uppercase().replace('-', "_"));
        assert!(help.contains(&variable), "no {variable}");
    }
}
