use std::path::Path;

use serde_json::json;

use super::until;
use crate::harness::Served;

const MIB: u64 = 1 << 20;

#[test]
fn a_delete_needs_one_scope_and_fails_naming_what_it_kept() {
    let server = Served::start("");
    for stream in ["a", "a/log", "ab", "b"] {
        server.feed(&format!("append {stream}"), "1\n").ok();
    }
    server.feed("append ac --entries", r#"{"job": {"queue": "mail", "data": 1}}"#).ok();
    server.run("delete").fails_with(&["required"]);
    server.run("delete b --all").fails_with(&["cannot be used with"]);
    server.run("delete --prefix=").fails_with(&["empty"]);
    assert_eq!(server.run("delete --workflow a").ok(), "deleted 2 streams\n");
    server.run("delete --prefix a").fails_with(&["kept 1 stream", "ac/events", "mail"]);
    assert_eq!(server.values("list", "stream"), ["ac/events", "b/events"]);
    assert_eq!(server.values("delete --all --force", "streams"), [2]);
}

#[test]
fn age_limits_are_set_listed_enforced_and_removed() {
    let server = Served::start("");
    server.feed("append brief", "1\n").ok();
    server.feed("append lasting", "1\n").ok();
    server.run("retention set 30").fails_with(&["unit"]);
    server.run("retention set 30d").ok();
    server.run("retention set 1s --stream brief").ok();
    assert_eq!(
        server.values("retention list", "max_age_ms"),
        [json!(2_592_000_000u64), json!(1_000)]
    );
    until(|| server.values("list", "floor") == [1, 0]);
    server.run("retention remove --stream brief").ok();
    server.run("retention remove").ok();
    assert_eq!(server.run("retention list").ok(), "no age limits\n");
}

fn bytes_in(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

#[test]
fn the_space_of_deleted_and_trimmed_records_comes_back_though_they_share_files_with_others() {
    let server = Served::start("--pack-bytes 8000000");
    // Random letters and digits take three quarters of their size, so each line takes over 1 MiB.
    let mut random = fastrand::Rng::with_seed(1);
    let line = (0..MIB * 11 / 8).map(|_| random.alphanumeric()).collect::<String>() + "\n";
    for _ in 0..4 {
        for (stream, lines) in [("deleted", 6), ("kept", 1), ("trimmed", 6)] {
            server.feed(&format!("append {stream} --text"), line.repeat(lines)).ok();
        }
    }
    let before = bytes_in(server.folder.path());
    assert!(before > (52 + 24) * MIB);
    server.run("delete --prefix del").ok();
    server.run("trim trimmed --before 23").ok();
    // What is kept, the journal's newest file with its last group, RocksDB's files and the reserve.
    let took = until(|| bytes_in(server.folder.path()) < (5 + 12 + 1 + 24) * MIB);
    println!("{before} bytes became {} in {took:?}", bytes_in(server.folder.path()));
    assert_eq!(server.values("read kept", "text"), [line.trim_end(); 4]);
    assert_eq!(server.values("read trimmed", "offset"), [23]);
}
