//! Servers that must not be given shards.

use super::servers::{ENDLESS_LEASE, Node, Servers, mark, marks, serve};
use super::until;
use crate::harness::*;

/// A refusal needs the other server to keep its lease, on a busy machine too.
const STEADY_LEASE: &str = "--lease 5s --shards 3";

#[test]
fn a_server_does_not_join_a_cluster_that_has_replaced_its_own() -> Test {
    run(async {
        for shards in [2, 3, 5] {
            let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
            let schema = schema_of(&store);
            let mut old = Node::start(serve(&store, ENDLESS_LEASE)).await?;
            mark(&old).await?;
            // The server's own statements can deadlock with it.
            until(async || Ok(postgres.sql(&format!("DROP SCHEMA {schema} CASCADE")).is_ok()))
                .await?;
            let new = Node::start(serve(&store, &format!("--shards {shards}"))).await?;
            assert_eq!(mark(&new).await?, 1);

            let cause = "no longer holds the cluster";
            until(async || Ok(marks(&old).await.is_err_and(|it| it.message().contains(cause))))
                .await?;
            old.until_health(503).await?;
            assert_eq!(postgres.sql(&format!("SELECT address FROM {schema}.servers"))?, new.url);
            old.stop().await?;
        }
        Ok(())
    })
}

#[test]
fn a_server_with_too_few_connections_leaves_its_shards_to_the_others_until_it_has_more() -> Test {
    run(async {
        let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
        let schema = schema_of(&store);
        let sound = Node::start(serve(&store, ENDLESS_LEASE)).await?;
        postgres.sql(&format!(
            "CREATE ROLE {schema} LOGIN CONNECTION LIMIT 2;
            GRANT ALL ON SCHEMA {schema} TO {schema};
            GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {schema}"
        ))?;
        let limited = store.replace("postgres@", &format!("{schema}@"));
        let starved = Node::start(serve(&limited, ENDLESS_LEASE)).await?;
        starved.until_health(503).await?;

        let mut servers = Servers::start(&[&store], std::iter::empty()).await?;
        servers.nodes.push(sound);
        servers.spread_evenly().await?;
        assert_eq!(mark(&starved).await?, 1);

        postgres.sql(&format!("ALTER ROLE {schema} CONNECTION LIMIT -1"))?;
        starved.until_health(200).await?;
        let url = Some(&starved.url);
        until(async || Ok(servers.status().await?.iter().any(|it| it.server.as_ref() == url))).await
    })
}

#[test]
fn a_server_with_other_secrets_is_refused_until_all_the_rest_have_stopped() -> Test {
    run(async {
        for variable in ["ANABRANCH_SECRET", "ANABRANCH_PUSH_KEY"] {
            let store = Postgres::shared().new_schema();
            let command = |letter: Option<&str>| {
                let mut command = serve(&store, STEADY_LEASE);
                command.envs(letter.map(|letter| (variable, letter.repeat(32))));
                command
            };
            let mut first = Node::start(command(Some("a"))).await?;
            for (letter, cause) in [(Some("b"), "has another"), (None, "has an")] {
                let said = refusal(command(letter)).await?;
                assert!(said.contains(&format!("{cause} {variable}")), "{said}");
                assert!(said.contains("stop every server"), "{said}");
            }
            first.stop().await?;
            Node::start(command(Some("b"))).await?;
        }
        Ok(())
    })
}

#[test]
fn a_server_is_refused_the_address_of_a_live_one_and_gets_that_of_a_dead_one() -> Test {
    run(async {
        let store = Postgres::shared().new_schema();
        let first = Node::start(serve(&store, STEADY_LEASE)).await?;
        let flags = format!("{STEADY_LEASE} --advertise {}", first.url);
        let said = refusal(serve(&store, &flags)).await?;
        assert!(said.contains("--advertise URL of its own"), "{said}");

        first.signal(rustix::process::Signal::KILL)?;
        assert_eq!(mark(&Node::start(serve(&store, &flags)).await?).await?, 1);
        Ok(())
    })
}
