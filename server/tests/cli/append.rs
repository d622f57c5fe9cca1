use std::io::Write;

use serde_json::json;

use crate::harness::Served;

#[test]
fn a_value_comes_back_as_it_was_written() {
    let server = Served::start("");
    let value = r#"{"z": 1.10, "a": 123456789012345678901234567890, "é": "\u00e9"}"#;
    let acks = server.feed("append run --json", value).json();
    assert_eq!(acks, [json!({ "first": 0, "next": 1, "duplicate": false, "jobs": [] })]);
    let record = server.run("read run --json").ok();
    assert!(
        record.starts_with(r#"{"stream":"run/events","depth":0,"path":[],"offset":0,"time":"2"#)
    );
    assert!(record.ends_with(&format!("\"data\":{value}}}\n")), "{record}");
}

#[test]
fn crlf_a_byte_order_mark_and_blank_lines_change_nothing() {
    let server = Served::start("");
    server.feed("append values", "\u{feff}1\r\n\r\n  \r\n2\r\n3").ok();
    assert_eq!(server.values("read values", "data"), [1, 2, 3]);
    server.feed("append lines --text", "\u{feff}a\r\n\r\n b \r\n").ok();
    assert_eq!(server.values("read lines", "text"), ["a", "", " b "]);
}

#[test]
fn a_line_is_stored_before_the_next_arrives() {
    let server = Served::start("");
    let mut append = server.spawn("append run --json");
    let mut stdin = append.stdin();
    for (input, next) in [("1\n\n2", 1), ("\n", 2)] {
        stdin.write_all(input.as_bytes()).unwrap();
        assert_eq!(append.json()["next"], next);
    }
}

#[test]
fn a_malformed_line_is_named_with_what_was_stored_before_it() {
    let server = Served::start("");
    let said = [
        "line 4: not valid JSON",
        "near '{oops'",
        "stored 2 records in run/events, at offsets 0 to 1",
    ];
    server.feed("append run", "1\n\n2\n{oops\n3\n").fails_with(&said);
    server.feed("append run --text", b"\xff\xfea\0").fails_with(&["line 1: not UTF-8", "nothing"]);
    assert_eq!(server.values("read run", "data"), [1, 2]);
}

#[test]
fn nothing_lands_behind_a_line_that_the_server_refuses() {
    let server = Served::start("--max-record-bytes 100");
    let input = format!("1\n\"{}\"\n{}", "x".repeat(200), "3\n".repeat(20_000));
    server.feed("append run", input).fails_with(&[
        "line 2:",
        "max-record-bytes",
        "stored 1 record",
    ]);
    assert_eq!(server.values("read run", "data"), [1]);
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let server = Served::start("");
    for (command, limit) in [
        ("append run --text", "max-record-bytes"),
        ("append run --entries", "max-batch-bytes"),
        ("enqueue mail", "max-record-bytes"),
    ] {
        server.run(&format!("{command} /dev/zero")).fails_with(&["line 1:", limit]);
    }
}

#[test]
fn running_a_producer_again_stores_only_what_is_new() {
    let server = Served::start("");
    server.feed("append run --producer p", "1\n2\n").ok();
    let summary = server.feed("append run --producer p", "1\n2\n3\n").ok();
    assert!(summary.contains("2 had been stored already"), "{summary}");
    server.feed("append run --producer p", "1\n9\n").fails_with(&["line 2:"]);
    assert_eq!(server.values("read run", "data"), [1, 2, 3]);

    server.feed("append run --producer p --attempt 2", "4\n").ok();
    assert_eq!(server.values("read run", "superseded"), [json!({ "producer": "p", "attempt": 2 })]);
    server.feed("append run --producer p --sequence 3", "5\n").fails_with(&["attempt"]);
}

#[test]
fn entries_land_as_one_batch_or_not_at_all() {
    let server = Served::start("");
    let entries = r#"{"data": null}
        {"base64": "/wA=", "headers": {"k": "v"}}
        {"open": {"name": "a", "stream": "child", "patience_ms": 5}}
        {"job": {"queue": "mail", "text": "hi", "link": "b"}}
        {"join": {"name": "a", "until": 0}}
        {"close": {"error": [1]}}"#;
    let misspelt = entries.replace("until", "untill");
    let said = ["line 5:", "unknown field `untill`", "nothing was stored"];
    server.feed("append run --entries", misspelt).fails_with(&said);
    assert_eq!(server.run("list --json").ok(), "");

    let ack = &server.feed("append run --entries --json", entries).json()[0];
    let records = server.run("read run --json").json();
    assert_eq!((&ack["next"], records.len()), (&json!(6), 6));
    assert_eq!(records[0].get("data"), Some(&json!(null)));
    assert_eq!((&records[1]["base64"], &records[1]["headers"]["k"]), (&json!("/wA="), &json!("v")));
    let open = json!({ "name": "a", "stream": "child/events", "from": 0, "patience_ms": 5 });
    assert_eq!(records[2]["open"], open);
    let job = json!({ "id": ack["jobs"][0], "queue": "mail", "link": "b", "text": "hi" });
    assert_eq!(records[3]["job"], job);
    assert_eq!(records[5]["close"], json!({ "error": [1] }));
}

#[test]
fn a_bad_name_link_target_or_file_is_refused_with_its_cause() {
    let server = Served::start("");
    server.run("append a/b/c/d").fails_with(&["WORKFLOW/TOPIC/ACTIVITY"]);
    server.run("append run no-such-file").fails_with(&["cannot read no-such-file"]);
    server.run("link run child/events/step --name a").fails_with(&["activity"]);
    server.feed(&format!("append {}", "x".repeat(1_001)), "1").fails_with(&["max-name-bytes"]);
    server.run("read run").fails_with(&["run/events"]);
    assert_eq!(server.run("list --json").ok(), "");
}

#[test]
fn a_closed_output_pipe_loses_no_input() {
    let server = Served::start("");
    for command in ["append run --json", "enqueue mail"] {
        let mut writer = server.spawn(command);
        writer.close_stdout();
        let ran = writer.feed("1\n".repeat(5_000));
        assert_eq!(ran.stderr, "");
        ran.ok();
    }
    assert_eq!(server.values("list", "next"), [5_000]);
    assert_eq!(server.values("queue show mail", "counts")[0]["ready"], 5_000);
}

#[test]
fn half_characters_are_stored_and_no_separator_splits_a_line_of_json() {
    let server = Served::start("");
    server.feed("append run", "\"wave \\ud83c\"\n\"a\u{85}b\u{2028}c\u{2029}\"\n").ok();
    for command in ["read run --json", "follow run --no-wait --json"] {
        let shown = server.run(command).ok();
        assert!(shown.contains(r#""data":"wave \ud83c""#), "{shown}");
        assert!(shown.contains(r#""data":"a\u0085b\u2028c\u2029""#), "{shown}");
    }
}

#[test]
fn a_delay_that_is_negative_is_now() {
    let server = Served::start("");
    for delay in ["-5ms", "100000.5s"] {
        server.feed(&format!("enqueue mail --delay {delay}"), "1").ok();
    }
    let counts = server.values("queue show mail", "counts").remove(0);
    assert_eq!([&counts["ready"], &counts["delayed"]], [1, 1]);
}
