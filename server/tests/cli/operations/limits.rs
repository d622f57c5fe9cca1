//! Each limit, just inside and far outside, with an eye on the server's memory.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use anabranch::{Client, Queue};
use anabranch_proto::v1::anabranch_client::AnabranchClient;
use anabranch_proto::{Remote, v1};
use anabranch_types::*;
use axum::body::Body;
use bytes::Bytes;
use futures::future::{poll_fn, try_join_all};
use futures::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tonic::Status;
use tonic::client::GrpcService;
use tonic::transport::Channel;

use super::{PATIENCE, reply, until};
use crate::harness::Served;

const MIB: usize = 1 << 20;
const SPACE: &Name = &Name::DEFAULT_NAMESPACE;

/// Runs a test within a time, and checks the most memory that its server had, in MiB.
fn capped(server: &Served, most: usize, test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, test).await }).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    let peak = peak.parse::<usize>().unwrap() / 1024;
    println!("the server had {peak} MiB");
    assert!(peak < most);
}

#[track_caller]
fn names<T>(answer: Result<T>, setting: &str) {
    let error = answer.err().unwrap();
    assert!(error.message().contains(setting) && !error.may_have_written(), "{error:?}");
}

fn batch(stream: &str, records: usize, bytes: usize) -> Append {
    Append::new(stream.parse().unwrap(), vec![Entry::Data(Data::binary(vec![1; bytes])); records])
}

fn follow(stream: &str) -> Follow {
    Follow::new(stream.parse().unwrap())
}

/// What an Append call answers to any bytes at all.
async fn append_bytes(server: &Served, body: Body) -> Status {
    let mut channel = Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap();
    let request = axum::http::Request::post("/anabranch.v1.Anabranch/Append")
        .header("content-type", "application/grpc")
        .body(tonic::body::Body::new(body));
    poll_fn(|context| channel.poll_ready(context)).await.unwrap();
    Status::from_header_map(channel.call(request.unwrap()).await.unwrap().headers()).unwrap()
}

/// Says that a message has `length` bytes, sends `bytes` of it, and keeps the call open.
fn message(length: usize, bytes: Vec<u8>) -> Body {
    let pieces = [vec![0], (length as u32).to_be_bytes().into(), bytes];
    let pieces = stream::iter(pieces.map(|piece| Ok::<_, Error>(Bytes::from(piece))));
    Body::from_stream(pieces.chain(stream::pending()))
}

fn post(server: &Served, call: &str, length: usize) -> TcpStream {
    let headers = format!("Content-Type: application/json\r\nContent-Length: {length}\r\n");
    server.begin(&format!("POST /v1/{call}"), &headers)
}

fn append_json(server: &Served, entries: &str) -> String {
    post_json(server, "append", &format!(r#"{{"stream": "run", "entries": [{entries}]}}"#))
}

fn post_json(server: &Served, call: &str, body: &str) -> String {
    let mut socket = post(server, call, body.len());
    // It may be refused before all of it has been read.
    let _ = socket.write_all(body.as_bytes());
    reply(socket)
}

#[test]
fn each_size_is_taken_up_to_its_limit_and_refused_by_name_just_past_it_and_far_past_it() {
    let server = Served::start("");
    capped(&server, 400, async {
        let (remote, limits) = (Remote::new(&server.url).unwrap(), Limits::default());
        let append = |batch| remote.append(SPACE, batch);
        let (record, name) = (limits.record_bytes, |bytes| "n".repeat(bytes));
        append(batch("run", limits.batch_bytes / record, record)).await.unwrap();
        append(batch("run", limits.batch_records, 1)).await.unwrap();
        append(batch(&name(limits.name_bytes), 1, 1)).await.unwrap();
        let wide =
            |depth, open| Follow { max_depth: Some(depth), max_open: Some(open), ..follow("run") };
        drop(remote.follow(SPACE, wide(limits.follow_depth, limits.follow_open)).await.unwrap());

        for (past, far) in [(1, false), (20 * MIB, true)] {
            names(append(batch("run", 1, record + past)).await, "max-record-bytes");
            names(append(batch(&name(limits.name_bytes + past), 1, 1)).await, "max-name-bytes");
            let (records, more) = if far { (100, 100_000) } else { (4, 1) };
            let mut entries = vec![Entry::Data(Data::binary(vec![1; record])); records];
            entries.push(Entry::Data(Data::binary(vec![1])));
            let large = Append::new("run".parse().unwrap(), entries);
            names(append(large).await, "max-batch-bytes");
            names(append(batch("run", limits.batch_records + more, 1)).await, "max-batch-records");
            let (depth, open) =
                (limits.follow_depth + past as u32, limits.follow_open + past as u32);
            names(remote.follow(SPACE, wide(depth, 1)).await, "max-follow-depth");
            names(remote.follow(SPACE, wide(1, open)).await, "max-follow-open");
        }
        assert!(reply(post(&server, "append", 1 << 40)).starts_with("HTTP/1.0 413"));
        let endless = append_bytes(&server, message(u32::MAX as usize, Vec::new())).await;
        assert!(endless.message().contains("too large"), "{endless}");
    });
}

#[test]
fn a_request_of_millions_of_empty_parts_is_refused_before_they_fill_memory() {
    let server = Served::start("");
    capped(&server, 400, async {
        // An append, of 2^24 bytes, that is all entries with nothing in them.
        let bytes = [&[0x12, 0x80, 0x80, 0x80, 0x08], &[0x1a, 0].repeat(8 * MIB)[..]].concat();
        let refusal = append_bytes(&server, message(bytes.len(), bytes)).await;
        assert!(refusal.message().contains("too many fields"), "{refusal}");
        // Just inside the limit on fields, with the parts that cost the most.
        let channel = Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap();
        let appends = vec![v1::Append::default(); 499_000];
        let request = v1::AppendSessionRequest { namespace: String::new(), appends };
        let request = stream::iter([request]);
        let mut replies = AnabranchClient::new(channel).append_session(request).await.unwrap();
        let refusal = replies.get_mut().message().await.unwrap_err();
        assert!(refusal.message().contains("appends in a message"), "{refusal}");
        let entries = r#"{"data":1},"#.repeat(MIB) + "{}";
        assert!(append_json(&server, &entries).contains("max-batch-records"));
    });
}

#[test]
fn headers_in_json_are_counted_before_they_fill_memory() {
    let headers = |count| {
        let fields: Vec<_> = (0..count).map(|number| format!(r#""{number:x}":"""#)).collect();
        format!(r#""headers": {{{}}}"#, fields.join(","))
    };
    let is_refused = |answer: String, cause: &str| {
        assert!(answer.starts_with("HTTP/1.0 413") && answer.contains(cause), "{answer}");
    };
    let server = Served::start("--max-record-bytes 20000 --max-batch-bytes 50000");
    let entries =
        |count, each| vec![format!(r#"{{"data": 1, {}}}"#, headers(each)); count].join(",");
    assert!(append_json(&server, &entries(2, 1_000)).starts_with("HTTP/1.0 200"));
    is_refused(append_json(&server, &entries(1, 2_000)), "record with so many headers");
    is_refused(append_json(&server, &entries(4, 1_000)), "batch with so many headers");

    let (server, many) = (Served::start(""), headers(1_000_000));
    capped(&server, 180, async {
        is_refused(append_json(&server, &format!(r#"{{"data": 1, {many}}}"#)), "max-record-bytes");
        let settings = format!(r#"{{"queue": "mail", "target": {{"url": "", {many}}}}}"#);
        is_refused(post_json(&server, "configure_queue", &settings), "64 headers");
    });
}

#[test]
fn nesting_of_any_depth_in_json_messages_links_or_jobs_does_not_exhaust_the_stack() {
    const DEPTH: usize = 5_000;
    let server = Served::start("");
    capped(&server, 300, async {
        let nested = "[".repeat(MIB) + &"]".repeat(MIB);
        let stored = append_json(&server, &format!(r#"{{"data": {nested}}}"#));
        assert!(stored.starts_with("HTTP/1.0 200"), "{stored}");
        assert!(server.run("read run --json").ok().contains(&nested));
        assert!(append_json(&server, &nested).starts_with("HTTP/1.0 400"));
        // Each byte opens a group in a field that no message has.
        let groups = append_bytes(&server, message(MIB, vec![0x7b; MIB])).await;
        assert!(groups.message().contains("recursion limit"), "{groups}");

        let client = Client::connect(&server.url).await.unwrap();
        let level = |depth: usize| client.stream(format!("level-{depth}")).unwrap();
        let link = |depth| level(depth).producer().link("next", level(depth + 1));
        try_join_all((0..DEPTH).map(link)).await.unwrap();
        assert_eq!(level(0).cancel_cascade().await.unwrap().streams, DEPTH as u64 + 1);

        let queue = client.queue("chain").unwrap();
        client.stream("root").unwrap().producer().enqueue("chain", &0).await.unwrap();
        for depth in 0..DEPTH / 20 {
            let job = queue.claim(1, PATIENCE).await.unwrap().remove(0);
            job.output().enqueue("chain", &depth).await.unwrap();
            queue.complete(&job, ()).await.unwrap();
        }
        queue.complete(&queue.claim(1, PATIENCE).await.unwrap()[0], ()).await.unwrap();
        client.stream("root").unwrap().delete().await.unwrap();
        until(|| server.values("list job:", "stream").is_empty());
    });
}

#[test]
fn follows_waits_and_calls_past_their_limits_are_refused_until_others_end_and_writes_go_on() {
    let server = Served::start("--max-follows 20 --max-waiting-calls 10 --max-calls 40");
    capped(&server, 200, async {
        let remote = Remote::new(&server.url).unwrap();
        let mut follows = Vec::new();
        for _ in 0..20 {
            follows.push(remote.follow(SPACE, follow("run")).await.unwrap());
        }
        let wait = |number: usize| {
            let (remote, stream, wait) =
                (remote.clone(), "never".parse().unwrap(), Duration::MAX / 1_000_000_000);
            let claim =
                Claim { queue: "idle".parse().unwrap(), max_jobs: 1, wait, lease: None, id: None };
            tokio::spawn(async move {
                if number.is_multiple_of(2) {
                    return remote.claim(SPACE, claim).await.map(drop);
                }
                remote
                    .await_outcome(SPACE, AwaitOutcome { stream, stream_id: None, wait })
                    .await
                    .map(drop)
            })
        };
        let waits: Vec<_> = (0..10).map(wait).collect();
        until(|| server.metric(r#"waiting_calls{shard="0"}"#) == 10.0);
        for number in 0..200 {
            names(remote.follow(SPACE, follow("run")).await, "max-follows");
            names(wait(number).await.unwrap(), "max-waiting-calls");
        }
        remote.append(SPACE, batch("run", 1, 1)).await.unwrap();

        let unfinished: Vec<_> = (0..10).map(|_| post(&server, "append", 100)).collect();
        until(|| server.metric("calls") == 40.0);
        names(remote.append(SPACE, batch("run", 1, 1)).await, "max-calls");
        assert!(server.fetch("/healthz").starts_with("HTTP/1.0 200"));
        assert_eq!(server.metric(r#"refusals_total{shard="0",limit="max-follows"}"#), 200.0);

        waits.iter().for_each(|wait| wait.abort());
        drop((follows, unfinished));
        until(|| server.metric("calls") == 0.0);
        assert_eq!(server.metric(r#"waiting_calls{shard="0"}"#), 0.0);
        drop(remote.follow(SPACE, follow("run")).await.unwrap());
    });
}

/// A follow that has had its head.
fn idle_follower(server: &Served, stream: &str) -> BufReader<TcpStream> {
    let mut follower =
        BufReader::with_capacity(512, server.begin(&format!("GET /v1/follow?stream={stream}"), ""));
    assert!(line_with(&mut follower, "HTTP").contains("200"));
    follower
}

fn line_with(follower: &mut BufReader<TcpStream>, text: &str) -> String {
    follower.lines().map(|line| line.unwrap()).find(|line| line.contains(text)).unwrap()
}

#[test]
fn connections_past_the_limit_are_told_so_or_closed_and_the_others_go_on() {
    let server = Served::start("--max-connections 20 --stall-timeout 1h");
    capped(&server, 200, async {
        let remote = Remote::new(&server.url).unwrap();
        remote.append(SPACE, batch("other", 1, 1)).await.unwrap();
        let mut followers: Vec<_> = (1..20).map(|_| idle_follower(&server, "run")).collect();
        assert!(server.fetch("/v1/follow?stream=run").contains("max-connections"));
        names(
            Remote::new(&server.url).unwrap().follow(SPACE, follow("run")).await,
            "max-connections",
        );
        assert_eq!(server.metric("connections"), 20.0);

        let address = server.url.strip_prefix("http://").unwrap();
        let silent: Vec<_> = (0..500).map(|_| TcpStream::connect(address).unwrap()).collect();
        let descriptors =
            || std::fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap();
        until(|| descriptors().count() < 200);
        remote.append(SPACE, batch("run", 1, 1)).await.unwrap();
        followers.iter_mut().for_each(|follower| drop(line_with(follower, "offset")));
        silent.into_iter().for_each(|socket| drop(reply(socket)));
        drop(followers);
        until(|| server.fetch("/v1/follow?stream=run&wait=false").contains("offset"));
    });
}

#[test]
fn large_bodies_at_once_are_refused_past_the_limit_while_small_and_streamed_ones_go_on() {
    let server = Served::start("--max-incoming-bytes 10000000 --stall-timeout 1h");
    capped(&server, 200, async {
        let remote = Remote::new(&server.url).unwrap();
        let client = Client::connect(&server.url).await.unwrap();
        let half_sent = |bytes| {
            let mut socket = post(&server, "append", 12 * MIB);
            let _ = socket.write_all(&vec![b' '; bytes]);
            socket
        };
        let first = half_sent(7 * MIB);
        until(|| server.metric("incoming_bytes") > 7_000_000.0);
        // A session holds one message at a time, however much goes through it.
        let producer = client.stream("run").unwrap().producer();
        client.set_retry_time(Duration::ZERO);
        for _ in 0..12 {
            producer.append(Data::binary(vec![1; MIB])).await.unwrap();
        }
        let others: Vec<_> = (0..60).map(|_| half_sent(6 * MIB)).collect();
        others.into_iter().for_each(|other| assert!(reply(other).contains("max-incoming-bytes")));
        names(remote.append(SPACE, batch("run", 1, 4 * MIB)).await, "max-incoming-bytes");
        remote.append(SPACE, batch("run", 1, 1_000)).await.unwrap();

        drop(first);
        until(|| server.metric("incoming_bytes") == 0.0);
        remote.append(SPACE, batch("run", 3, 4 * MIB)).await.unwrap();
    });
}

#[test]
fn a_grpc_message_that_stalls_is_refused_and_an_idle_session_is_not() {
    let server = Served::start("--stall-timeout 500ms");
    capped(&server, 200, async {
        let mut session = Remote::new(&server.url).unwrap().append_session(SPACE).await.unwrap();
        session.submit(vec![batch("run", 1, 1)]).await.unwrap().await.unwrap();
        let refusal = append_bytes(&server, message(MIB, vec![0; 100])).await;
        assert!(refusal.message().contains("stall-timeout"), "{refusal}");
        session.submit(vec![batch("run", 1, 1)]).await.unwrap().await.unwrap();
    });
}

#[test]
fn writers_far_ahead_of_the_disk_wait_and_are_not_refused() {
    let server = Served::start("--max-pending-bytes 1000000 --pack-bytes 4000000");
    capped(&server, 200, async {
        let mut session = Remote::new(&server.url).unwrap().append_session(SPACE).await.unwrap();
        let mut pending = Vec::new();
        for _ in 0..120 {
            pending.push(session.submit(vec![batch("run", 1, 2 * MIB)]).await.unwrap());
        }
        assert_eq!(try_join_all(pending).await.unwrap()[119][0].as_ref().unwrap().next, 120);
    });
}

#[test]
fn ten_thousand_idle_followers_each_on_a_connection_fit_the_defaults_and_all_get_a_record() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    assert!(maximum.is_none_or(|most| most > 12_100), "this needs a higher `ulimit -Hn`");
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    // The soft limit that most systems start a process with.
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 1024 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_anabranch")]);
    let serve = shell.args(["serve", "--listen", "127.0.0.1:0"]);
    let server = Served::by(serve, tempfile::tempdir().unwrap());
    capped(&server, 600, async {
        let mut followers: Vec<_> = (0..10_000).map(|_| idle_follower(&server, "run")).collect();
        assert_eq!(server.metric(r#"followers{shard="0"}"#), 10_000.0);
        server.feed("append run", "1\n").ok();
        followers.iter_mut().for_each(|follower| drop(line_with(follower, "offset")));
    });
}
