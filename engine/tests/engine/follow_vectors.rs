//! Each vector is a history of appends, stamped in milliseconds, with the items that a separate program
//! worked out for it. Both the engine and [the model](crate::model) must give those.
//! `ANABRANCH_FOLLOW_VECTORS` names a file of more.

use std::time::Duration;

use anabranch_types::*;
use serde_json::{Value, json};

use crate::model::{DEFAULT_LIMITS, Follower, Log, Shown, ViewLimits, What, assert_same};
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
    // The commit that ends a pack could take a batch's stamp, and put it a nanosecond past a deadline.
    let (rig, mut log) = (Rig::in_memory(usize::MAX), Log::default());
    let millis = |value: &Value| Duration::from_millis(value.as_u64().unwrap());
    let (watermark, mut now) = (millis(&case["watermark"]), Duration::ZERO);
    for append in case["appends"].as_array().unwrap() {
        let (to, stamp) = (append["stream"].as_str().unwrap(), millis(&append["stamp"]));
        let entries: Vec<_> = append["entries"].as_array().unwrap().iter().map(entry).collect();
        log.append(&stream(to), stamp, &entries);
        if stamp <= watermark {
            rig.clock.advance(stamp - std::mem::replace(&mut now, stamp));
            rig.append(to, entries).await;
        }
    }
    rig.clock.advance(watermark - now);

    let limit = |name: &str| case["limits"][name].as_u64().map(|limit| limit as u32);
    let (max_depth, max_open) = (limit("max_depth"), limit("max_open"));
    let (root, name) = (stream(case["root"].as_str().unwrap()), case["name"].as_str().unwrap());
    let (mut expected, mut is_finished) = (Vec::new(), false);
    if log.get(&root).is_some() {
        let limits = ViewLimits {
            max_depth: max_depth.unwrap_or(DEFAULT_LIMITS.max_depth),
            max_open: max_open.unwrap_or(DEFAULT_LIMITS.max_open),
        };
        let mut follower = Follower::new(&log, &root, limits);
        expected = follower.take(&log, watermark, usize::MAX);
        is_finished = follower.is_finished();
    }
    assert_eq!(
        json!(Vec::from_iter(expected.iter().map(item))),
        case["items"],
        "the model, {name}"
    );
    assert_eq!(json!(is_finished), case["ended"], "the model, {name}");

    let seen = match rig.view(Follow { max_depth, max_open, ..Follow::new(root) }).await {
        Err(error) if *error.kind() == ErrorKind::NotFound => Seen::default(),
        seen => seen.unwrap(),
    };
    assert_same(&seen.shown(), &expected, name);
    assert_eq!(seen.end == Some(FollowEnd::Finished), is_finished, "{name}");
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

fn item(Shown { place, what }: &Shown) -> Value {
    let mut item = json!({"stream": place.stream, "depth": place.depth(), "path": place.path});
    match what {
        What::Record(offset, _) => item["offset"] = json!(offset),
        What::Report(report) => {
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
