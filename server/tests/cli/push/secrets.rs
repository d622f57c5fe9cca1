use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;

use super::target::Target;
use super::{enqueue, finished, job, restart};
use crate::harness::{Running, Served, anabranch};

const CREDENTIALS: [&str; 3] = ["hunter-secret", "hunter-header", "hunter-query"];

fn all_files(folder: &Path) -> String {
    let read = |path: &Path| match fs::read(path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into(),
        Err(_) => all_files(path),
    };
    fs::read_dir(folder).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn credentials_reach_the_target_and_no_file_reply_or_log() {
    let (mut server, target) = (Served::start(""), Target::new());
    restart(&mut server, &[("ANABRANCH_LOG", "debug,h2=off")]);
    let mut set =
        server.command(&format!("queue set mail --target {}?code=hunter-query", target.url));
    set.args(["--header", "Authorization: Token hunter-header", "--backoff", "1ms"]);
    let mut said =
        Running::start(set.env("ANABRANCH_TARGET_SECRET", "hunter-secret")).finish().ok();

    let id = enqueue(&server, "mail");
    drop(target.next());
    let delivery = target.next();
    assert_eq!(delivery.head[0], "POST /hook?code=hunter-query HTTP/1.1");
    assert_eq!(delivery.header("authorization"), Some("Token hunter-header"));
    assert!(delivery.header("x-hyper-signature").is_some());
    let echo = delivery.head.join("\n");
    delivery.answer(400, "", &echo);
    said += &finished(&server, &id).to_string();
    said += &server.run("queue list --json").ok();
    server.process.signal(Signal::KILL);
    let (log, stored) = (server.process.finish().stderr, all_files(server.folder.path()));

    assert!(
        said.contains(&target.url) && said.contains("POST /hook") && stored.contains(&target.url)
    );
    assert!(log.contains("DEBUG"));
    for credential in CREDENTIALS {
        assert!(
            ![&said, &log, &stored].iter().any(|text| text.contains(credential)),
            "{credential}"
        );
    }
    let key = fs::metadata(server.folder.path().join("push.key")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
}

#[test]
fn the_proofs_that_a_target_quotes_are_taken_out_of_the_error() {
    let server = Served::start("");
    let target = Target::of(&server, "mail", "--target-secret shh");
    let id = enqueue(&server, "mail");
    let delivery = target.next();
    let proofs = ["authorization", "x-hyper-signature"].map(|it| delivery.header(it).unwrap());
    let echo = format!("got {}", proofs.join(" and "));
    delivery.answer(400, "", &echo);
    let said = finished(&server, &id).to_string();
    assert!(said.contains("got *** *** and t=***,sig=***"), "{said}");
}

#[test]
fn under_a_lost_key_jobs_wait_and_the_log_says_why() {
    let mut server = Served::start("");
    let target = Target::of(&server, "mail", "--target-secret shh");
    let file = server.folder.path().join("push.key");
    let key = fs::read_to_string(&file).unwrap();
    fs::remove_file(file).unwrap();
    restart(&mut server, &[]);
    let id = enqueue(&server, "mail");
    let other = Target::of(&server, "other", "");
    enqueue(&server, "other");
    other.next().answer(200, "", "");
    assert_eq!(job(&server, &id)["attempts"], 0);

    server.process.signal(Signal::TERM);
    let log = server.process.finish().stderr;
    assert!(log.contains("queue=mail") && log.contains("another push key"), "{log}");
    restart(&mut server, &[("ANABRANCH_PUSH_KEY", &key)]);
    assert_eq!(target.next().job(), (&id[..], 1));
}

#[test]
fn a_bad_target_is_refused_without_being_repeated_and_makes_no_queue() {
    let (server, target) = (Served::start(""), Target::new());
    let url = &target.url;
    let cases = [
        ("hunter".into(), "not a URL"),
        ("file:///hunter".into(), "http:// or https://"),
        (url.replace("//", "//me:hunter@"), "Authorization header"),
        (format!("{url} --target-secret="), "cannot be empty"),
        (format!("{url} --header hunter"), "NAME: VALUE"),
        (format!("{url} --header hunter():1"), "header's name"),
        (format!("{url} --header X-Key:hunter\u{1}x"), "control character"),
        (format!("{url} --header Content-Length:1"), "is set by the server"),
        (format!("{url} --header Anabranch-Job-Id:1"), "is set by the server"),
        (format!("{url}?{}", "hunter".repeat(6_000)), "32768 bytes"),
    ];
    for (flags, phrase) in cases {
        let ran = server.run(&format!("queue set mail --target {flags}"));
        assert!(!ran.stderr.contains("hunter"), "{}", ran.stderr);
        ran.fails_with(&[phrase]);
    }
    assert!(server.values("queue list", "name").is_empty());
}

#[test]
fn a_short_key_stops_the_server_from_starting() {
    let folder = tempfile::tempdir().unwrap();
    let mut serve = anabranch("serve --listen 127.0.0.1:0 --data");
    let ran = Running::start(serve.arg(folder.path()).env("ANABRANCH_PUSH_KEY", "hunter")).finish();
    assert!(!ran.stderr.contains("hunter"));
    ran.fails_with(&["push key", "32 bytes"]);
}
