//! `anabranch feed`.

use crate::harness::Served;

#[test]
fn the_feed_shows_a_namespace_in_commit_order_and_can_be_narrowed_or_resumed() {
    let server = Served::start("");
    for (stream, line) in [("a-1/usage", "1"), ("b", "{\"n\": 2}"), ("a-2", "3")] {
        server.feed(&format!("append {stream}"), line).ok();
    }
    let streams = |flags: &str| server.values(&format!("feed --no-wait {flags}"), "stream");
    assert_eq!(streams("--since 1h"), ["a-1/usage", "b/events", "a-2/events"]);
    assert_eq!(streams("--topic usage"), ["a-1/usage"]);
    assert_eq!(streams("--prefix a- --topic events"), ["a-2/events"]);
    assert_eq!(streams("--where n=2"), ["b/events"]);
    assert!(streams("--now").is_empty());

    let first = server.values("feed --no-wait", "position").remove(0);
    server.run("delete b").ok();
    let shown = server.run(&format!("feed --no-wait --after {}", first.as_str().unwrap())).ok();
    assert_eq!(shown.trim_end(), "UNAVAILABLE b/events (deleted)\na-2/events #0  3");
    server.run("feed --after nonsense").fails_with(&["position cannot be used"]);
    server.run("feed --since 1h --now").fails_with(&["--since", "--now"]);
}

#[test]
fn a_consumer_of_the_feed_holds_from_its_first_run_and_is_managed_like_any_other() {
    let mut server = Served::start("");
    assert!(server.values("feed --consumer audit --prefix run --no-wait", "data").is_empty());
    server.feed("append run", "1\n2\n").ok();
    server.feed("append other", "3\n").ok();
    server.crash();
    assert_eq!(server.values("consumer list /feed", "lag"), [2]);
    assert_eq!(server.values("consumer show /feed audit", "prefix"), ["run"]);
    server.run("delete run").fails_with(&["consumer audit of the feed"]);

    assert_eq!(server.values("feed --consumer audit --no-wait", "data"), [1, 2]);
    server.run("delete run").ok();
    server.run("consumer delete /feed audit").ok();
    assert!(server.values("consumer list /feed", "lag").is_empty());
}
