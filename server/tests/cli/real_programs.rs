use std::io::Write;
use std::process::Command;
use std::sync::mpsc;
use std::thread;

use serde_json::Value;

use crate::harness::{Running, Served};

/// A link's name, how its lines are appended, and the program that prints them.
const PROGRAMS: [(&str, &str, &[&str]); 4] = [
    ("metadata", "", &[env!("CARGO"), "metadata", "--no-deps", "--offline", "--format-version=1"]),
    ("commands", "--text", &[env!("CARGO"), "--list"]),
    ("files", "--text", &["ls", "-lR", "src", "tests"]),
    ("source", "--text", &["grep", "-rh", "", "src"]),
];

fn output_of(program: &[&str]) -> String {
    Running::start(Command::new(program[0]).args(&program[1..])).finish().ok()
}

#[test]
fn programs_piped_into_a_tree_are_seen_once_and_in_replay_order_across_a_crash() {
    let mut server = Served::start("--pack-bytes 50000");
    let outputs = PROGRAMS.map(|(_, _, program)| output_of(program));
    let mut appends = PROGRAMS.map(|(name, flags, _)| {
        server.run(&format!("link build {name} --name {name}")).ok();
        server.spawn(&format!("append {name} {flags}"))
    });
    let mut follow = server.spawn("follow build --json");

    let mut seen: Vec<Value> = Vec::new();
    thread::scope(|scope| {
        let mut gates = Vec::new();
        for (append, output) in appends.iter_mut().zip(&outputs) {
            let (mut stdin, (gate, opened)) = (append.stdin(), mpsc::channel::<()>());
            gates.push(gate);
            // The last part is held back, so that every pipe is still open at the crash.
            let (early, late) = output.as_bytes().split_at(output.len() * 2 / 3);
            scope.spawn(move || {
                stdin.write_all(early).unwrap();
                let _ = opened.recv();
                stdin.write_all(late).unwrap();
            });
        }
        seen.extend((0..200).map(|_| follow.json()));
        drop(follow);
        server.crash();
    });

    let position = seen.last().unwrap()["position"].as_str().unwrap();
    let mut resumed = server.spawn(&format!("follow build --json --after {position}"));
    seen.push(resumed.json());
    for ((name, ..), append) in PROGRAMS.iter().zip(&mut appends) {
        append.finish().ok();
        server.run(&format!("close {name}")).ok();
        server.run(&format!("join build {name}")).ok();
    }
    server.run("close build").ok();
    seen.extend(resumed.finish().json());

    for ((name, flags, _), output) in PROGRAMS.iter().zip(&outputs) {
        let own = seen.iter().filter(|item| item["path"][0] == *name);
        let stored = own.filter_map(|item| item.get("text").or(item.get("data")).cloned());
        let printed = output.lines().map(|line| match *flags {
            "--text" => Value::from(line),
            _ => serde_json::from_str(line).unwrap(),
        });
        assert!(stored.eq(printed), "{name} was not stored as it was printed");
    }
    let mut replay = server.run("follow build --json").json();
    replay.iter_mut().chain(&mut seen).for_each(|item| item["position"] = Value::Null);
    assert!(seen == replay, "the live view and the replay differ");
}
