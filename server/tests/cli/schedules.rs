use serde_json::{Value, json};

use crate::harness::{Ran, Running, Served};

fn set_cron(server: &Served, arguments: &str, line: &str) -> Ran {
    Running::start(server.command(&format!("schedule set {arguments} --cron")).arg(line)).finish()
}

#[test]
fn a_schedule_is_set_shown_paused_run_and_deleted_by_its_name() {
    let server = Served::start("");
    let flags = "leap --queue mail --tz Asia/Tokyo --payload hi --text --priority -2 --json";
    let set = set_cron(&server, flags, "0 9 29 2 *").json();
    assert!(set[0]["next_tick"].as_str().unwrap().ends_with("-02-29T00:00:00.000000Z"));
    assert_eq!((&set[0]["text"], &set[0]["options"]["priority"]), (&json!("hi"), &json!(-2)));
    assert_eq!(server.run("schedule show leap --json").json(), set);
    assert!(server.run("schedule list").ok().contains("leap on mail, 0 9 29 2 * in Asia/Tokyo"));

    assert_eq!(server.values("schedule pause leap", "paused"), [true]);
    let id = server.run("schedule run leap").ok();
    assert!(server.run(&format!("job show {id}")).ok().contains("schedule       leap"));
    assert_eq!(server.metric(r#"schedules{state="paused"}"#), 1.0);
    let labels = r#"{namespace="default",queue="mail",schedule="leap"}"#;
    assert_eq!(server.metric(&format!("schedule_jobs_total{labels}")), 1.0);
    assert_eq!(server.values("schedule resume leap", "next_tick"), [set[0]["next_tick"].clone()]);

    server.run("schedule set leap --queue post --every 1h").ok();
    server.run("schedule delete leap").fails_with(&["--queue", "mail, post"]);
    server.run("schedule delete leap --queue mail").ok();
    assert_eq!(server.values("schedule list", "queue"), ["post"]);
    server.run("schedule show nope").fails_with(&["no schedule nope"]);
}

#[test]
fn a_bad_line_zone_or_payload_is_named() {
    let server = Served::start("");
    set_cron(&server, "s --queue q", "0 25 * * *").fails_with(&["cron line", "0 25 * * *"]);
    set_cron(&server, "s --queue q --tz Berlin", "@daily").fails_with(&["time zone", "Berlin"]);
    set_cron(&server, "s --queue q --payload hi", "@daily").fails_with(&["--text"]);
    server.run("schedule set s --queue q").fails_with(&["--cron"]);
    assert_eq!(server.run("schedule list").ok(), "no schedules\n");
}

#[test]
fn commands_get_each_tick_once_across_a_crash_of_the_server() {
    let mut server = Served::start("");
    let first = set_cron(&server, "s --queue mail --missed all --json", "* * * * * *").json();
    let script = r#"printf %s "$ANABRANCH_JOB_TICK" >"$ANABRANCH_RESULT_FILE""#;
    server.run("queue set mail --lease 2s --backoff 1ms").ok();
    let mut worker = Running::start(server.command("work mail -- sh -c").arg(script));
    worker.line();
    server.crash();
    worker.line();
    worker.line();
    server.run("schedule pause s").ok();

    let seconds = |time: &Value| {
        let time = humantime::parse_rfc3339(time.as_str().unwrap()).unwrap();
        time.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs()
    };
    let mut ids = server.values("job list mail", "id");
    ids.sort_by_key(Value::to_string);
    ids.dedup();
    assert!(ids.len() >= 2);
    for (expected, id) in (seconds(&first[0]["next_tick"])..).zip(ids) {
        let result = server.values(&format!("job result {}", id.as_str().unwrap()), "result");
        assert_eq!(seconds(&result[0]), expected);
    }
}
