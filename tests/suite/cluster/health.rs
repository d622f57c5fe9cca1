//! Health fails whenever writes do, and comes back by itself.

use super::servers::{Node, mark, serve};
use crate::harness::*;

const ONE_SHARD: &str = "--lease 1h --shards 1 --pack-bytes 20000";

/// A server whose role is no superuser, and a way to run statements in its schema.
async fn start() -> Test<(Node, impl Fn(&str) -> String)> {
    let store = Postgres::shared().new_schema();
    let schema = schema_of(&store).to_owned();
    Postgres::shared()
        .sql(&format!("CREATE ROLE {schema} LOGIN; CREATE SCHEMA AUTHORIZATION {schema}"))?;
    let node = Node::start(serve(&store.replace("postgres@", &format!("{schema}@")), ONE_SHARD));
    let node = node.await?;
    mark(&node).await?;
    Ok((node, move |sql: &str| format!("SET ROLE {schema}; SET search_path = {schema}; {sql}")))
}

#[test]
fn health_fails_while_a_right_to_write_is_revoked_though_nobody_writes() -> Test {
    run(async {
        let (node, as_owner) = start().await?;
        Postgres::shared().sql(&as_owner("REVOKE DELETE ON journal FROM CURRENT_USER"))?;
        node.until_health(503).await?;
        Postgres::shared().sql(&as_owner("GRANT DELETE ON journal TO CURRENT_USER"))?;
        node.until_health(200).await?;
        assert_eq!(mark(&node).await?, 2);
        let left_by_probes = "SELECT shard FROM shards UNION SELECT shard FROM journal";
        assert_eq!(Postgres::shared().sql(&as_owner(left_by_probes))?, "0");
        Ok(())
    })
}

#[test]
fn health_fails_while_a_lock_holds_up_every_commit() -> Test {
    run(async {
        let (node, as_owner) = start().await?;
        let lock = Postgres::shared().hold(&as_owner("LOCK journal IN SHARE MODE"))?;
        node.until_health(503).await?;
        drop(lock);
        node.until_health(200).await
    })
}

#[test]
fn health_fails_when_only_large_writes_do_as_on_a_full_disk() -> Test {
    run(async {
        let (node, as_owner) = start().await?;
        let limit =
            "ALTER TABLE journal ADD CONSTRAINT quota CHECK (length(value) < 5000) NOT VALID";
        Postgres::shared().sql(&as_owner(limit))?;
        let mut random = fastrand::Rng::with_seed(1);
        let text = String::from_iter((0..15_000).map(|_| random.alphanumeric()));
        let body = format!(r#"{{"stream": "s", "entries": [{{"data": "{text}"}}]}}"#);
        let reply = node.http("POST /v1/append", "", &body).await?;
        assert!(reply.contains("quota"), "{reply}");
        assert!(node.http("GET /healthz", "", "").await?.starts_with("HTTP/1.1 503"));
        Ok(())
    })
}
