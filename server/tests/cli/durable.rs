//! Where the Durable Streams protocol meets the rest of the product. The protocol itself is tested
//! in `tests/node`.

use std::time::Duration;

use anabranch::{Batch, Client, Data, Decode, Queue};
use futures::TryStreamExt;
use reqwest::{Method, RequestBuilder};
use rustix::process::Signal;

use crate::harness::Served;

fn request(server: &Served, method: Method, path: &str) -> RequestBuilder {
    #[expect(deprecated, reason = "reqwest needs a provider, although this is plain HTTP")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("{}/v1/stream/{path}", server.url);
    client.request(method, url).header("content-type", "application/json")
}

/// Appends as a producer, and gives the status.
async fn produce(server: &Served, epoch: u32, sequence: u64, json: &'static str) -> u16 {
    let request = request(server, Method::POST, "child").header("producer-id", "writer");
    let request = request.header("producer-epoch", epoch).header("producer-seq", sequence);
    request.body(json).send().await.unwrap().status().as_u16()
}

async fn read(server: &Served, path: &str) -> (u16, String) {
    let response = request(server, Method::GET, path).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_stream_written_through_the_protocol_is_linked_and_followed_through_the_sdk() {
    let server = Served::start("");
    let run = Client::connect(&server.url).await.unwrap().stream("run").unwrap();
    let parent = run.producer();
    parent.append(Batch::new().link("kid", "child").join("kid").with("after")).await.unwrap();
    parent.close().await.unwrap();
    let mut view = run.follow();
    view.started().await.unwrap();

    let created = request(&server, Method::PUT, "child").body("[1, 2]").send().await.unwrap();
    assert_eq!(created.status(), 201);
    assert_eq!([produce(&server, 0, 0, "3").await, produce(&server, 1, 0, "4").await], [200; 2]);
    let close = request(&server, Method::POST, "child").header("stream-closed", "true");
    assert_eq!(close.send().await.unwrap().status(), 204);

    let mut kept = Vec::new();
    while let Some(item) = view.try_next().await.unwrap() {
        anabranch::apply_superseded(&mut kept, &item);
        kept.push(item);
    }
    let seen = kept.iter().filter_map(|item| {
        let value = item.data()?.decode::<serde_json::Value>().unwrap();
        Some(format!("{} {value}", item.place.stream))
    });
    let expected = (1..=4).map(|n| format!("child/events {n}"));
    let expected: Vec<_> = expected.chain([r#"run/events "after""#.into()]).collect();
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn its_readers_see_only_data_and_are_told_of_a_trim() {
    let server = Served::start("");
    let run = Client::connect(&server.url).await.unwrap().stream("a%2Fb/log").unwrap();
    let producer = run.producer();
    producer.append(&1).await.unwrap();
    let head = request(&server, Method::HEAD, "a%2Fb/log").send().await.unwrap();
    let offset = head.headers()["stream-next-offset"].to_str().unwrap();
    let rest = Batch::new().link("kid", "child").with(Data::text("a\nb")).join("kid");
    producer.append(rest.with(Data::binary(vec![255]))).await.unwrap();
    producer.complete("result").await.unwrap();

    let all = r#"[1,"a\nb",{"base64":"/w=="}]"#;
    assert_eq!(read(&server, "a%2Fb/log").await, (200, all.into()));
    run.trim(3).await.unwrap();
    assert_eq!(read(&server, &format!("a%2Fb/log?offset={offset}")).await.0, 410);
    assert_eq!(read(&server, "a%2Fb/log").await.1, r#"[{"base64":"/w=="}]"#);
}

#[tokio::test]
async fn a_jobs_own_records_are_not_served() {
    let server = Served::start("");
    let queue = Client::connect(&server.url).await.unwrap().queue("work").unwrap();
    let id = queue.enqueue("payload").await.unwrap();
    let job = queue.claim(1, Duration::from_mins(1)).await.unwrap().remove(0);
    job.info("a line").await.unwrap();
    job.progress(&1).await.unwrap();
    job.output().append("token").await.unwrap();
    assert_eq!(read(&server, &format!("job:{id}")).await, (200, r#"["token"]"#.into()));
    let events = request(&server, Method::GET, &format!("job:{id}?offset=-1&live=sse"));
    let first = events.send().await.unwrap().chunk().await.unwrap().unwrap();
    assert!(first.starts_with(b"event: data\ndata:[\"token\"]\n"), "{first:?}");
}

#[tokio::test]
async fn after_a_kill_a_repeated_sequence_is_a_duplicate_whatever_its_body() {
    let mut server = Served::start("");
    request(&server, Method::PUT, "child").send().await.unwrap();
    assert_eq!([produce(&server, 1, 0, "1").await, produce(&server, 1, 1, "2").await], [200; 2]);
    server.crash();
    for (epoch, sequence, status) in [(1, 0, 204), (1, 1, 204), (0, 0, 403), (1, 3, 409)] {
        assert_eq!(produce(&server, epoch, sequence, "[7, 8]").await, status);
    }
    assert_eq!(read(&server, "child").await.1, "[1,2]");
}

#[tokio::test]
async fn a_shutdown_ends_an_event_stream_without_saying_that_it_is_closed() {
    let mut server = Served::start("");
    request(&server, Method::PUT, "run").send().await.unwrap();
    let events = request(&server, Method::GET, "run?offset=-1&live=sse").send().await.unwrap();
    server.process.signal(Signal::TERM);
    let events = events.text().await.unwrap();
    assert!(events.contains("upToDate") && !events.contains("streamClosed"), "{events}");
    server.process.finish().ok();
}
