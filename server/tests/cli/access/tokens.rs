//! Which tokens are good, for how long, and how clients come by them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anabranch::Client;
use anabranch_proto::v1::anabranch_client::AnabranchClient;
use anabranch_server::access::Access;
use axum::http::HeaderMap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::Code;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;

use super::*;
use crate::harness::{Running, anabranch};

async fn channel(server: &Guarded) -> Channel {
    Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap()
}

/// The library's own header type has no room for extensions.
fn with_header(header: Value, claims: &str) -> String {
    let signed = format!("{}.{claims}", BASE64_URL_SAFE_NO_PAD.encode(header.to_string()));
    let key = EncodingKey::from_secret(SECRET.as_bytes());
    let signature = jsonwebtoken::crypto::sign(signed.as_bytes(), &key, <_>::default()).unwrap();
    format!("{signed}.{signature}")
}

#[tokio::test]
async fn a_flawed_token_is_refused_with_its_cause() {
    let server = Guarded::start().await;
    let exp = from_now(600.0);
    let narrowed = |claim: Value| sign(json!({"exp": exp, "anabranch": claim}));
    let reader = |field: &str, value: Value| narrowed(json!({"rights": ["read"], field: value}));
    let good = sign(json!({"exp": exp}));
    let claims = good.split('.').nth(1).unwrap();
    let forged = Secret::new(&[7; 32]).unwrap().sign(None, Duration::from_mins(1)).unwrap();
    for (token, cause) in [
        ("nonsense".into(), "not an HS256 JWT"),
        // Its header is {"alg":"none"}.
        (format!("eyJhbGciOiJub25lIn0.{claims}."), "unknown variant `none`"),
        (forged, "not signed with this server's secret"),
        (with_header(json!({"alg": "HS256", "crit": ["b64"], "b64": true}), claims), "crit"),
        (with_header(json!({"alg": "HS256", "crit": null}), claims), "crit"),
        (sign(json!({})), "no exp"),
        (sign(json!({"exp": exp * 1e3})), "in seconds"),
        (sign(json!({"exp": exp, "nbf": exp})), "nbf"),
        (sign(json!({"exp": exp, "aud": "anabranch-push"})), "aud"),
        (sign(json!({"exp": exp, "aud": 1})), "aud"),
        (narrowed(Value::Null), "JSON object"),
        (narrowed(json!({"all_workflows": true})), "no rights"),
        (narrowed(json!({"rights": ["all"]})), "unknown variant `all`"),
        (reader("workflow", json!(["run"])), "unknown field `workflow`"),
        (reader("workflows", json!("run")), "workflows: invalid type"),
        (reader("workflows", json!([])), "needs one of"),
        (reader("workflow_prefixes", json!([""])), "cannot be empty"),
    ] {
        let error = server.bearing(token).list_queues(SPACE, <_>::default()).await.unwrap_err();
        assert_eq!(*error.kind(), ErrorKind::Unauthenticated, "{error}");
        assert!(error.message().contains(cause), "no {cause:?} in: {error}");
    }
    for token in [good, sign(json!({"exp": exp, "aud": ["anabranch"], "sub": "someone"}))] {
        server.bearing(token).list_queues(&name("any"), <_>::default()).await.unwrap();
    }
}

#[tokio::test]
async fn only_health_answers_without_a_token() {
    let server = Guarded::start().await;
    let channel = channel(&server).await;
    HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    let refused =
        ServerReflectionClient::new(channel).server_reflection_info(stream::empty()).await;
    assert_eq!(refused.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn the_whole_server_is_only_for_an_admin_of_everything() {
    let backend = Arc::new(Guarded::start().await.engine);
    let access = Access { backend, secret: Secret::new(SECRET.as_bytes()).ok() };
    let all = json!({
        "rights": ["admin"], "all_namespaces": true, "all_workflows": true, "all_queues": true,
    });
    let is_admin = |claim: &Value| {
        let token = sign(json!({"exp": from_now(600.0), "anabranch": claim}));
        let mut headers = HeaderMap::new();
        headers.insert("authorization", format!("Bearer {token}").parse().unwrap());
        access.admit(&headers).unwrap().require_admin().is_ok()
    };
    assert!(is_admin(&all));
    for field in ["rights", "all_namespaces", "all_workflows", "all_queues"] {
        let mut less = all.clone();
        less[field] = if field == "rights" { json!(["read", "write"]) } else { json!(false) };
        assert!(!is_admin(&less), "{less}");
    }
}

#[tokio::test]
async fn whatever_is_waiting_ends_when_its_token_expires() {
    let server = Guarded::start().await;
    let token = sign(json!({"exp": from_now(3.0)}));
    let mut request = tonic::Request::new(stream::pending());
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    let session = AnabranchClient::new(channel(&server).await).append_session(request).await;
    let (remote, wait) = (server.bearing(token), Duration::from_hours(1));
    let pages = remote.follow(SPACE, Follow::new(stream("run"))).await.unwrap();
    let (pages, outcome, claimed) = tokio::join!(
        pages.try_collect::<Vec<_>>(),
        remote.await_outcome(SPACE, AwaitOutcome { stream: stream("run"), stream_id: None, wait }),
        remote
            .claim(SPACE, Claim { queue: name("mail"), max_jobs: 1, wait, lease: None, id: None }),
    );
    assert_eq!(refusal(pages), Some(ErrorKind::Unauthenticated));
    assert_eq!(refusal(outcome), Some(ErrorKind::Unauthenticated));
    assert_eq!(claimed.unwrap().jobs, []);
    let ended = session.unwrap().into_inner().message().await;
    assert_eq!(ended.unwrap_err().code(), Code::Unauthenticated);
}

#[tokio::test]
async fn the_sdk_fetches_fresh_tokens_and_loses_and_repeats_nothing() {
    let server = Guarded::start().await;
    let fetched = Arc::new(AtomicU32::new(0));
    let count = fetched.clone();
    let credentials = Credentials::default().tokens_from(move || {
        count.fetch_add(1, Ordering::Relaxed);
        async { Ok(sign(json!({"exp": from_now(0.4)}))) }
    });
    let run = Client::connect_with(&server.url, credentials).await.unwrap().stream("run").unwrap();
    let write = async {
        let (producer, mut written) = (run.producer(), 0_u64);
        while fetched.load(Ordering::Relaxed) < 4 {
            let acks = [producer.append(&written), producer.append(&(written + 1))];
            for ack in acks {
                ack.await.unwrap();
            }
            written += 2;
        }
        producer.close().await.unwrap();
        written
    };
    let (written, items) =
        tokio::join!(write, run.follow().map(Result::unwrap).collect::<Vec<_>>());
    let seen =
        items.iter().filter_map(|item| serde_json::from_slice::<u64>(&item.data()?.bytes).ok());
    assert!(seen.eq(0..written));
}

#[test]
fn the_command_line_makes_and_uses_tokens() {
    let folder = tempfile::tempdir().unwrap();
    let with = |secret: &str, arguments: &str| {
        Running::start(anabranch(arguments).env("ANABRANCH_SECRET", secret).current_dir(&folder))
    };
    for secret in ["", "hunter2"] {
        with(secret, "serve --listen 127.0.0.1:0").finish().fails_with(&["too short"]);
    }
    Running::start(&mut anabranch("token")).finish().fails_with(&["ANABRANCH_SECRET"]);

    let mut server = with(SECRET, "serve --listen 127.0.0.1:0");
    let url = server.line().replace("listening on", "--url");
    let run = |narrowing: &str, arguments: &str| {
        let token = with(SECRET, &format!("token {narrowing}")).finish().ok();
        let mut command = anabranch(&format!("{url} {arguments}"));
        Running::start(command.env("ANABRANCH_TOKEN", token)).feed("1\n")
    };
    Running::start(&mut anabranch(&format!("list {url}"))).finish().fails_with(&["needs a token"]);
    run("", "append run --namespace acme").ok();
    run("--namespace default", "list --namespace acme").fails_with(&["for namespace default"]);
    run("--rights read", "append run").fails_with(&["lacks the write"]);
    run("--rights write --workflow run", "append run").ok();
    assert_eq!(run("--rights read --workflow run", "follow run --no-wait").ok().lines().count(), 1);
    run("--rights cancel --workflow run", "cancel run").ok();
    run("", "append run").fails_with(&["cancelled"]);
    run("--rights write --queue mail", "enqueue mail").ok();
    run("--rights write --queue mail", "queue pause mail").fails_with(&["admin right"]);
    run("--rights work --queue mail", "work mail --until-empty -- cat").ok();
    assert!(run("--rights read --queue mail", "job list mail").ok().contains("succeeded"));

    run("--queue mail", "enqueue mail").ok();
    run("--queue mail", "work mail --until-empty -- cat").ok();
    run("--queue mail", "queue delete mail").fails_with(&["admin right"]);
    run("--queue mail", "enqueue other").fails_with(&["queue other"]);
    assert!(run("--namespace acme", "list").ok().contains("run/events"));
}

#[tokio::test]
async fn a_client_that_names_no_namespace_is_in_its_tokens() {
    let server = Guarded::start().await;
    for (mut claim, home) in
        [(json!({"namespace": "acme"}), "acme"), (json!({"all_namespaces": true}), "default")]
    {
        (claim["rights"], claim["all_workflows"]) = (json!(["admin"]), json!(true));
        let token = sign(json!({"exp": from_now(600.0), "anabranch": claim}));
        let credentials = Credentials::default().token(token);
        let client = Client::connect_with(&server.url, credentials).await.unwrap();
        let run = client.stream("run").unwrap();
        run.producer().complete(home).await.unwrap();
        assert_eq!(run.follow().try_collect::<Vec<_>>().await.unwrap().len(), 1);
        assert_eq!(client.streams("").try_collect::<Vec<_>>().await.unwrap().len(), 1);
        let request = GetStream { stream: stream("run") };
        assert_eq!(server.engine.get_stream(&name(home), request).await.unwrap().next, 1);
    }
}
