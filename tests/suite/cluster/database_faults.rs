//! The database restarts, fails over, or leaves a commit in doubt.

use anabranch::{Client, FollowOptions};

use super::load::Load;
use super::servers::{ENDLESS_LEASE, Node, SHORT_LEASE, Servers, mark, marks, serve};
use super::until;
use crate::harness::*;

/// The second is for the servers to override.
const SYNCHRONOUS: [&str; 2] = ["synchronous_standby_names=*", "synchronous_commit=off"];

/// Through proxies, since the port of a database that is down may become another test's.
fn url(hosts: &[&Proxy]) -> String {
    let hosts: Vec<_> = hosts.iter().map(|proxy| proxy.host()).collect();
    format!("postgres://postgres@{}/postgres", hosts.join(","))
}

#[test]
fn a_crash_and_restart_of_the_database_loses_and_repeats_nothing() -> Test {
    run(async {
        let mut postgres = Postgres::start(&["synchronous_commit=off"])?;
        let link = Proxy::start(postgres.address).await?;
        let servers = Servers::three(&url(&[&link]), SHORT_LEASE).await?;
        let load = Load::start(servers.clients().await?).await?;
        link.point_at(None);
        postgres.crash();
        postgres.resume()?;
        link.point_at(Some(postgres.address));
        load.check().await
    })
}

#[test]
fn the_promotion_of_a_synchronous_standby_loses_and_repeats_nothing() -> Test {
    run(async {
        let mut primary = Postgres::start(&SYNCHRONOUS)?;
        let standby = primary.standby()?;
        let links = [Proxy::start(primary.address).await?, Proxy::start(standby.address).await?];
        let servers = Servers::three(&url(&[&links[0], &links[1]]), SHORT_LEASE).await?;
        let load = Load::start(servers.clients().await?).await?;
        links[0].point_at(None);
        primary.crash();
        standby.sql("SELECT pg_promote()")?;
        load.check().await
    })
}

#[test]
fn a_frozen_primary_hides_no_promoted_standby_and_is_not_used_again_when_it_wakes() -> Test {
    run(async {
        let primary = Postgres::start(&SYNCHRONOUS)?;
        let standby = primary.standby()?;
        let store = format!("postgres://postgres@{},{}", primary.address, standby.address);
        let node = Node::start(serve(&store, "--lease 2s --shards 1")).await?;
        assert_eq!(mark(&node).await?, 1);

        let frozen = primary.freeze()?;
        node.until_health(503).await?;
        standby.sql("SELECT pg_promote()")?;
        node.until_health(200).await?;
        assert_eq!(mark(&node).await?, 2);

        // Both now take writes, and the one that lacks the second mark is listed first.
        drop(frozen);
        assert_eq!(primary.sql("SELECT pg_is_in_recovery()")?, "f");
        let newcomer = Node::start(serve(&store, "--lease 2s")).await?;
        assert_eq!(mark(&newcomer).await?, 3);
        Ok(())
    })
}

#[test]
fn a_commit_that_no_standby_has_is_neither_acknowledged_nor_shown() -> Test {
    run(async {
        let primary = Postgres::start(&SYNCHRONOUS)?;
        let mut standby = primary.standby()?;
        let node = Node::start(serve(&primary.url(), "--lease 1h --shards 1")).await?;
        mark(&node).await?;
        standby.crash();

        let body = r#"{"stream": "marker", "entries": [{"data": 1}],
            "producer": {"id": "p", "attempt": 1, "sequence": 0}}"#;
        let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        let is_waiting = async || Ok(primary.sql(&format!("SELECT count(*) {waiting}"))? != "0");
        let cancel = async {
            until(is_waiting).await?;
            assert_eq!(marks(&node).await?, 1);
            primary.sql(&format!("SELECT pg_cancel_backend(pid) {waiting}"))
        };
        let (reply, _) = tokio::try_join!(node.http("POST /v1/append", "", body), cancel)?;
        assert!(reply.contains("may or may not have landed"), "{reply}");

        // The primary now shows the write, but the shard cannot be taken again without a standby.
        let read = tokio::spawn(marks(&node));
        until(is_waiting).await?;
        assert!(!read.is_finished());
        standby.resume()?;
        assert_eq!(read.await??, 2);
        let reply = node.http("POST /v1/append", "", body).await?;
        assert!(reply.contains(r#""duplicate":true"#), "{reply}");
        Ok(())
    })
}

#[test]
fn after_a_failover_that_lost_commits_the_owner_goes_on_from_what_is_left() -> Test {
    run(async {
        let mut primary = Postgres::start(&[])?;
        let link = Proxy::start(primary.address).await?;
        let node = Node::start(serve(&url(&[&link]), ENDLESS_LEASE)).await?;
        let run = Client::connect(&node.url).await?.stream("run")?;
        run.producer().append("kept").await?;
        let behind = primary.standby()?;
        behind.sql("SELECT pg_promote()")?;
        run.producer().append("lost").await?;
        let shown = items(&run, FollowOptions::default()).await?;

        link.point_at(Some(behind.address));
        primary.crash();
        assert_eq!(run.producer().append("new").await?.first, 1);
        assert_eq!(records(&run).await?, ["kept", "new"]);
        let mut resumed = run.follow_with(FollowOptions::after(shown[1].position.clone()));
        refused!(resumed.try_next().await, BadPosition);
        Ok(())
    })
}
