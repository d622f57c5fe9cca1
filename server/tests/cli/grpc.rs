//! What the protocol promises below the SDK, whose retries would hide it.

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::{Config, Engine, MemoryStore};
use anabranch_proto::v1::anabranch_client::AnabranchClient;
use anabranch_proto::{Remote, Wire, v1};
use anabranch_server::{Server, ServerOptions};
use anabranch_types::*;
use futures::{StreamExt, stream};
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

const SPACE: &Name = &Name::DEFAULT_NAMESPACE;

async fn start() -> (Engine, Server, Remote) {
    let engine = Engine::open(Arc::new(MemoryStore::default()), Config::default()).unwrap();
    let options = ServerOptions { drain: Duration::from_secs(1), ..ServerOptions::default() };
    let server = Server::start(engine.clone(), options).await.unwrap();
    let remote = Remote::new(&format!("http://{}", server.address())).unwrap();
    (engine, server, remote)
}

async fn channel(server: &Server) -> Channel {
    Channel::from_shared(format!("http://{}", server.address())).unwrap().connect().await.unwrap()
}

fn run() -> StreamRef {
    "run".parse().unwrap()
}

fn append_of(bytes: usize) -> Append {
    Append::new(run(), vec![Entry::Data(Data::binary(vec![1; bytes]))])
}

#[tokio::test]
async fn a_message_too_large_to_read_is_refused_after_the_answers_before_it() {
    let (_, _server, remote) = start().await;
    let is_too_large = |error: Error| {
        assert_eq!(*error.kind(), ErrorKind::TooLarge, "{error}");
        assert!(error.message().contains("max-batch-bytes"), "{error}");
    };
    is_too_large(remote.append(SPACE, append_of(40 << 20)).await.unwrap_err());

    let mut session = remote.append_session(SPACE).await.unwrap();
    let before = session.submit(vec![append_of(1)]).await.unwrap();
    let large = session.submit(vec![append_of(40 << 20)]).await.unwrap();
    let after = session.submit(vec![append_of(1)]).await.unwrap();
    assert_eq!(*after.await.unwrap_err().kind(), ErrorKind::Unavailable);
    is_too_large(large.await.unwrap_err());
    assert_eq!(before.await.unwrap()[0].as_ref().unwrap().next, 1);
}

#[tokio::test]
async fn a_refusal_carries_the_largest_outcome_whole() {
    let (_, _server, remote) = start().await;
    let outcome = Outcome::Failed(Data::binary(vec![2; Limits::default().record_bytes]));
    remote.append(SPACE, Append::new(run(), vec![Entry::Close(outcome.clone())])).await.unwrap();
    let refusal = remote.append(SPACE, append_of(1)).await.unwrap_err();
    assert!(*refusal.kind() == ErrorKind::Closed { outcome });
}

#[tokio::test]
async fn an_append_that_cannot_be_decoded_is_answered_in_place_and_stops_only_its_lane() {
    let (_, server, _) = start().await;
    let good = |lane| v1::Append { lane, ..append_of(1).encode() };
    let appends = vec![good(1), v1::Append { stream: String::new(), ..good(1) }, good(1), good(2)];
    let request = v1::AppendSessionRequest { namespace: String::new(), appends };
    let mut client = AnabranchClient::new(channel(&server).await);
    let mut replies = client.append_session(stream::iter([request])).await.unwrap().into_inner();
    let answers =
        Vec::<Result<Ack>>::decode(replies.message().await.unwrap().unwrap().answers).unwrap();
    let answers: Vec<_> = answers
        .iter()
        .map(|answer| answer.as_ref().map(|ack| ack.first).map_err(Error::kind))
        .collect();
    assert_eq!(answers, [Ok(0), Err(&ErrorKind::Invalid), Err(&ErrorKind::Stopped), Ok(1)]);
}

#[tokio::test]
async fn unread_follows_hold_up_neither_appends_nor_a_shutdown() {
    let (_, server, remote) = start().await;
    remote.append(SPACE, append_of(1)).await.unwrap();
    let mut follows = Vec::new();
    for _ in 0..250 {
        follows.push(remote.follow(SPACE, Follow::new(run())).await.unwrap());
    }
    for _ in 0..8 {
        remote.append(SPACE, append_of(100_000)).await.unwrap();
    }
    server.shutdown().await;
    let last = follows.remove(0).collect::<Vec<_>>().await.pop().unwrap();
    assert_eq!(*last.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn a_shutdown_answers_every_append_that_landed_and_ends_long_polls() {
    let (engine, server, remote) = start().await;
    let waiting = AwaitOutcome { stream: run(), stream_id: None, wait: Duration::from_secs(600) };
    let mut long_poll = remote.await_outcome(SPACE, waiting);
    assert!(futures::poll!(&mut long_poll).is_pending());
    let mut session = remote.append_session(SPACE).await.unwrap();
    let mut pending = Vec::new();
    for _ in 0..200 {
        pending.push(session.submit(vec![append_of(10_000)]).await.unwrap());
    }
    pending.remove(0).await.unwrap();
    server.shutdown().await;

    let answers = futures::future::join_all(pending).await;
    let acknowledged = 1 + answers.iter().flatten().count() as u64;
    assert_eq!(
        engine.get_stream(SPACE, GetStream { stream: run() }).await.unwrap().next,
        acknowledged
    );
    assert!(long_poll.await.unwrap_err().message().contains("shutting down"));
    assert_eq!(
        *remote.append(SPACE, append_of(1)).await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );
}

#[tokio::test]
async fn health_follows_the_engine_and_reflection_describes_the_service() {
    let (engine, server, _) = start().await;
    let mut health = HealthClient::new(channel(&server).await);
    let mut status =
        async || health.check(HealthCheckRequest::default()).await.unwrap().into_inner().status();
    assert_eq!(status().await, ServingStatus::Serving);
    engine.close().await;
    assert_eq!(status().await, ServingStatus::NotServing);

    let symbol = MessageRequest::FileContainingSymbol("anabranch.v1.Anabranch.Follow".into());
    let request = ServerReflectionRequest { host: String::new(), message_request: Some(symbol) };
    let mut reflection = ServerReflectionClient::new(channel(&server).await);
    let mut replies = reflection.server_reflection_info(stream::iter([request])).await.unwrap();
    let reply = replies.get_mut().message().await.unwrap().unwrap().message_response;
    assert!(matches!(reply, Some(MessageResponse::FileDescriptorResponse(_))), "{reply:?}");
}
