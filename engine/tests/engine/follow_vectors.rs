//! Each vector is a history of appends, stamped in milliseconds, with the items that an independent
//! model of the follow order gives for it. `ANABRANCH_FOLLOW_VECTORS` names a file of more.

use std::time::Duration;

use anabranch_types::*;
use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test]
async fn the_follower_gives_the_view_of_every_named_history() {
    check_all(include_str!("../vectors/named.jsonl")).await;
}

#[tokio::test]
async fn the_follower_gives_the_view_of_every_random_history() {
    check_all(include_str!("../vectors/random.jsonl")).await;
    if let Some(path) = std::env::var_os("ANABRANCH_FOLLOW_VECTORS") {
        check_all(&std::fs::read_to_string(path).unwrap()).await;
    }
}

async fn check_all(vectors: &str) {
    assert!(!vectors.is_empty());
    for line in vectors.lines() {
        check(serde_json::from_str(line).unwrap()).await;
    }
}

async fn check(case: Value) {
    let rig = Rig::in_memory(16 * 1024);
    let watermark = case["watermark"].as_u64().unwrap();
    let mut now = 0;
    for append in case["appends"].as_array().unwrap() {
        let stamp = append["stamp"].as_u64().unwrap();
        if stamp <= watermark {
            rig.clock.advance(Duration::from_millis(stamp - std::mem::replace(&mut now, stamp)));
            let entries = append["entries"].as_array().unwrap().iter().map(entry).collect();
            rig.append(append["stream"].as_str().unwrap(), entries).await;
        }
    }
    rig.clock.advance(Duration::from_millis(watermark - now));

    let limit = |name: &str| case["limits"][name].as_u64().map(|limit| limit as u32);
    let root = stream(case["root"].as_str().unwrap());
    let follow =
        Follow { max_depth: limit("max_depth"), max_open: limit("max_open"), ..Follow::new(root) };
    let seen = match rig.view(follow).await {
        Err(error) if *error.kind() == ErrorKind::NotFound => Seen::default(),
        seen => seen.unwrap(),
    };
    let items: Vec<_> = seen.items.iter().map(item).collect();
    assert_eq!(json!(items), case["items"], "{}", case["name"]);
    assert_eq!(json!(seen.end == Some(FollowEnd::Finished)), case["ended"], "{}", case["name"]);
}

fn entry(entry: &Value) -> Entry {
    let (kind, fields) = entry.as_object().unwrap().iter().next().unwrap();
    let called = || name(fields["name"].as_str().unwrap());
    match kind.as_str() {
        "data" => text(fields),
        "open" => Entry::Open(StreamLink {
            name: called(),
            stream: stream(fields["stream"].as_str().unwrap()),
            from: fields["from"].as_u64(),
            patience: fields["patience_ms"].as_u64().map(Duration::from_millis),
        }),
        "join" => Entry::Join(Join { name: called(), until: fields["until"].as_u64() }),
        "close" => Entry::Close(Outcome::Completed(None)),
        other => panic!("unknown entry {other}"),
    }
}

fn item((place, event): &(Place, Event)) -> Value {
    let mut item = json!({"stream": place.stream, "depth": place.depth(), "path": place.path});
    match event {
        Event::Record(record) => item["offset"] = json!(record.offset),
        Event::Report(report) => {
            item["report"] = json!(report.word());
            if let Some(reason) = report.reason() {
                item["reason"] = json!(reason);
            }
            if let Report::Done { until, .. } = report {
                item["until"] = json!(until);
            }
        }
    }
    item
}
