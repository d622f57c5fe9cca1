//! Credentials and TLS in a broker's URL.

use std::sync::Arc;

use anabranch::brokers::{Broker, BrokerQueue, Nats, Redis};
use anabranch::{NatsQueue, Queue, RedisQueue};
use parking_lot::Mutex;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::util::SubscriberInitExt;

use super::next_job;
use crate::harness::*;

/// Every credential in these tests has this in it.
const SECRET: &str = "sesame";

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The runtime of each test is on its own thread, so this sees what the brokers' clients log too.
async fn check_login<B: Broker>(program: Program, options: &str, start: &str, right: &str) -> Test {
    let log = Log::default();
    let writer = log.clone();
    let logger = tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE);
    let _logging = logger.with_writer(move || writer.clone()).set_default();

    let folder = tempfile::tempdir()?;
    make_certificates(folder.path())?;
    let ca = format!("?ca={}", folder.path().join("ca.pem").display());
    let server = BrokerServer::start_in(folder, program, options).await?;
    let host = server.proxy.host();
    let connect = async |login: &str, query: &str| {
        BrokerQueue::<B>::connect(&format!("{start}{login}@{host}{query}"), "work").await
    };

    let refusals = [
        refused!(connect(&format!("{right}-not"), &ca).await, Unauthenticated, &host),
        refused!(connect(right, "").await, Unavailable, "UnknownIssuer"),
    ];
    let queue = connect(right, &ca).await?;
    let id = queue.enqueue("over TLS").await?;
    server.crash()?;
    assert_eq!(next_job(&queue).await?.id(), id);

    let shown = format!("{refusals:?} {queue:?} {}", String::from_utf8_lossy(&log.0.lock()));
    assert!(shown.contains("retrying") && !shown.contains(SECRET), "{shown}");
    Ok(())
}

const REDIS_TLS: &str = "--port 0 --tls-port PORT --tls-auth-clients no \
    --tls-cert-file server.pem --tls-key-file server.key";
const NATS_TLS: &str = "--tls --tlscert server.pem --tlskey server.key";

#[tokio::test]
async fn redis_takes_a_password_over_tls_and_never_shows_it() -> Test {
    let options = format!("{REDIS_TLS} --requirepass open/sesame");
    check_login::<Redis>(REDIS, &options, "rediss://", ":open%2Fsesame").await
}

#[tokio::test]
async fn redis_takes_a_user_who_has_only_the_queues_keys() -> Test {
    // Older servers replay their log with the rights of `default`, so it keeps them though it is off.
    let user = "--user default off ~* +@all --user app on >sesame ~anabranch:* +@all -@dangerous";
    check_login::<Redis>(REDIS, &format!("{REDIS_TLS} {user}"), "rediss://", "app:sesame").await
}

#[tokio::test]
async fn nats_takes_a_password_over_tls_and_never_shows_it() -> Test {
    let options = format!("{NATS_TLS} --user app --pass open/sesame");
    check_login::<Nats>(NATS, &options, "tls://", "app:open%2Fsesame").await
}

#[tokio::test]
async fn nats_takes_a_token_over_tls_and_never_shows_it() -> Test {
    check_login::<Nats>(NATS, &format!("{NATS_TLS} --auth sesame"), "tls://", "sesame").await
}

#[tokio::test]
async fn a_url_that_asks_for_tls_never_falls_back_to_plain_text() -> Test {
    let server = BrokerServer::start(NATS, "").await?;
    let url = format!("tls://{}", server.proxy.host());
    assert!(NatsQueue::connect(&url, "work").await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_bad_url_is_refused_without_being_quoted() -> Test {
    let server = BrokerServer::start(REDIS, "").await?;
    for (url, why) in [
        ("sesame", "cannot be read"),
        ("app:sesame@HOST", "must begin redis://"),
        ("http://app:sesame@HOST", "must begin redis://"),
        ("redis://app:sesame/x@HOST", "percent-encode"),
        ("redis://HOST/sesame@HOST", "percent-encode"),
        ("redis://HOST?password=sesame", "only the parameter ca"),
        ("redis://:sesame@HOST?ca=ca.pem", "with rediss://"),
        ("rediss://:sesame@HOST#insecure", "a # after its host"),
        ("rediss://:sesame@HOST?ca=missing.pem", "missing.pem"),
        ("redis://sesame@HOST", ":PASSWORD@"),
        ("redis://:sesame%FF@HOST", "UTF-8"),
    ] {
        let url = url.replace("HOST", &server.proxy.host());
        let error = refused!(RedisQueue::connect(&url, "work").await, Invalid, why);
        assert!(!error.message().contains(SECRET), "{error}");
    }
    Ok(())
}
