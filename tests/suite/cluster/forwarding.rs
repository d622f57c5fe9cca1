//! What the contract suite does not send through a cluster: the other HTTP protocols, and a
//! position that goes from one server to another.

use anabranch::{Batch, FollowOptions};

use super::servers::{ENDLESS_LEASE, Servers, serve, with};
use crate::harness::*;

#[test]
fn durable_streams_and_the_hyper_api_work_on_servers_that_forward_them() -> Test {
    run(async {
        let (store, key) = (Postgres::shared().new_schema(), "k".repeat(32));
        let command = |_| with(serve(&store, ENDLESS_LEASE), "ANABRANCH_PUSH_KEY", &key);
        let mut servers = Servers::start(&[&store], (0..3).map(command)).await?;
        let _owner = servers.take_owner().await?;
        let paused = format!(r#"{{"target": "{}/unused", "paused": true}}"#, servers.nodes[0].url);
        let steps = [
            ("POST /v1/stream/chat", "", "0", 404, "does not exist"),
            ("PUT /v1/stream/chat", "stream-ttl: 3600\r\n", "1", 201, ""),
            ("POST /v1/stream/chat", "stream-seq: b\r\n", "2", 204, ""),
            ("POST /v1/stream/chat", "stream-seq: a\r\n", "3", 409, ""),
            ("HEAD /v1/stream/chat", "", "", 200, "stream-ttl: 3600"),
            ("GET /v1/stream/chat", "", "", 200, "[1,2]"),
            ("PUT /queue/mail", "", &paused, 201, ""),
            ("POST /queue/mail", "", r#"{"to":"ops"}"#, 201, ""),
            ("GET /queue/mail?status=READY", "", "", 200, r#"{"to":"ops"}"#),
        ];
        for (node, (request, headers, body, status, text)) in
            servers.nodes.iter().cycle().zip(steps)
        {
            let reply = node.http(request, headers, body).await?;
            let has_status = reply.starts_with(&format!("HTTP/1.1 {status}"));
            assert!(has_status && reply.contains(text), "{request}: {reply}");
        }
        Ok(())
    })
}

#[test]
fn a_position_from_any_server_resumes_on_every_other() -> Test {
    run(async {
        let servers = Servers::three(&Postgres::shared().new_schema(), ENDLESS_LEASE).await?;
        let clients = servers.clients().await?;
        clients[0].stream("run")?.producer().append(Batch::from_iter(["a", "b"])).await?;
        for giver in &clients {
            let after_a = items(&giver.stream("run")?, FollowOptions::default()).await?.remove(0);
            for taker in &clients {
                let resume = FollowOptions::after(after_a.position.clone());
                assert_eq!(lines(&items(&taker.stream("run")?, resume).await?), ["b"]);
            }
        }
        Ok(())
    })
}

#[test]
fn any_server_says_who_holds_each_shard() -> Test {
    run(async {
        let servers = Servers::three(&Postgres::shared().new_schema(), ENDLESS_LEASE).await?;
        let owner = &servers.nodes[servers.owner().await?];
        for node in &servers.nodes {
            let reply = node.http("GET /v1/shards", "", "").await?;
            let body: serde_json::Value = serde_json::from_str(reply.lines().last().unwrap())?;
            let shards = body["shards"].as_array().unwrap();
            assert_eq!(shards.len(), 3);
            assert_eq!(shards[body["shard"].as_u64().unwrap() as usize]["server"], owner.url);
        }
        Ok(())
    })
}
