use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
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
fn a_daemon_that_keeps_the_output_open_does_not_hold_up_its_job() {
    let server = Served::start("");
    let id = enqueue(&server, "", "1");
    worker(&server, "--until-empty", "setsid sleep 60 & printf $!").finish().ok();
    let daemon = rustix::process::Pid::from_raw(first_line(&server, &id).parse().unwrap());
    let killed = rustix::process::kill_process(daemon.unwrap(), Signal::KILL);
    assert!(killed.is_ok(), "the worker waited for the daemon");
    assert_eq!(server.values(&format!("job show {id}"), "state"), ["succeeded"]);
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
