//! The owner of a shard is killed, paused, cut off or stopped.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use anabranch::{Client, MissedTicks, Queue, ScheduleSpec, Timing};
use rustix::process::Signal;

use super::load::Load;
use super::servers::{ENDLESS_LEASE, Node, SHORT_LEASE, Servers, mark, marks, serve};
use crate::harness::*;

#[test]
fn killing_one_owner_after_another_loses_and_repeats_nothing() -> Test {
    run(async {
        let mut servers = Servers::three(&Postgres::shared().new_schema(), SHORT_LEASE).await?;
        let load = Load::start(servers.clients().await?).await?;
        for _ in 0..2 {
            servers.take_owner().await?.signal(Signal::KILL)?;
            load.goes_on().await?;
        }
        servers.spread_evenly().await?;
        load.check().await
    })
}

#[test]
fn a_schedule_has_one_job_for_each_tick_while_its_owners_are_killed() -> Test {
    run(async {
        let mut servers = Servers::three(&Postgres::shared().new_schema(), SHORT_LEASE).await?;
        let (timing, missed) = (Timing::cron("* * * * * *"), MissedTicks::All);
        let spec = ScheduleSpec { timing, missed, ..ScheduleSpec::default() };
        let mut queue = servers.clients().await?[0].queue("ticks")?.with_lease(HOUR);
        let mut expected = queue.schedule_with("s", spec).await?.next_tick;
        for kills_left in (0..3).rev() {
            for _ in 0..2 {
                assert_eq!(queue.claim(1, MINUTE).await?[0].tick(), expected);
                expected = expected.map(|tick| tick.after(SECOND));
            }
            if kills_left > 0 {
                servers.take_owner().await?.signal(Signal::KILL)?;
                queue = servers.clients().await?[0].queue("ticks")?.with_lease(HOUR);
            }
        }
        Ok(())
    })
}

#[test]
fn an_owner_that_wakes_after_its_lease_serves_nothing_stale_and_joins_again() -> Test {
    run(async {
        let mut servers = Servers::three(&Postgres::shared().new_schema(), SHORT_LEASE).await?;
        let load = Load::start(servers.clients().await?).await?;
        let owner = servers.take_owner().await?;
        mark(&owner).await?;
        owner.signal(Signal::STOP)?;
        assert_eq!(mark(&servers.nodes[0]).await?, 2);

        // This waits in its socket, so it is the first thing that the owner sees.
        let read = tokio::spawn(marks(&owner));
        load.goes_on().await?;
        owner.signal(Signal::CONT)?;
        match read.await? {
            Ok(marks) => assert_eq!(marks, 2),
            refusal => drop(refused!(refusal, Unavailable)),
        }
        servers.nodes.push(owner);
        servers.spread_evenly().await?;
        load.check().await
    })
}

#[test]
fn an_owner_that_is_cut_off_from_the_database_stops_serving_until_it_is_back() -> Test {
    run(async {
        let (postgres, mut links) = (Postgres::shared(), Vec::new());
        for _ in 0..3 {
            links.push(Proxy::start(postgres.address).await?);
        }
        let store = postgres.new_schema();
        let through = |link: &Proxy| {
            serve(&store.replace(&postgres.address.to_string(), &link.host()), SHORT_LEASE)
        };
        let mut servers = Servers::start(&[&store], links.iter().map(through)).await?;
        let load = Load::start(servers.clients().await?).await?;
        let index = servers.owner().await?;
        let (owner, link) = (servers.nodes.remove(index), &links[index]);
        mark(&owner).await?;
        link.point_at(None);
        link.stall();

        servers.owner().await?;
        assert_eq!(mark(&servers.nodes[0]).await?, 2);
        refused!(marks(&owner).await, Unavailable);
        assert!(owner.http("GET /healthz", "", "").await?.starts_with("HTTP/1.1 503"));
        load.goes_on().await?;

        link.point_at(Some(postgres.address));
        assert_eq!(mark(&owner).await?, 3);
        servers.nodes.push(owner);
        servers.spread_evenly().await?;
        load.check().await
    })
}

#[test]
fn a_transaction_that_a_dead_owner_left_open_does_not_block_the_takeover() -> Test {
    run(async {
        let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
        let mut servers = Servers::three(&store, SHORT_LEASE).await?;
        let (owner, schema) = (servers.take_owner().await?, schema_of(&store));
        mark(&owner).await?;

        let mut psql = postgres.tool("psql");
        psql.args(["-XAtq", "-d", &postgres.url()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut session = psql.spawn()?;
        writeln!(
            session.stdin.as_ref().unwrap(),
            "BEGIN; SELECT set_config('application_name', id, false) FROM {schema}.servers \
             JOIN {schema}.shards ON owner = id WHERE address = '{}' FOR SHARE OF shards;",
            owner.url
        )?;
        BufReader::new(session.stdout.as_mut().unwrap()).read_line(&mut String::new())?;
        owner.signal(Signal::KILL)?;
        assert_eq!(mark(&servers.nodes[0]).await?, 2);
        session.wait()?;
        Ok(())
    })
}

#[test]
fn a_write_is_refused_once_the_epoch_has_moved_though_the_lease_seems_good() -> Test {
    run(async {
        let (postgres, store) = (Postgres::shared(), Postgres::shared().new_schema());
        let (node, schema) = (Node::start(serve(&store, ENDLESS_LEASE)).await?, schema_of(&store));
        mark(&node).await?;
        postgres.sql(&format!("UPDATE {schema}.shards SET epoch = epoch + 1"))?;
        let append = r#"{"stream": "marker", "entries": [{"data": 1}]}"#;
        let reply = node.http("POST /v1/append", "", append).await?;
        assert!(reply.contains("the shard has another owner"), "{reply}");
        assert_eq!(mark(&node).await?, 2);
        Ok(())
    })
}

#[test]
fn servers_that_stop_and_start_hand_over_with_no_error_for_a_caller_that_never_retries() -> Test {
    run(async {
        let store = Postgres::shared().new_schema();
        let mut servers = Servers::three(&store, ENDLESS_LEASE).await?;
        let load = Load::start(servers.clients().await?).await?;
        let mut owner = servers.take_owner().await?;
        let roll = async {
            owner.stop().await?;
            let newcomer = Node::start(serve(&store, ENDLESS_LEASE)).await?;
            let is_held = |shard: &anabranch_cluster::ShardStatus| {
                shard.server.as_ref() == Some(&newcomer.url)
            };
            super::until(async || Ok(servers.status().await?.iter().any(is_held))).await?;
            load.goes_on().await?;
            Test::Ok(newcomer)
        };
        let append_for_ever = async {
            for offset in 0.. {
                let append = r#"{"stream": "plain", "entries": [{"data": 1}]}"#;
                let reply = servers.nodes[0].http("POST /v1/append", "", append).await?;
                assert!(reply.contains(&format!(r#""first":{offset},"#)), "{reply}");
            }
            Test::Ok(())
        };
        let _newcomer = tokio::select! {
            newcomer = roll => newcomer?,
            failed = append_for_ever => return failed,
        };
        load.check().await
    })
}

#[test]
fn the_owners_refusal_at_a_limit_is_passed_on_at_once() -> Test {
    run(async {
        let flags = format!("{ENDLESS_LEASE} --max-follows 1");
        let mut servers = Servers::three(&Postgres::shared().new_schema(), &flags).await?;
        let owner = servers.take_owner().await?;
        mark(&owner).await?;
        let mut first = Client::connect(&owner.url).await?.stream("marker")?.follow();
        first.try_next().await?;
        let reply = servers.nodes[0].http("GET /v1/follow?stream=marker", "", "").await?;
        assert!(reply.contains("max-follows"), "{reply}");
        Ok(())
    })
}
