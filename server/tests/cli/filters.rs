//! `follow --last`, `--where` and `--under`.

use serde_json::json;

use crate::harness::Served;

#[test]
fn a_follow_shows_the_last_records_those_that_match_or_one_branch() {
    let server = Served::start("");
    server.feed("append run", "{\"type\": \"call\", \"n\": 1}\n2\n").ok();
    server.run("link run child --name a/b").ok();
    server.feed("append child", "{\"type\": \"call\", \"n\": 3}\n4\n").ok();
    let data = |flags: &str| server.values(&format!("follow run --no-wait {flags}"), "data");
    let call = |n: u32| json!({"type": "call", "n": n});
    assert_eq!(data("--last 3"), [json!(2), call(3), json!(4)]);
    assert_eq!(data("--where type=call"), [call(1), call(3)]);
    assert_eq!(data("--where type=call --where n=1.0"), [call(1)]);
    assert_eq!(data("--where type=call --last 1"), [call(3)]);
    assert_eq!(data("--under a%2Fb"), [call(3), json!(4)]);

    server.run("follow run --where type").fails_with(&["KEY=VALUE"]);
    server.run("follow run --under a//b").fails_with(&["under", "empty"]);
    server.run("follow run --last 1 --now").fails_with(&["--last", "--now"]);
}

#[test]
fn a_consumer_is_saved_past_what_its_filter_drops_and_only_a_new_one_skips() {
    let server = Served::start("");
    let consume = |name: &str, flags: &str| {
        server.values(&format!("follow run --consumer {name} --no-wait {flags}"), "data")
    };
    server.feed("append run", "1\n2\n").ok();
    assert!(consume("calls", "--where type=call").is_empty());
    assert!(consume("now", "--now").is_empty());
    assert_eq!(consume("last", "--last 1"), [2]);
    assert_eq!(server.values("consumer list", "lag"), [0; 3]);

    server.feed("append run", "3\n4\n").ok();
    assert_eq!(consume("now", "--now"), [3, 4]);
    assert_eq!(consume("last", "--last 1"), [3, 4]);
    let _live = server.spawn("follow run --consumer calls --where type=call");
    while server.values("consumer show run calls", "lag") != [0] {}
}

#[test]
fn a_consumer_whose_place_was_trimmed_says_so_and_shows_no_lag() {
    let server = Served::start("");
    server.feed("append run", "1\n").ok();
    server.run("follow run --consumer audit --no-wait").ok();
    server.feed("append run", "2\n3\n4\n").ok();
    assert_eq!(server.values("consumer list", "trimmed"), [false]);
    server.run("trim run --before 3 --force").ok();
    let listed = &server.run("consumer list --json").json()[0];
    assert_eq!((&listed["trimmed"], &listed["lag"]), (&json!(true), &json!(0)));
    assert!(server.run("consumer list").ok().contains("   trimmed  "));
    let shown = server.run("consumer show run audit").ok();
    assert!(shown.contains("trimmed by force") && !shown.contains("\nlag"), "{shown}");
}
