//! Tokens, TLS and push secrets, on a server that does not hold the namespace.

use anabranch::{Client, Credentials, Queue};

use super::hook::Hook;
use super::servers::{ENDLESS_LEASE, Node, Servers, serve, with};
use crate::harness::*;

const SECRET: &str = "a secret that every server of the cluster has";

async fn token(secret: &str, flags: &str) -> Test<String> {
    let command = with(anabranch(&format!("token {flags}")), "ANABRANCH_SECRET", secret);
    succeed(&mut command.into_std())
}

#[test]
fn a_forwarded_call_is_held_to_its_callers_token() -> Test {
    run(async {
        let store = Postgres::shared().new_schema();
        let command = |_| with(serve(&store, ENDLESS_LEASE), "ANABRANCH_SECRET", SECRET);
        let mut servers = Servers::start(&[&store], (0..3).map(command)).await?;
        let (_owner, entry) = (servers.take_owner().await?, &servers.nodes[0]);
        let narrow = token(SECRET, "--workflow mine --rights read,write").await?;

        let client =
            Client::connect_with(&entry.url, Credentials::default().token(&narrow)).await?;
        client.stream("mine")?.producer().append("a").await?;
        refused!(client.stream("theirs")?.producer().append("a").await, Denied);
        refused!(client.stream("theirs")?.follow().try_next().await, Denied);
        refused!(Client::connect(&entry.url).await?.stream("mine")?.info().await, Unauthenticated);

        let bearer = format!("authorization: Bearer {narrow}\r\n");
        for (stream, headers, status) in
            [("mine", &*bearer, "200"), ("theirs", &*bearer, "403"), ("mine", "", "401")]
        {
            let request = format!("GET /v1/follow?stream={stream}&wait=false");
            let reply = entry.http(&request, headers, "").await?;
            assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
        }
        Ok(())
    })
}

#[test]
fn a_forwarded_cascade_cancels_nothing_beyond_its_callers_token() -> Test {
    run(async {
        let store = Postgres::shared().new_schema();
        let command = |_| with(serve(&store, ENDLESS_LEASE), "ANABRANCH_SECRET", SECRET);
        let mut servers = Servers::start(&[&store], (0..3).map(command)).await?;
        let (_owner, entry) = (servers.take_owner().await?, &servers.nodes[0]);
        let holder = async |flags: &str| {
            let credentials = Credentials::default().token(token(SECRET, flags).await?);
            Test::Ok(Client::connect_with(&entry.url, credentials).await?.stream("mine")?)
        };
        let (admin, narrow) = (holder("").await?, holder("--workflow mine --rights admin").await?);
        admin.producer().link("kid", "theirs").await?;
        refused!(narrow.cancel_cascade().await, Denied, "cascade");
        assert_eq!(admin.cancel_cascade().await?.streams, 2);
        Ok(())
    })
}

#[test]
fn only_a_server_of_the_same_cluster_passes_for_one() -> Test {
    run(async {
        let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
        let node = Node::start(with(serve(&store, ""), "ANABRANCH_SECRET", SECRET)).await?;
        let schema = schema_of(&store);
        let cluster = postgres.sql(&format!("SELECT cluster FROM {schema}.layout"))?;
        let forward = async |cluster: &str, token: String| {
            let credentials = Credentials::default().token(token).forwarding_in(cluster)?;
            let client = Client::connect_with(&node.url, credentials).await?;
            client.set_retry_time(SECOND / 2);
            client.stream("run")?.producer().append("a").await
        };
        let direct = Credentials::default().token(token(SECRET, "").await?);
        Client::connect_with(&node.url, direct)
            .await?
            .stream("run")?
            .producer()
            .append("a")
            .await?;

        refused!(
            forward(&cluster, token(SECRET, "--workflow run --rights write").await?).await,
            Denied
        );
        let foreign = token(&SECRET.replace('a', "b"), "").await?;
        refused!(forward(&cluster, foreign).await, Unavailable, "ANABRANCH_SECRET");
        refused!(forward("0123", token(SECRET, "").await?).await, Unavailable, "another cluster");
        assert_eq!(forward(&cluster, token(SECRET, "").await?).await?.first, 1);
        Ok(())
    })
}

#[test]
fn servers_forward_over_tls() -> Test {
    run(async {
        let (store, folder) = (Postgres::shared().new_schema(), tempfile::tempdir()?);
        make_certificates(folder.path())?;
        let command = |_| {
            let tls = "--tls-cert server.pem --tls-key server.key --tls-ca ca.pem";
            let mut command = serve(&store, &format!("{ENDLESS_LEASE} {tls}"));
            command.current_dir(folder.path());
            command
        };
        let servers = Servers::start(&[&store], (0..3).map(command)).await?;
        let trusting = Credentials::default().trust(std::fs::read(folder.path().join("ca.pem"))?);
        for (offset, node) in (0..).zip(&servers.nodes) {
            let client = Client::connect_with(&node.url, trusting.clone()).await?;
            assert_eq!(client.stream("run")?.producer().append("a").await?.first, offset);
        }
        Ok(())
    })
}

#[test]
fn a_push_target_that_was_set_through_one_server_is_delivered_to_by_the_next_owner() -> Test {
    run(async {
        let store = Postgres::shared().new_schema();
        let command = |_| with(serve(&store, ENDLESS_LEASE), "ANABRANCH_PUSH_KEY", SECRET);
        let mut servers = Servers::start(&[&store], (0..3).map(command)).await?;
        let mut owner = servers.take_owner().await?;
        let queue = Client::connect(&servers.nodes[0].url).await?.queue("hooks")?;
        let hook = Hook::of(&queue).await?;
        owner.stop().await?;
        queue.enqueue("payload").await?;
        hook.gets_its_sealed_header().await
    })
}
