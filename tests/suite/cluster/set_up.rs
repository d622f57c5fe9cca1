//! What a database must be like, several databases, and the embedded client.

use anabranch::{Client, FollowOptions};

use super::hook::Hook;
use super::servers::{ENDLESS_LEASE, Node, SHORT_LEASE, Servers, mark, marks, serve};
use super::until;
use crate::harness::*;

#[test]
fn a_database_that_could_lose_commits_is_refused_at_the_start_and_later() -> Test {
    run(async {
        let postgres = Postgres::start(&[])?;
        let node = Node::start(serve(&postgres.url(), SHORT_LEASE)).await?;
        for setting in ["fsync", "full_page_writes"] {
            mark(&node).await?;
            postgres.sql(&format!("ALTER SYSTEM SET {setting} = off"))?;
            postgres.sql("SELECT pg_reload_conf()")?;
            let cause = format!("{setting} is off");
            until(async || Ok(marks(&node).await.is_err_and(|it| it.message().contains(&cause))))
                .await?;
            assert!(refusal(serve(&postgres.url(), "")).await?.contains(&cause));
            postgres.sql("ALTER SYSTEM RESET ALL")?;
            postgres.sql("SELECT pg_reload_conf()")?;
        }
        Ok(())
    })
}

#[test]
fn an_ordinary_role_connects_over_tls_only_to_a_database_that_it_can_verify() -> Test {
    run(async {
        let tls = ["ssl=on", "ssl_cert_file=../server.pem", "ssl_key_file=../server.key"];
        let mut postgres = Postgres::create(&tls)?;
        make_certificates(postgres.folder())?;
        let rules = "hostssl all app all scram-sha-256\nhost all postgres all trust\n";
        std::fs::write(postgres.folder().join("data/pg_hba.conf"), rules)?;
        postgres.resume()?;
        postgres.sql(
            "CREATE ROLE app LOGIN PASSWORD 'p@ss'; CREATE SCHEMA anabranch AUTHORIZATION app",
        )?;

        let url = format!("postgres://app:p%40ss@{}/postgres", postgres.address);
        refused!(Client::postgres(&url).await, Unavailable, "no encryption");
        let unknown_issuer = Client::postgres(&format!("{url}?sslmode=require")).await;
        refused!(unknown_issuer, Unavailable, "certificate");
        let trusting = format!("{url}?sslrootcert={}/ca.pem", postgres.folder().display());
        let client = Client::postgres(&trusting).await?;
        assert_eq!(client.stream("run")?.producer().append("a").await?.next, 1);
        client.close().await;
        Ok(())
    })
}

#[test]
fn shards_are_spread_over_several_databases_and_a_wrong_list_of_them_is_refused() -> Test {
    run(async {
        let postgres = Postgres::shared();
        let [a, b] = ["first", "second"].map(|name| {
            postgres.sql(&format!("CREATE DATABASE {name}")).unwrap();
            format!("postgres://postgres@{}/{name}", postgres.address)
        });
        let lists = [(&a, &b), (&b, &a), (&a, &b)];
        let commands = lists.iter().map(|(x, y)| serve(x, &format!("--store {y} --shards 6")));
        let servers = Servers::start(&[&a, &b], commands).await?;
        let clients = servers.clients().await?;
        for name in numbers(0..20) {
            clients[0].namespace(&name)?.stream("run")?.producer().append(&name).await?;
            assert_eq!(records(&clients[1].namespace(&name)?.stream("run")?).await?, [name]);
        }

        let status = anabranch(&format!("cluster status --json --store {b} --store {a}")).output();
        let lines = String::from_utf8(status.await?.stdout)?;
        let shards = |word: &str| lines.lines().filter(|line| line.contains(word)).count();
        assert_eq!([shards("/first"), shards("/second"), shards(&servers.nodes[2].url)], [3, 3, 2]);

        for (flags, cause) in [
            (format!("--store {a}"), "is one of 2"),
            (format!("--store {a} --store {a}"), "given twice"),
            (format!("--store {a} --store {}", postgres.new_schema()), "holds no part"),
            (format!("--store {a} --store {b} --shards 8"), "has 6 shards"),
            (format!("--store {a} --store {b} --data folder"), "not both"),
            ("--shards 8".into(), "--store"),
        ] {
            let said = refusal(anabranch(&format!("serve {flags}"))).await?;
            assert!(said.contains(cause), "{flags}: {said}");
        }
        Ok(())
    })
}

#[test]
fn a_set_up_that_stopped_midway_can_be_run_again() -> Test {
    run(async {
        let postgres = Postgres::shared();
        let stores = [postgres.new_schema(), postgres.new_schema()];
        let mut schemas = stores.each_ref().map(|store| schema_of(store));
        schemas.sort_unstable();
        let [first, second] = schemas;
        postgres.sql(&format!("CREATE ROLE {first} LOGIN; CREATE SCHEMA AUTHORIZATION {first}"))?;
        let list = stores.join(" ").replace("postgres@", &format!("{first}@"));
        let said = refusal(serve(&list, "")).await?;
        assert!(said.contains("permission denied"), "{said}");
        assert_eq!(postgres.sql(&format!("SELECT stage FROM {first}.layout"))?, "setting up");

        postgres.sql(&format!("CREATE SCHEMA {second} AUTHORIZATION {first}"))?;
        for marks in [1, 2] {
            let mut node = Node::start(serve(&list, ENDLESS_LEASE)).await?;
            assert_eq!(mark(&node).await?, marks);
            node.stop().await?;
            postgres.sql(&format!("UPDATE {second}.layout SET stage = 'setting up'"))?;
        }
        Ok(())
    })
}

#[test]
fn a_database_url_in_the_wrong_place_is_refused_without_its_password() -> Test {
    run(async {
        let place = format!("{}/postgres", Postgres::shared().address);
        let url = format!("postgres://postgres:hunter2@{place}");
        for (words, cause) in [
            (format!("cluster status --store {url},{url}"), "second ://"),
            (format!("cluster status --store {url} {url}"), "given twice"),
            (format!("cluster status --store postgres://postgres:my@hunter2@{place}"), "%40"),
            (format!("append run --url {url}"), "not a server's URL"),
            (format!("append run --url postgres://u:hunter2,@{place}"), "not a server's URL"),
            (format!("append run --url http://u:hunter2@{place}"), "not a server's URL"),
            (format!("serve --data {url}"), "--store"),
        ] {
            let said = refusal(anabranch(&words)).await?;
            assert!(said.contains(cause) && !said.contains("hunter2"), "{words}: {said}");
        }
        Ok(())
    })
}

#[test]
fn a_push_queue_is_refused_with_the_name_of_the_setting_if_the_servers_have_no_push_key() -> Test {
    run(async {
        let node = Node::start(serve(&Postgres::shared().new_schema(), ENDLESS_LEASE)).await?;
        let queue = Client::connect(&node.url).await?.queue("mail")?;
        let error = Hook::of(&queue).await.map(drop).unwrap_err().downcast::<anabranch::Error>()?;
        refused!(Err::<(), _>(error), Invalid, "ANABRANCH_PUSH_KEY");
        Ok(())
    })
}

#[test]
fn a_backup_asks_the_first_of_several_servers_and_leaves_no_folder_when_refused() -> Test {
    run(async {
        let node = Node::start(serve(&Postgres::shared().new_schema(), ENDLESS_LEASE)).await?;
        let (parent, url) = (tempfile::tempdir()?, &node.url);
        let folder = parent.path().join("backup");
        let said =
            refusal(anabranch(&format!("backup {} --url {url},{url}", folder.display()))).await?;
        assert!(said.contains("no backup: ") && !folder.exists(), "{said}");
        Ok(())
    })
}

/// On one thread, which a store that needed its caller's runtime would block for ever.
#[tokio::test]
async fn an_embedded_client_has_its_database_to_itself_and_a_server_can_go_on_from_it() -> Test {
    let store = Postgres::shared().new_schema();
    let client = Client::postgres(&store).await?;
    client.stream("marker")?.producer().append("mark").await?;
    refused!(Client::postgres(&store).await, Unusable, "in use by a program");
    client.close().await;

    let node = Node::start(serve(&store, "")).await?;
    assert_eq!(mark(&node).await?, 2);
    refused!(Client::postgres(&store).await, Unusable, &node.url);
    Ok(())
}

#[test]
fn names_too_long_for_an_index_entry_are_kept_apart_and_in_order() -> Test {
    run(async {
        let (store, mut random) = (Postgres::shared().new_schema(), fastrand::Rng::with_seed(4));
        let mut long = || String::from_iter((0..999).map(|_| random.alphanumeric()));
        let (namespace, stem) = (long(), [long(), long(), long()].join("/"));
        let names: Vec<_> = ('a'..='t').map(|last| format!("{stem}{last}")).collect();
        let flags = ENDLESS_LEASE.replace("20000", "1");

        let mut node = Node::start(serve(&store, &flags)).await?;
        let client = Client::connect(&node.url).await?.namespace(&namespace)?;
        for name in names.iter().rev() {
            client.stream(name)?.producer().append(&name[stem.len()..]).await?;
        }
        client.stream(&names[0])?.delete().await?;
        client.stream("later")?.producer().append("packs the rest").await?;
        node.stop().await?;

        let node = Node::start(serve(&store, &flags)).await?;
        let client = Client::connect(&node.url).await?.namespace(&namespace)?;
        let listed = client.streams(&stem).map_ok(|info| info.stream.to_string());
        assert!(listed.try_collect::<Vec<_>>().await? == names[1..]);
        assert_eq!(
            lines(&items(&client.stream(&names[5])?, FollowOptions::default()).await?),
            ["f"]
        );
        Ok(())
    })
}
