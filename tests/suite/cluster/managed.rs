//! Databases that someone else has set up: their publications, defaults, limits and URLs.

use anabranch::Client;
use futures::future::try_join_all;

use super::load::Load;
use super::servers::{ENDLESS_LEASE, Node, mark, serve};
use super::until;
use crate::harness::*;

#[test]
fn a_publication_of_all_tables_stops_nothing_whether_it_is_made_before_or_after() -> Test {
    run(async {
        let postgres = Postgres::start(&["wal_level=logical"])?;
        let store = |schema| format!("{}?schema={schema}", postgres.url());
        let before = Node::start(serve(&store("before"), ENDLESS_LEASE)).await?;
        postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES")?;
        let after = Node::start(serve(&store("after"), ENDLESS_LEASE)).await?;
        for node in [before, after] {
            Load::start(vec![Client::connect(&node.url).await?]).await?.check().await?;
        }
        let tables =
            postgres.sql("SELECT schemaname || '.' || tablename FROM pg_publication_tables")?;
        assert_eq!(tables.lines().count(), 12);
        for table in tables.lines() {
            postgres.sql(&format!("DELETE FROM {table} WHERE false"))?;
        }
        Ok(())
    })
}

#[test]
fn a_roles_time_outs_and_defaults_do_not_apply_to_a_servers_writes() -> Test {
    run(async {
        let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
        let role = schema_of(&store);
        postgres.sql(&format!("CREATE ROLE {role} LOGIN; CREATE SCHEMA AUTHORIZATION {role}"))?;
        let mut settings = vec![
            ("statement_timeout", "20s", "0"),
            ("lock_timeout", "20s", "1min"),
            ("idle_in_transaction_session_timeout", "20s", "10s"),
            ("default_transaction_isolation", "serializable", "read committed"),
            ("synchronous_commit", "off", "on"),
            ("exit_on_error", "on", "off"),
            ("enable_indexscan", "off", "on"),
            ("search_path", "public", role),
        ];
        // PostgreSQL 13 has no such setting.
        if !postgres.sql("SELECT current_setting('idle_session_timeout', true)")?.is_empty() {
            settings.push(("idle_session_timeout", "20s", "0"));
        }
        for (name, given, _) in &settings {
            postgres.sql(&format!("ALTER ROLE {role} SET {name} = '{given}'"))?;
        }
        let store = store.replace("postgres@", &format!("{role}@"));
        let node = Node::start(serve(&store, ENDLESS_LEASE)).await?;

        let shown = settings.iter().map(|(name, ..)| format!("current_setting('{name}')"));
        let shown = Vec::from_iter(shown).join(", ");
        postgres.sql(&format!(
            "SET ROLE {role}; SET search_path = {role}; CREATE TABLE seen (settings text);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                INSERT INTO seen VALUES (concat_ws(',', {shown})); RETURN NULL;
            END $$;
            CREATE TRIGGER note AFTER INSERT ON journal EXECUTE FUNCTION note()"
        ))?;
        mark(&node).await?;
        let seen = postgres.sql(&format!("SELECT DISTINCT settings FROM {role}.seen"))?;
        assert_eq!(seen, Vec::from_iter(settings.iter().map(|(.., wanted)| *wanted)).join(","));
        Ok(())
    })
}

#[test]
fn a_read_only_default_is_refused_by_name_at_the_start_and_fails_health_later() -> Test {
    run(async {
        let postgres = Postgres::start(&[])?;
        let node = Node::start(serve(&postgres.url(), ENDLESS_LEASE)).await?;
        mark(&node).await?;
        postgres.sql("ALTER SYSTEM SET default_transaction_read_only = on")?;
        postgres.sql("SELECT pg_reload_conf()")?;
        node.until_health(503).await?;
        let said = refusal(serve(&postgres.url(), "")).await?;
        assert!(said.contains("default_transaction_read_only is on"), "{said}");

        postgres.sql("ALTER SYSTEM RESET ALL")?;
        postgres.sql("SELECT pg_reload_conf()")?;
        assert_eq!(mark(&node).await?, 2);
        Ok(())
    })
}

#[test]
fn a_role_with_few_connections_fails_no_call() -> Test {
    run(async {
        let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
        let role = schema_of(&store);
        postgres.sql(&format!(
            "CREATE ROLE {role} LOGIN CONNECTION LIMIT 6; CREATE SCHEMA AUTHORIZATION {role}"
        ))?;
        let store = store.replace("postgres@", &format!("{role}@"));
        let node = Node::start(serve(&store, "--lease 1h")).await?;
        let append = async |namespace: String| {
            let request = format!("POST /v1/append?namespace={namespace}");
            let body = r#"{"stream": "s", "entries": [{"data": 1}]}"#;
            let reply = node.http(&request, "", body).await?;
            assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
            anyhow::Ok(())
        };
        let open = format!("SELECT count(*) FROM {role}.shards WHERE owner IS NOT NULL");
        until(async || Ok(postgres.sql(&open)? == "12")).await?;

        // The lock makes the commits of all shards want a connection at once.
        let lock = postgres.hold(&format!("LOCK {role}.journal IN SHARE MODE"))?;
        let unlock = async {
            let used = format!("SELECT count(*) FROM pg_stat_activity WHERE usename = '{role}'");
            let waiting = format!("{used} AND wait_event_type = 'Lock'");
            until(async || Ok(postgres.sql(&used)? == "6" && postgres.sql(&waiting)? != "0"))
                .await?;
            drop(lock);
            Ok(())
        };
        tokio::try_join!(try_join_all(numbers(0..40).into_iter().map(append)), unlock)?;
        Ok(())
    })
}

#[test]
fn a_database_without_fsync_is_used_only_if_its_url_vouches_for_it() -> Test {
    run(async {
        let postgres = Postgres::start(&["fsync=off", "full_page_writes=off"])?;
        refused!(Client::postgres(&postgres.url()).await, Unusable, "durability=provider");
        let node = Node::start(serve(&format!("{}?durability=provider", postgres.url()), ""));
        assert_eq!(mark(&node.await?).await?, 1);
        Ok(())
    })
}

#[test]
fn certificates_are_checked_and_presented_as_the_url_says() -> Test {
    run(async {
        let mut postgres = Postgres::create(&[
            "ssl=on",
            "ssl_cert_file=../server.pem",
            "ssl_key_file=../server.key",
            "ssl_ca_file=../ca.pem",
        ])?;
        let (folder, strangers) = (postgres.folder().to_owned(), tempfile::tempdir()?);
        make_certificates(&folder)?;
        make_certificates(strangers.path())?;
        let rules = "hostssl all app all cert\nhost all postgres all trust\n";
        std::fs::write(folder.join("data/pg_hba.conf"), rules)?;
        postgres.resume()?;
        postgres.sql("CREATE ROLE app LOGIN; CREATE SCHEMA anabranch AUTHORIZATION app")?;

        // The certificate is not for this name, and `hostaddr` keeps it from being looked up.
        let (port, ours, theirs) = (postgres.address.port(), folder.display(), strangers.path());
        let url = format!("postgres://app@db.invalid:{port}/postgres?hostaddr=127.0.0.1");
        let open = async |query: &str| Client::postgres(&format!("{url}&{query}")).await;
        let (root, client) = (
            format!("sslrootcert={ours}/ca.pem"),
            format!("sslcert={ours}/client.pem&sslkey={ours}/client.key"),
        );
        let wrong_root = format!("sslmode=verify-ca&sslrootcert={}/ca.pem", theirs.display());
        for query in ["sslmode=require", "sslmode=verify-ca", &wrong_root] {
            refused!(open(&format!("{query}&{client}")).await, Unavailable, "sslrootcert=FILE");
        }
        for mode in ["require", "verify-full"] {
            let query = format!("sslmode={mode}&{root}&{client}");
            refused!(open(&query).await, Unavailable, "not valid for name");
        }
        let anonymous = format!("sslmode=verify-ca&{root}");
        refused!(open(&anonymous).await, Unavailable, "client certificate");

        let client = open(&format!("{anonymous}&{client}")).await?;
        assert_eq!(client.stream("run")?.producer().append("a").await?.next, 1);
        client.close().await;
        Ok(())
    })
}

#[test]
fn target_session_attrs_chooses_among_a_primary_and_a_standby() -> Test {
    run(async {
        let primary = Postgres::start(&[])?;
        Node::start(serve(&primary.url(), "--shards 1")).await?.stop().await?;
        let standby = primary.standby()?;
        // From here on the epoch tells which of the two has answered.
        standby.sql("SELECT pg_wal_replay_pause()")?;
        until(async || Ok(standby.sql("SELECT pg_is_wal_replay_paused()")? == "t")).await?;
        primary.sql("UPDATE anabranch.shards SET epoch = 77")?;

        let epoch = async |hosts: &[&Postgres], wanted: &str| {
            let hosts: Vec<_> = hosts.iter().map(|it| it.address.to_string()).collect();
            let url =
                format!("postgres://postgres@{}?target_session_attrs={wanted}", hosts.join(","));
            let status = move || anabranch_cluster::status(&[url.parse()?]);
            tokio::task::spawn_blocking(status).await.unwrap().map(|shards| shards[0].epoch)
        };
        for wanted in ["any", "read-write", "primary"] {
            assert_eq!(epoch(&[&standby, &primary], wanted).await?, 77, "{wanted}");
            refused!(epoch(&[&standby], wanted).await, Unavailable, "it is a standby");
        }
        for wanted in ["read-only", "standby", "prefer-standby"] {
            assert_ne!(epoch(&[&primary, &standby], wanted).await?, 77, "{wanted}");
        }
        assert_eq!(epoch(&[&primary], "prefer-standby").await?, 77);
        refused!(epoch(&[&primary], "standby").await, Unavailable, "asks for a standby");
        Ok(())
    })
}
