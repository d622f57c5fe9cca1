use serde_json::json;

use crate::harness::Served;

fn tree() -> Served {
    let server = Served::start("");
    server.run("link run child --name research").ok();
    server.run("link child grandchild --name sources").ok();
    server.run("join run research").ok();
    server.feed("append grandchild --text", "\x1b[2J\u{9b}a\rb").ok();
    server.run("close grandchild --error lost").ok();
    server.run("close child --result 42").ok();
    server.run("close run").ok();
    server
}

#[test]
fn people_see_an_indented_tree_with_no_control_characters() {
    let expected = r"run #0  open research → child/events
├─ research  OPENED child/events
│  research #0  open sources → grandchild/events
│  ├─ research › sources  OPENED grandchild/events
│  │  research › sources #0  \u{1b}[2J\u{9b}a\rb
│  │  research › sources #1  close failed: lost
│  └─ research › sources  DONE failed
│  research #1  close completed: 42
└─ research  DONE completed
run #1  join research
run #2  close completed
";
    assert_eq!(tree().run("follow run").ok(), expected);
}

#[test]
fn the_position_of_any_item_resumes_with_exactly_the_rest() {
    let server = tree();
    let view = |arguments: &str| {
        let mut items = server.run(&format!("follow run --json --max-depth 1 {arguments}")).json();
        let position = |item: &mut serde_json::Value| item["position"].take();
        (items.iter_mut().map(position).collect::<Vec<_>>(), items)
    };
    let (positions, items) = view("");
    let skipped = json!({
        "stream": "grandchild/events", "depth": 2, "path": ["research", "sources"],
        "report": "SKIPPED", "reason": "depth", "position": null,
    });
    assert_eq!(items[3], skipped);
    for (index, position) in positions.iter().enumerate() {
        assert_eq!(view(&format!("--after {}", position.as_str().unwrap())).1, items[index + 1..]);
    }
}

#[test]
fn a_damaged_or_foreign_position_is_refused() {
    let (server, other) = (tree(), tree());
    let positions = server.values("follow run", "position");
    let position = positions.last().unwrap().as_str().unwrap();
    other.run(&format!("follow run --after {position}")).fails_with(&["position"]);
    server.run(&format!("follow run --after {}", &position[1..])).fails_with(&["position"]);
}

#[test]
fn a_consumer_resumes_holds_back_a_trim_and_never_passes_unwritten_items() {
    let server = Served::start("");
    let consume = "follow run --consumer audit --no-wait";
    server.feed("append run", "1\n2\n").ok();
    assert_eq!(server.values(consume, "data"), [1, 2]);

    let mut unread = server.spawn("follow run --consumer audit");
    unread.close_stdout();
    server.feed("append run", "3\n").ok();
    let ran = unread.finish();
    assert_eq!(ran.stderr, "");
    ran.ok();

    assert_eq!(server.values("consumer list", "lag"), [1]);
    server.run("trim run --before 3").fails_with(&["stopped at offset 2", "audit"]);
    server.run("delete run").fails_with(&["audit"]);
    assert_eq!(server.values(consume, "data"), [3]);
    server.run("read run --from 0").fails_with(&["trimmed"]);
    server.run("consumer delete run audit").ok();
    server.run("delete run").ok();
    assert_eq!(server.run("list").ok(), "no streams\n");
}

#[test]
fn a_cascading_cancel_ends_a_live_follow_of_its_own_namespace() {
    let server = Served::start("");
    server.run("link run child --name a").ok();
    server.run("link run child --name a --namespace other").ok();
    let mut follow = server.spawn("follow run");
    follow.line();
    assert_eq!(server.values("cancel run --cascade", "streams"), [2]);
    assert!(follow.finish().ok().contains("DONE cancelled"));
    assert_eq!(server.values("list --namespace other", "state"), ["open", "open"]);
}

#[test]
fn a_read_starts_at_the_last_records_or_at_a_time() {
    let server = Served::start("");
    server.feed("append run", "1\n").ok();
    server.feed("append run", "2\n3\n").ok();
    let second = server.values("read run", "time").remove(1);
    let data = |flags: &str| server.values(&format!("read run {flags}"), "data");
    assert_eq!(data("--last 1"), [3]);
    assert_eq!(data(&format!("--since {}", second.as_str().unwrap())), [2, 3]);
    assert_eq!(data("--since 1h"), [1, 2, 3]);
    assert!(data("--since 2999-01-01T00:00:00+02:00").is_empty());
    server.run("read run --since yesterday").fails_with(&["--since", "such as"]);
    server.run("read run --from 0 --last 1").fails_with(&["--from", "--last"]);
}
