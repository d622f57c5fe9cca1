//! PgBouncer between the servers and the database.

use anabranch::Client;

use super::load::Load;
use super::servers::{ENDLESS_LEASE, Node, Servers, mark, serve};
use super::until;
use crate::harness::*;

#[test]
fn a_pooler_that_shares_sessions_is_refused_by_name_and_its_sessions_are_left_as_they_were() -> Test
{
    run(async {
        let postgres = Postgres::start(&[])?;
        for (sessions, settings) in [
            (1, ["pool_mode=transaction", "default_pool_size=1"]),
            (1, ["pool_mode=statement", "default_pool_size=1"]),
            (3, ["pool_mode=transaction", "server_round_robin=0"]),
            (3, ["pool_mode=transaction", "server_round_robin=1"]),
        ] {
            let pooler = PgBouncer::start(&postgres, &settings)?;
            let fill_pool = (1..sessions).map(|_| postgres.hold_at(&pooler.url(), "SELECT"));
            let held = fill_pool.collect::<Test<Vec<_>>>()?;
            // PgBouncer itself sets the application's name, for each client.
            let state = "SELECT (SELECT count(*) FROM pg_prepared_statements), count(*)
                FROM pg_settings WHERE source = 'session'
                AND name NOT IN ('application_name', 'client_encoding')";
            assert_eq!(pooler.sql(state)?, "0|0");
            held.into_iter().try_for_each(|transaction| transaction.commit())?;

            for words in ["serve", "cluster status"] {
                let said = refusal(anabranch(&format!("{words} --store {}", pooler.url()))).await?;
                assert!(said.contains("PgBouncer in transaction"), "{settings:?}: {said}");
            }
            refused!(Client::postgres(&pooler.url()).await, Unusable, "pool_mode = session");
            for _ in 0..sessions {
                assert_eq!(pooler.sql(state)?, "0|0", "{settings:?}");
            }
        }
        assert_eq!(postgres.sql("SELECT to_regnamespace('anabranch')")?, "");
        Ok(())
    })
}

#[test]
fn a_pooler_in_session_mode_carries_a_cluster_through_the_death_of_a_server() -> Test {
    run(async {
        let postgres = Postgres::start(&[])?;
        let settings = ["default_pool_size=60", "application_name_add_host=1"];
        let pooler = PgBouncer::start(&postgres, &settings)?;
        let mut servers = Servers::three(&pooler.url(), "--lease 2s --shards 3").await?;
        let named = "SELECT count(DISTINCT application_name)
            FROM pg_stat_activity JOIN anabranch.servers ON application_name = id";
        until(async || Ok(postgres.sql(named)? == "3")).await?;

        let load = Load::start(servers.clients().await?).await?;
        drop(servers.take_owner().await?);
        load.check().await?;
        assert_eq!(pooler.sql("SHOW search_path")?, r#""$user", public"#);
        Ok(())
    })
}

#[test]
fn connections_that_were_closed_while_idle_fail_no_write() -> Test {
    run(async {
        let postgres = Postgres::start(&[])?;
        let node = Node::start(serve(&postgres.url(), ENDLESS_LEASE)).await?;
        mark(&node).await?;
        let epochs = "SELECT sum(epoch) FROM anabranch.shards";
        until(async || Ok(postgres.sql(epochs)? == "3")).await?;

        // This does what a proxy's idle time-out does, to all but the busy connections.
        let others = "FROM pg_stat_activity WHERE application_name LIKE 'anabranch %'
            AND query NOT LIKE '%servers%' AND query NOT LIKE '%FROM shards%'
            AND query NOT LIKE '%ROLLBACK%' AND query <> ''";
        until(async || {
            let idle = "state = 'idle' AND state_change < now() - interval '600 ms'";
            postgres.sql(&format!("SELECT pg_terminate_backend(pid) {others} AND {idle}"))?;
            Ok(postgres.sql(&format!("SELECT count(*) {others}"))? == "0")
        })
        .await?;

        let large =
            format!(r#"{{"stream": "s", "entries": [{{"data": "{}"}}]}}"#, "x".repeat(30_000));
        let packed =
            "SELECT count(*) > 0 FROM anabranch.packed WHERE position('marker' IN key) > 0";
        until(async || {
            let reply = node.http("POST /v1/append", "", &large).await?;
            assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
            Ok(postgres.sql(packed)? == "t")
        })
        .await?;
        assert_eq!(postgres.sql(epochs)?, "3");
        Ok(())
    })
}
