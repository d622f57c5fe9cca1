use rustix::process::Signal;

use crate::harness::{Ran, Running, Served, anabranch};

fn on_folder(server: &Served, arguments: &str) -> Ran {
    Running::start(anabranch(arguments).arg("--data").arg(server.folder.path())).feed("")
}

#[test]
fn a_shutdown_never_looks_like_the_end_of_a_follow_and_frees_the_folder() {
    let mut server = Served::start("");
    server.feed("append run", "1\n").ok();
    let mut follow = server.spawn("follow run --retry-time 0s");
    follow.line();
    on_folder(&server, "list").fails_with(&["in use"]);
    on_folder(&server, "serve --listen 127.0.0.1:0").fails_with(&["in use"]);

    server.process.signal(Signal::TERM);
    server.process.finish().ok();
    follow.finish().fails_with(&["shutting down"]);
    server.run("list").fails_with(&["no server answers", &server.url]);
    assert_eq!(on_folder(&server, "read run").ok(), "#0  1\n");
}

#[test]
fn only_a_command_that_can_begin_a_store_makes_its_folder() {
    for command in ["append run", "link run a --name a", "queue set mail", "retention set 1d"] {
        let folder = tempfile::tempdir().unwrap();
        let run = |words| {
            Running::start(anabranch(words).args(["--data", "new"]).current_dir(&folder)).feed("")
        };
        run("list").fails_with(&["no data folder new"]);
        run(command).ok();
        run("list").ok();
    }
}

#[test]
fn an_address_that_cannot_be_used_is_named() {
    let server = Served::start("");
    let folder = tempfile::tempdir().unwrap();
    let serve = |address: &str| {
        Running::start(anabranch("serve --listen").arg(address).current_dir(&folder)).finish()
    };
    serve("0.0.0.0:0").fails_with(&["loopback"]);
    let taken = server.url.strip_prefix("http://").unwrap();
    serve(taken).fails_with(&["cannot listen on", taken]);
    server.run(&format!("list --url {taken}")).fails_with(&["http://HOST:PORT"]);
}

#[test]
fn a_url_in_the_wrong_place_is_refused_without_its_password_and_makes_no_folder() {
    let folder = tempfile::tempdir().unwrap();
    for url in ["postgres://me:hunter@localhost/db", "postgres://localhost/db?password=hunter"] {
        for (words, cause) in [
            ("", "unrecognized subcommand 'postgres://...'"),
            ("serve", "unexpected argument 'postgres://...'"),
            ("cluster status", "unexpected argument"),
            ("serve --listen", "invalid socket address"),
            ("list --data", "--store"),
            ("backup --data data", "not a URL"),
            ("restore --data data", "not a URL"),
            ("verify", "not a URL"),
        ] {
            let ran = Running::start(anabranch(words).arg(url).current_dir(&folder)).finish();
            assert!(!ran.stderr.contains("hunter"), "{}", ran.stderr);
            ran.fails_with(&[cause]);
        }
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_demo_resumes_without_repeating_a_finished_step() {
    let shown = Running::start(&mut anabranch("demo")).finish().ok();
    let (before, after) = shown.split_once("opening it again").unwrap();
    assert!(before.contains("finished step:plan#1") && !before.contains("step:summary"), "{shown}");
    assert!(!after.contains("Why did the river"), "{shown}");
    for phrase in ["finished step:summary#1", "not run again: plan", "the same"] {
        assert!(after.contains(phrase), "no {phrase:?} in {shown}");
    }
}

#[test]
fn the_demo_in_a_folder_keeps_its_run_apart_from_what_is_there() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str, input| {
        Running::start(anabranch(arguments).arg("--data").arg(folder.path())).feed(input).ok()
    };
    run("append run", "\"mine\"\n");
    let before = run("--json read run", "");
    let shown = run("demo", "");
    let namespace = shown.split_whitespace().last().unwrap();
    let kept = run(&format!("follow run --namespace {namespace}"), "");
    assert!(kept.contains("Why did the river"), "{kept}");
    assert_eq!(run("--json read run", ""), before);
}

#[test]
fn each_bench_reports_a_rate_and_leaves_only_what_it_is_told_to_keep() {
    let server = Served::start("");
    for bench in [
        "follow --records 500",
        "jobs --in-flight 64",
        "steps --handlers 4",
        "append --in-flight 64",
        "claim --finished 30 --delayed 20",
    ] {
        let rates = server.values(&format!("bench {bench} --seconds 0.1"), "per_second");
        assert!(rates[0].as_u64().unwrap() > 0);
    }
    assert_eq!(server.run("list --json").ok() + &server.run("queue list --json").ok(), "");
    let count =
        server.values("bench append --streams 1 --in-flight 8 --seconds 0.1 --keep", "count");
    assert_eq!(server.values("list", "next"), count);
}

#[test]
fn bench_append_trims_all_but_what_it_is_told_to_retain() {
    let server = Served::start("");
    server.run("bench append --streams 3 --count 100 --retain 30 --keep").ok();
    assert_eq!(server.values("list", "floor"), [24, 23, 23]);
    assert_eq!(server.values("list", "next"), [34, 33, 33]);
}

#[test]
fn bench_append_takes_the_lines_of_a_file_in_turn() {
    let server = Served::start("");
    let bench = "bench append --seed 1 --streams 2 --count 6 --keep --payloads /dev/stdin";
    server.feed(bench, "").fails_with(&["has no lines"]);
    server.feed(bench, "1\nword\n").fails_with(&["line 2", "is not JSON"]);
    server.feed(bench, "1\n2\n3\n").ok();
    assert_eq!(server.values("read bench-1-0", "data"), [1, 3, 2]);
}

#[test]
fn the_stages_of_bench_follow_share_a_tree_and_check_it() {
    let server = Served::start("");
    let stage = |flags: &str| format!("bench follow --seed 7 --records 500 --stage {flags}");
    assert_eq!(server.values(&stage("write"), "count"), [500]);
    assert_eq!(server.values(&stage("replay"), "count"), [500]);
    assert_eq!(server.values(&stage("resume --depth 300"), "count"), [3]);
    server.run(&stage("replay --size 100")).fails_with(&["not what was sent"]);
}
