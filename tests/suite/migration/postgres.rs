//! A cluster of schema version 1. Statements of that version stand in for its servers.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use tokio::process::Command;

use super::fixture::{Fixture, send};
use super::statements::Statements;
use crate::cluster::servers::{Node, serve, with};
use crate::cluster::until;
use crate::harness::*;

/// The fixture's two databases, restored as schemas that no other test has. Each has one shard.
struct OldCluster {
    fixture: Fixture,
    schemas: [String; 2],
}

impl OldCluster {
    fn restore() -> Test<OldCluster> {
        let (fixture, postgres) = (Fixture::unpack("postgres")?, Postgres::shared());
        let schemas = [(); 2].map(|()| schema_of(&postgres.new_schema()).to_owned());
        let dump = fs::read_to_string(fixture.path("dump.sql"))?;
        let dump = dump.replace("fixture_a", &schemas[0]).replace("fixture_b", &schemas[1]);
        fs::write(fixture.path("dump.sql"), dump)?;
        let mut psql = postgres.tool("psql");
        psql.args(["-Xq1", "-vON_ERROR_STOP=1", "-f-", "-d", &postgres.url()]);
        succeed(psql.stdin(fs::File::open(fixture.path("dump.sql"))?))?;
        Ok(OldCluster { fixture, schemas })
    }

    fn stores_at(&self, host: &str) -> String {
        let store = |schema| format!("postgres://postgres@{host}/postgres?schema={schema}");
        self.schemas.each_ref().map(store).join(" ")
    }

    fn stores(&self) -> String {
        self.stores_at(&Postgres::shared().address.to_string())
    }

    fn serve(&self, stores: &str, lease: &str) -> Test<Command> {
        // A step of the migration rewrites one pack's worth of rows, so this gives it several.
        let command = serve(stores, &format!("--lease {lease} --pack-bytes 50000 --log error"));
        Ok(with(command, "ANABRANCH_PUSH_KEY", &self.fixture.push_key()?))
    }

    async fn start(&self, lease: &str) -> Test<Node> {
        Node::start(self.serve(&self.stores(), lease)?).await
    }

    fn sql(&self, database: usize, sql: &str) -> Test<String> {
        Postgres::shared().sql(&format!("SET search_path = {}; {sql}", self.schemas[database]))
    }

    fn in_both(&self, sql: &str) -> Test<[String; 2]> {
        Ok([self.sql(0, sql)?, self.sql(1, sql)?])
    }

    /// The row's key and encoding are the same in every format.
    fn formats(&self) -> Test<[String; 2]> {
        self.in_both(r"SELECT get_byte(value, 0) FROM packed WHERE key = '#format\000'")
    }
}

/// What `pg_dump` gives for a schema, less the schema's name.
fn dump(schema: &str, flags: &[&str]) -> Test<String> {
    let postgres = Postgres::shared();
    let dump = succeed(postgres.tool("pg_dump").args(flags).args(["-n", schema, &postgres.url()]))?;
    // The lines that begin with a backslash have a random key.
    let lines: Vec<_> = dump.lines().filter(|line| !line.starts_with('\\')).collect();
    Ok(lines.join("\n").replace(schema, "SCHEMA"))
}

#[test]
fn a_cluster_of_version_1_gives_the_same_answers_and_gets_the_schema_of_a_new_one() -> Test {
    run(async {
        let old = OldCluster::restore()?;
        let status = format!("cluster status --json --store {}", old.stores());
        assert_eq!(succeed(anabranch(&status).as_std_mut())?.lines().count(), 2);
        assert_eq!(old.in_both("SELECT version FROM layout")?, ["1", "1"]);

        let (node, _other) = tokio::try_join!(old.start("1h"), old.start("1h"))?;
        until(async || Ok(old.formats()? == ["2", "2"])).await?;
        let owners = "SELECT id FROM servers JOIN shards ON owner = id";
        until(async || {
            let [first, second] = old.in_both(owners)?;
            Ok(!first.is_empty() && !second.is_empty() && first != second)
        })
        .await?;
        old.fixture.check(&node.url).await?;

        let new = Postgres::shared().new_schema();
        Node::start(serve(&new, "")).await?.stop().await?;
        assert_eq!(dump(&old.schemas[0], &["-s"])?, dump(schema_of(&new), &["-s"])?);
        Ok(())
    })
}

#[test]
fn a_cluster_of_version_1_whose_tables_are_in_a_publication_is_upgraded() -> Test {
    run(async {
        let old = OldCluster::restore()?;
        for (database, schema) in old.schemas.iter().enumerate() {
            let tables = "layout, servers, shards, journal, packed";
            old.sql(database, &format!("CREATE PUBLICATION {schema} FOR TABLE {tables}"))?;
        }
        old.in_both("UPDATE servers SET lease_ms = 0")?;
        old.fixture.check(&old.start("1h").await?.url).await?;
        assert_eq!(old.formats()?, ["2", "2"]);
        Ok(())
    })
}

#[test]
fn a_cut_at_any_write_of_a_clusters_migration_changes_no_answer() -> Test {
    run(async {
        let mut stages = Vec::new();
        for last_write in 1.. {
            let (old, link) =
                (OldCluster::restore()?, Proxy::start(Postgres::shared().address).await?);
            // This spares each round the wait for the old server's leases.
            old.in_both("UPDATE servers SET lease_ms = 0")?;
            let writes = Arc::new(AtomicUsize::new(0));
            let counted = writes.clone();
            link.cut_all_when(move || {
                let (mut statements, writes) = (Statements::default(), counted.clone());
                Box::new(move |bytes| {
                    let more = statements.count_writes(bytes);
                    writes.fetch_add(more, Ordering::SeqCst) + more >= last_write
                })
            });
            let serves_both_shards = async {
                let node = Node::start(old.serve(&old.stores_at(&link.host()), "1h")?).await?;
                for namespace in super::fixture::NAMESPACES {
                    send(&node.url, &format!("/v1/list_queues?namespace={namespace}"), None)
                        .await?;
                }
                anyhow::Ok(node)
            };
            // The server is killed when it is dropped.
            let ended = serves_both_shards.await.map(drop);
            if writes.load(Ordering::SeqCst) < last_write {
                ended?;
                break;
            }

            old.in_both("UPDATE servers SET lease_ms = 0")?;
            stages.push(
                [old.in_both("SELECT version FROM layout")?, old.formats()?].concat().concat(),
            );
            let node = old.start("1h").await?;
            old.fixture.check(&node.url).await.context(format!("a cut at write {last_write}"))?;
        }
        println!("the versions and formats after each cut: {stages:?}");
        for stage in ["1111", "2111", "2211", "2222"] {
            assert!(stages.iter().any(|it| it == stage), "no cut left {stage}: {stages:?}");
        }
        Ok(())
    })
}

#[test]
fn a_server_is_refused_while_an_old_one_is_alive_in_any_database_and_upgrades_none() -> Test {
    run(async {
        let old = OldCluster::restore()?;
        old.sql(1, "UPDATE servers SET lease_ms = 3600000")?;
        let address = old.sql(1, "SELECT address FROM servers")?;
        let renewals =
            until(async || old.sql(1, "UPDATE servers SET beat = beat + 1").map(|_| false));
        let said = tokio::select! {
            said = refusal(old.serve(&old.stores(), "1h")?) => said?,
            Err(error) = renewals => return Err(error),
        };
        assert!(said.contains(&format!("{address}, which runs an earlier release")), "{said}");
        assert_eq!(old.in_both("SELECT version FROM layout")?, ["1", "1"]);
        assert_eq!(old.formats()?, ["1", "1"]);
        Ok(())
    })
}

#[test]
fn an_old_server_that_wakes_after_the_upgrade_can_neither_join_nor_take_nor_write() -> Test {
    run(async {
        let old = OldCluster::restore()?;
        let epoch = old.sql(0, "SELECT epoch FROM shards")?;
        // The upgrade stops after the first database, so no new server has taken its shard.
        old.sql(1, "CREATE TABLE dropped ()")?;
        assert!(refusal(old.serve(&old.stores(), "1h")?).await?.contains("already exists"));
        assert_eq!(old.in_both("SELECT version FROM layout")?, ["2", "1"]);

        let join = "INSERT INTO servers
            (id, address, lease_ms, beat, secret_fingerprint, push_key_fingerprint)
            VALUES ('old', NULL, 1000, 1, '', '') ON CONFLICT (id) DO UPDATE SET beat = 2";
        assert!(old.sql(0, join).unwrap_err().to_string().contains("not-null constraint"));
        let renew = "UPDATE servers SET beat = beat + 1 RETURNING id";
        let take = format!("UPDATE shards SET owner = 'old' WHERE epoch = {epoch} RETURNING epoch");
        assert_eq!([old.sql(0, renew)?, old.sql(0, &take)?], ["", ""]);
        for space in ["journal", "packed"] {
            let write = format!(
                "SELECT {space}_write(0, {epoch}, '{{}}', '{{}}', '{{}}', '{{k}}', '{{v}}')"
            );
            assert_eq!(old.sql(0, &write)?, "f");
        }

        old.sql(1, "DROP TABLE dropped")?;
        old.fixture.check(&old.start("1h").await?.url).await
    })
}

#[test]
fn a_shard_that_is_slow_to_migrate_stays_with_its_server_which_tells_callers_to_retry() -> Test {
    run(async {
        let old = OldCluster::restore()?;
        let [first, second] = &old.schemas;
        // Every write of the migration now waits for the table `gate`.
        old.in_both(
            "CREATE TABLE gate (); CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM FROM gate; RETURN NULL; END $$;
            CREATE TRIGGER pass BEFORE INSERT ON packed EXECUTE FUNCTION pass()",
        )?;
        let lock = Postgres::shared().hold(&format!("LOCK {first}.gate, {second}.gate"))?;
        let mut node = old.start("3s").await?;
        let owned = "SELECT epoch FROM shards JOIN servers ON owner = id";
        until(async || Ok(!old.in_both(owned)?.contains(&String::new()))).await?;
        let epochs = old.in_both(owned)?;

        // The call waits for one and a half leases.
        let (status, answer) = send(&node.url, "/v1/list_queues", None).await?;
        let error = &answer[0]["error"];
        assert!(status == 503 && error["retryable"] == true, "{answer}");
        assert!(error["message"].as_str().unwrap().contains("migrated"), "{answer}");
        assert_eq!(old.in_both(owned)?, epochs);

        // A server that is told to stop leaves the rest of the migration to the next.
        node.signal(rustix::process::Signal::TERM)?;
        until(async || Ok(old.in_both("SELECT leaving FROM servers")? == ["t", "t"])).await?;
        drop(lock);
        node.exits().await?;
        old.fixture.check(&old.start("1h").await?.url).await
    })
}

#[test]
fn a_newer_schema_in_any_database_is_refused_by_name_and_nothing_is_changed() -> Test {
    run(async {
        let old = OldCluster::restore()?;
        old.sql(1, "UPDATE layout SET version = 3")?;
        let dumps = || anyhow::Ok([dump(&old.schemas[0], &[])?, dump(&old.schemas[1], &[])?]);
        let before = dumps()?;

        let folder = Fixture::unpack("stopped")?;
        let import = format!("cluster import --data {}", folder.path("data").display());
        for words in ["serve", "cluster status", &import] {
            let said = refusal(anabranch(&format!("{words} --store {}", old.stores()))).await?;
            assert!(said.contains("schema version 3") && said.contains("newer release"), "{said}");
        }
        let store = format!("{}?schema={}", Postgres::shared().url(), old.schemas[1]);
        refused!(anabranch::Client::postgres(&store).await, Unusable, "schema version 3");
        assert!(dumps()? == before, "a database has changed");
        Ok(())
    })
}

#[test]
fn an_embedded_client_upgrades_its_database_once_no_old_program_has_it() -> Test {
    run(async {
        // The first database by itself is a whole cluster for the namespace that it holds.
        let old = OldCluster::restore()?;
        old.sql(0, "UPDATE layout SET shards = 1, databases = 1")?;
        let store = format!("{}?schema={}", Postgres::shared().url(), old.schemas[0]);
        old.sql(0, "UPDATE servers SET address = NULL, lease_ms = 3600000")?;
        let renewals =
            until(async || old.sql(0, "UPDATE servers SET beat = beat + 1").map(|_| false));
        let opened = tokio::select! {
            opened = anabranch::Client::postgres(&store) => opened,
            Err(error) = renewals => return Err(error),
        };
        refused!(opened, Unusable, "a program that opened it by itself, which runs an earlier");

        old.sql(0, "DELETE FROM servers")?;
        let client = anabranch::Client::postgres(&store).await?;
        let is_there = |name: &&str| anabranch_cluster::shard_of(&name.parse().unwrap(), 2) == 0;
        let namespace = super::fixture::NAMESPACES.into_iter().find(is_there).unwrap();
        let trimmed = client.namespace(namespace)?.stream("trimmed")?;
        assert_eq!(records(&trimmed).await?, numbers(5..8));
        assert_eq!(old.formats()?[0], "2");
        client.close().await;
        Ok(())
    })
}
