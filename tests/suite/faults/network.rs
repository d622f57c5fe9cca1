//! Connections that are cut, go silent, or never come about.

use std::sync::Arc;
use std::time::Duration;

use anabranch::{Client, Data};
use anabranch_engine::{Config, Engine, MemoryStore};
use anabranch_proto::Remote;
use anabranch_server::{Server, ServerOptions};
use tokio::net::{TcpListener, TcpSocket};

use crate::harness::*;

async fn behind_a_proxy(keepalive: Duration) -> Test<(Server, Proxy, Client)> {
    let engine = Engine::open(Arc::new(MemoryStore::default()), Config::default())?;
    let server = Server::start(engine, ServerOptions { keepalive, ..Default::default() }).await?;
    let proxy = Proxy::start(server.address()).await?;
    let client =
        Client::new(Arc::new(Remote::with_keepalive(&proxy.url(), Default::default(), keepalive)?));
    Ok((server, proxy, client))
}

#[test]
fn batches_pipelined_over_a_connection_that_is_cut_are_stored_once_in_order() -> Test {
    run(async {
        const BATCH_BYTES: usize = 40_000;
        let (_server, proxy, client) = behind_a_proxy(MINUTE).await?;
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..8 {
            let stream = client.stream(format!("run-{round}"))?;
            let (producer, mut live) = (stream.producer(), stream.follow());
            proxy.cut_after(random.usize(..100 * BATCH_BYTES));
            let padding = "x".repeat(BATCH_BYTES);
            let padded = |number| Data::text(number).with_header("padding", &padding);
            let acks: Vec<_> =
                numbers(0..100).into_iter().map(|n| producer.append(padded(n))).collect();

            assert_eq!(take(&mut live, 100).await?, numbers(0..100));
            for (offset, ack) in (0..).zip(acks) {
                assert_eq!(ack.await?.first, offset);
            }
            assert!(proxy.has_cut());
            assert_eq!(records(&stream).await?, numbers(0..100));
        }
        Ok(())
    })
}

#[test]
fn both_ends_notice_a_silent_connection_and_the_client_resumes() -> Test {
    run(async {
        let (_server, proxy, client) = behind_a_proxy(SECOND / 2).await?;
        let stream = client.stream("run")?;
        let (producer, mut live) = (stream.producer(), stream.follow());
        producer.append("before").await?;
        assert_eq!(take(&mut live, 1).await?, ["before"]);

        proxy.stall();
        producer.append("during");
        producer.close();
        assert_eq!(rest(&mut live).await?, ["during", "close completed"]);
        producer.flush().await?;
        proxy.hang_ups(2).await
    })
}

#[test]
fn a_server_that_is_not_there_or_says_nothing_is_named() -> Test {
    run(async {
        // Bound but not listening: the port refuses, and no one else can take it.
        let refusing = TcpSocket::new_v4()?;
        refusing.bind("127.0.0.1:0".parse()?)?;
        let silent = TcpListener::bind("127.0.0.1:0").await?;
        for address in [refusing.local_addr()?, silent.local_addr()?] {
            let url = format!("http://{address}");
            refused!(Client::connect(&url).await, Unavailable, &url);
        }
        refused!(Client::connect("no scheme").await, Invalid, "http://HOST:PORT");
        Ok(())
    })
}
