use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;

use super::{reply, until};
use crate::harness::{Ran, Running, Served, anabranch};

fn within(folder: &Path, arguments: &str) -> Ran {
    Running::start(anabranch(arguments).current_dir(folder)).feed("")
}

/// Some of it is packed, and some only in the journal.
fn filled() -> Served {
    let server = Served::start("--pack-bytes 20000");
    server.run("link parent child --name kid").ok();
    server.feed("append child --text", format!("{}\n", "x".repeat(999)).repeat(50)).ok();
    server.feed("append parent --entries", r#"{"job": {"queue": "mail", "data": 1}}"#).ok();
    server.feed("append run --namespace other --producer p", "1\n2\n").ok();
    server.run("follow parent --no-wait --consumer reader").ok();
    server.feed("append child", "3\n").ok();
    server
}

#[test]
fn a_backup_from_a_busy_server_or_a_closed_folder_restores_the_same_log() {
    let (mut server, folder) = (filled(), tempfile::tempdir().unwrap());
    let view = server.run("follow parent --no-wait --json").json();
    let mut writer = server.spawn("append busy");
    let mut input = writer.stdin();
    std::thread::scope(|scope| {
        let backup = server.command("backup online").current_dir(&folder).spawn();
        let backup = scope.spawn(|| backup.unwrap().wait().unwrap());
        until(|| input.write_all(&b"1\n".repeat(200)).is_ok() && backup.is_finished());
    });
    drop((input, writer));
    server.process.signal(Signal::KILL);
    server.process.finish();
    within(folder.path(), &format!("backup closed --data {}", server.folder.path().display())).ok();

    for backup in ["online", "closed"] {
        let file = folder.path().join(backup).join("anabranch.backup");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        within(folder.path(), &format!("verify {backup}")).ok();
        let on_copy =
            |command: &str| within(folder.path(), &format!("{command} --data {backup}.data"));
        let said = on_copy(&format!("restore {backup}")).ok();
        assert!(said.contains("1 job") && !said.contains("push.key"), "{said}");
        let position = view[9]["position"].as_str().unwrap();
        let rest = on_copy(&format!("follow parent --no-wait --json --after={position}")).json();
        let placed = |items: &[serde_json::Value]| -> Vec<_> {
            items
                .iter()
                .map(|item| ["stream", "offset", "time", "text"].map(|key| item[key].clone()))
                .collect()
        };
        assert_eq!(placed(&rest), placed(&view[10..]));
        assert_eq!(on_copy("consumer list --json").json()[0]["lag"], 1);
        assert_eq!(on_copy("queue show mail --json").json()[0]["counts"]["ready"], 1);
        assert_eq!(on_copy("read run --namespace other").ok(), "#0  1\n#1  2\n");
        assert!(on_copy("repair").ok().contains("nothing to repair"));
    }
}

#[test]
fn neither_a_backup_nor_a_store_is_overwritten_and_no_empty_one_is_made_up() {
    let (server, folder) = (filled(), tempfile::tempdir().unwrap());
    let run = |arguments: &str| within(folder.path(), arguments);
    let backup = format!("backup copy --url {}", server.url);
    run(&backup).ok();
    run(&backup).fails_with(&["holds a backup already"]);
    run("restore copy --data data").ok();
    run("restore copy --data data").fails_with(&["holds a store already"]);
    run("restore copy").fails_with(&["--data"]);
    run("restore typo --data new").fails_with(&["cannot read", "typo"]);
    for command in ["backup other", "verify", "repair"] {
        run(&format!("{command} --data typo")).fails_with(&["holds no store"]);
        run(&format!("{command} --data {}", server.folder.path().display()))
            .fails_with(&["in use"]);
    }
    assert!(!folder.path().join("typo").exists());
    assert!(!folder.path().join("other").exists());

    // What a restore leaves if it is killed.
    fs::create_dir_all(folder.path().join("half/building")).unwrap();
    run("list --data half").fails_with(&["restore", "did not finish"]);
    run("restore copy --data half").ok();
}

#[test]
fn a_backup_that_is_damaged_or_cut_short_is_refused_and_leaves_no_store() {
    let (server, folder) = (filled(), tempfile::tempdir().unwrap());
    within(folder.path(), &format!("backup copy --url {}", server.url)).ok();
    let path = folder.path().join("copy/anabranch.backup");
    let whole = fs::read(&path).unwrap();
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    for (bytes, cause) in [
        (flipped(0), "not a backup"),
        (flipped(22), "length"),
        (flipped(whole.len() / 2), "checksum"),
        (whole[..whole.len() / 2].to_vec(), "incomplete"),
        (whole[..whole.len() - 1].to_vec(), "incomplete"),
    ] {
        fs::write(&path, bytes).unwrap();
        within(folder.path(), "verify copy").fails_with(&[cause]);
        within(folder.path(), "restore copy --data data").fails_with(&[cause]);
        within(folder.path(), "verify --data data").fails_with(&["holds no store"]);
    }
}

#[test]
fn a_backup_that_is_not_read_holds_up_only_other_backups_and_only_until_it_hangs_up() {
    let server = Served::start("");
    // The backup must be too large for the socket's buffers even once it is compressed.
    let mut random = fastrand::Rng::with_seed(1);
    let line: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
    server.feed("append large --text", (line + "\n").repeat(24)).ok();
    let mut unread = server.begin("GET /v1/backup", "");
    unread.read_exact(&mut [0]).unwrap();
    assert!(server.fetch("/v1/backup").contains("too many backups"));
    server.feed("append run", "1\n").ok();
    drop(unread);
    until(|| server.fetch("/v1/backup").starts_with("HTTP/1.0 200"));
}

#[test]
fn only_an_admin_of_every_namespace_gets_a_backup_or_metrics() {
    const SECRET: (&str, &str) = ("ANABRANCH_SECRET", "a secret for tests, and long enough");
    let (data, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let server = Served::by(anabranch("serve --listen 127.0.0.1:0").envs([SECRET]), data);
    let token = |narrowing: &str| {
        let mut command = anabranch(&format!("token {narrowing}"));
        Running::start(command.envs([SECRET])).finish().ok().trim().to_owned()
    };
    let backup =
        |flags| within(folder.path(), &format!("backup copy --url {} {flags}", server.url));
    let metrics =
        |token| reply(server.begin("GET /metrics", &format!("Authorization: Bearer {token}\r\n")));
    backup(String::new()).fails_with(&["token"]);
    assert!(server.fetch("/metrics").starts_with("HTTP/1.0 401"));
    for narrowing in [
        "--rights read,write --all-namespaces",
        "--namespace default",
        "--rights admin --workflow a --all-namespaces",
    ] {
        backup(format!("--token {}", token(narrowing))).fails_with(&["admin"]);
        assert!(metrics(token(narrowing)).starts_with("HTTP/1.0 403"));
    }
    backup(format!("--token {}", token(""))).ok();
    assert!(metrics(token("")).contains("anabranch_healthy"));
}

#[test]
fn a_restore_says_that_push_queues_need_their_key_and_a_repair_keeps_it() {
    let (server, folder) = (Served::start(""), tempfile::tempdir().unwrap());
    let target = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.run(&format!("queue set mail --target http://{}", target.local_addr().unwrap())).ok();
    within(folder.path(), &format!("backup copy --url {}", server.url)).ok();
    let said = within(folder.path(), "restore copy --data data").ok();
    assert!(said.contains("1 push queue") && said.contains("push.key"), "{said}");

    let (key, journal) = (folder.path().join("data/push.key"), folder.path().join("data/journal"));
    assert!(!key.exists());
    fs::copy(server.folder.path().join("push.key"), &key).unwrap();
    fs::remove_dir_all(journal).unwrap();
    assert!(within(folder.path(), "repair --data data").ok().contains("missing"));
    assert!(key.exists());
}
