use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use crate::harness::{Running, Served};

fn enqueue(server: &Served, flags: &str, payload: &str) -> String {
    server.feed(&format!("enqueue mail {flags}"), payload).ok().trim().into()
}

fn worker(server: &Served, flags: &str, script: &str) -> Running {
    Running::start(server.command(&format!("work mail {flags} -- sh -c")).arg(script))
}

/// Waits until the job's command has printed a line, and gives it.
fn first_line(server: &Served, id: &str) -> String {
    let mut follow = server.spawn(&format!("job follow {id} --json"));
    loop {
        if let Some(text) = follow.json()["text"].as_str() {
            return text.into();
        }
    }
}

#[test]
fn a_command_gets_the_payload_untouched_and_its_lines_go_to_the_job() {
    let server = Served::start("");
    let payload = "$(echo no) `echo no` 'é' ; exit 1";
    let id = enqueue(&server, "--text --backoff 1ms", payload);
    let script = r#"[ "$ANABRANCH_JOB_ATTEMPT" = 2 ] && cat || { echo not yet >&2; exit 3; }"#;
    worker(&server, "--until-empty", script).finish().ok();
    assert_eq!(server.values(&format!("job follow {id}"), "text"), ["not yet", payload]);
    let job = &server.run(&format!("job show {id} --json")).json()[0];
    assert_eq!(job["state"], "succeeded");
    assert_eq!(job["failures"][0]["error"], "exit status: 3: not yet");
}

#[test]
fn a_line_longer_than_a_record_is_stored_whole_in_pieces() {
    let server = Served::start("");
    let payload = "€".repeat(1_000_000);
    let id = enqueue(&server, "--text", &payload);
    worker(&server, "--until-empty", "tee /dev/stderr; echo").finish().ok();
    let records = server.run(&format!("read job:{id} --json")).json();
    let lines = records.iter().filter(|record| record["headers"]["anabranch-event"] == "info");
    let pieces: Vec<_> = lines.map(|line| line["text"].as_str().unwrap()).collect();
    assert!(pieces.concat() == payload && pieces.iter().all(|piece| piece.len() <= 64 << 10));
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_neither_holds_up_its_job_nor_outlives_it() {
    let server = Served::start("");
    let mut worker = worker(&server, "", r#"setsid sh -c "$(cat)" & printf $!"#);
    for daemon in ["exec sleep 600", "exec sleep 600 >/dev/null 2>&1"] {
        let id = enqueue(&server, "--text", daemon);
        assert!(worker.line().ends_with("done"));
        let pid = Pid::from_raw(first_line(&server, &id).parse().unwrap()).unwrap();
        assert!(test_kill_process(pid).is_err(), "`{daemon}` runs on");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_cancel_asks_a_process_outside_the_group_to_stop_before_it_kills_it() {
    let server = Served::start("");
    let (id, farewell) = (enqueue(&server, "", "1"), server.folder.path().join("farewell"));
    let trap = format!("trap 'echo bye >{}' TERM", farewell.display());
    let script = format!(r#"setsid sh -c "{trap}; echo started; sleep 600 & wait" & wait"#);
    let mut worker = worker(&server, "--until-empty", &script);
    first_line(&server, &id);
    server.run(&format!("job cancel {id}")).ok();
    worker.finish().ok();
    assert_eq!(fs::read_to_string(farewell).unwrap(), "bye\n");
}

#[test]
fn what_a_command_writes_to_its_result_file_is_the_result() {
    let server = Served::start("");
    let cases = [
        (r#"{"pages": 3}"#, json!({"result": {"pages": 3}})),
        ("three pages", json!({"result": "three pages"})),
        (r"\377", json!({"result": "/w==", "encoding": "base64"})),
        ("", json!({})),
    ];
    let ids = cases.each_ref().map(|(text, _)| enqueue(&server, "--text", &format!("{text}\n")));
    let too_long = enqueue(&server, "--text", "%101s");
    let script = r#"printf "$(cat)" >"$ANABRANCH_RESULT_FILE"; echo "$ANABRANCH_RESULT_FILE""#;
    worker(&server, "--until-empty --max-record-bytes 100", script).finish().ok();
    for (id, (_, outcome)) in ids.iter().zip(cases) {
        assert_eq!(server.run(&format!("job result {id} --json")).json(), [outcome]);
        assert!(!fs::exists(first_line(&server, id)).unwrap(), "the file was left behind");
    }
    server.run(&format!("job result {too_long}")).fails_with(&["is 101", "max-record-bytes"]);
}

#[test]
fn a_command_that_cannot_start_costs_no_job_an_attempt() {
    let server = Served::start("");
    let id = enqueue(&server, "--max-attempts 1", "1");
    server.run("work mail -- no-such-command").fails_with(&["no-such-command"]);

    let script = server.folder.path().join("script");
    fs::write(&script, "#!/no/such/interpreter\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    Running::start(server.command("work mail --").arg(script)).finish().fails_with(&["cannot run"]);

    assert_eq!(server.values(&format!("job show {id}"), "failures"), [json!([])]);
    server.run("work mail --until-empty -- true").ok();
    server.run(&format!("job result {id}")).ok();
}

#[test]
fn a_cancel_reaches_the_command_and_what_it_started() {
    let server = Served::start("");
    let id = enqueue(&server, "", "1");
    let mut worker = worker(&server, "--until-empty", "sleep 600 & echo started; wait");
    first_line(&server, &id);
    server.run(&format!("job cancel {id}")).ok();
    // The attempt is reported only once nothing holds the command's output open.
    assert!(worker.finish().ok().contains("SIGTERM"));
    server.run(&format!("job cancel {id}")).fails_with(&["cancelled"]);
}

#[test]
fn dead_jobs_are_listed_retried_and_discarded() {
    let server = Served::start("");
    server.run("queue set mail --max-attempts 1").ok();
    let ids = server.feed("enqueue mail --json", "1\n2\n3\n").json();
    let id = |index: usize| ids[index]["id"].as_str().unwrap();
    server.run("work mail --until-empty --concurrency 2 -- false").ok();
    assert_eq!(server.values("job list mail --state dead", "data"), [1, 2, 3]);
    server.run(&format!("job result {}", id(0))).fails_with(&["is dead", "exit status: 1"]);

    server.run(&format!("job discard {}", id(0))).ok();
    server.run(&format!("job retry {}", id(1))).ok();
    assert_eq!(server.values("queue retry mail", "count"), [1]);
    assert_eq!(server.values("job list mail --state ready", "origin"), [id(1), id(2)]);
}

#[test]
fn a_refused_line_is_named_and_the_jobs_before_it_are_kept() {
    let server = Served::start("--max-record-bytes 100 --max-batch-records 3");
    let input = format!("\u{feff}1\r\n\r\n2\r\n3\r\n4\r\n\"{}\"\r\n6\r\n", "x".repeat(200));
    server.feed("enqueue mail", input).fails_with(&["line 6:", "max-record-bytes", "4 jobs"]);
    server.feed("enqueue mail", "5\nsix\n7\n").fails_with(&["line 2: not valid JSON", "1 job"]);
    server.feed("enqueue mail --unique k", "6\n7\n").fails_with(&["line 2: --unique"]);
    assert_eq!(server.values("job list mail", "data"), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn an_unknown_job_and_nonsense_settings_are_refused_with_their_cause() {
    let server = Served::start("");
    for command in ["show", "follow", "result", "cancel", "retry", "discard"] {
        server.run(&format!("job {command} 00000000000000ff")).fails_with(&["00000000000000ff"]);
    }
    server.run("job show 7").fails_with(&["16 lower-case hexadecimal digits"]);
    server.run("queue set mail --lease 0s").fails_with(&["lease"]);
    server.run("queue set mail --max-attempts 0").fails_with(&["attempt"]);
    server.run("work mail --concurrency 0 -- true").fails_with(&["above 0"]);
    server.run("queue show mail").fails_with(&["mail"]);
}

#[test]
fn a_waiting_job_shows_what_it_waits_for_and_takes_a_signal() {
    let server = Served::start("");
    server.run("bench steps --seed 1 --steps 2 --suspend 2 --keep").ok();
    let ids = server.values("job list bench-1 --state waiting", "id");
    let [first, second] = [0, 1].map(|index| ids[index].as_str().unwrap());
    assert!(server.run(&format!("job show {first}")).ok().contains("the signal go, or 2"));
    assert!(server.run("queue show bench-1").ok().contains("0 running, 2 waiting"));
    let read = server.run(&format!("read job:{first}")).ok();
    assert!(
        read.contains("finished step:count#2: 1") && read.contains("attempt 1 suspended"),
        "{read}"
    );

    server.run(&format!("job signal {first} go yes")).fails_with(&["give --text"]);
    for duplicate in [false, true] {
        let sent = server.run(&format!("job signal {first} go null --idempotency-key k --json"));
        assert_eq!(sent.json(), [json!({ "duplicate": duplicate })]);
    }
    assert_eq!(server.values(&format!("job show {first}"), "state"), ["ready"]);

    let next = enqueue(&server, &format!("--after {second}"), "1");
    server.run(&format!("job cancel {second} --cascade")).ok();
    server.run(&format!("job result {next}")).fails_with(&["was to run after, was cancelled"]);
    let successor = server.values(&format!("job retry {next}"), "id");
    assert_eq!(server.values(&format!("job show {next}"), "successor"), successor);
}
