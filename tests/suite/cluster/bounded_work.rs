//! Long work in the database, which must not hold up a commit.

use anabranch::{Client, Data, StreamHandle};
use futures::future::try_join_all;

use super::servers::{Node, serve};
use super::until;
use crate::harness::*;

/// More than a server has connections.
const CROWD: u64 = 20;

struct Schema(String);

impl Schema {
    fn new() -> Schema {
        Schema(Postgres::shared().new_schema())
    }

    fn within(&self, sql: &str) -> String {
        format!("SET search_path = {}; {sql}", schema_of(&self.0))
    }

    fn sql(&self, sql: &str) -> Test<String> {
        Postgres::shared().sql(&self.within(sql))
    }

    async fn serve(&self, shards: u64) -> Test<(Node, Client)> {
        let flags = format!("--lease 1h --pack-bytes 20000 --shards {shards}");
        let node = Node::start(serve(&self.0, &flags)).await?;
        let client = Client::connect(&node.url).await?;
        Ok((node, client))
    }

    async fn becomes_true(&self, condition: &str) -> Test {
        until(async || Ok(self.sql(&format!("SELECT {condition}"))? == "t")).await
    }

    /// Waits until this many of the server's connections wait for a lock.
    async fn has_waiting(&self, connections: u64) -> Test {
        self.becomes_true(&format!(
            "count(*) >= {connections} FROM pg_stat_activity
            WHERE wait_event_type = 'Lock' AND application_name IN (SELECT id FROM servers)"
        ))
        .await
    }
}

/// Appends enough for a pack, of bytes that do not compress.
async fn append_a_pack(stream: &StreamHandle, seed: u64) -> Test {
    let mut bytes = vec![0; 30_000];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    stream.producer().append(Data::binary(bytes)).await?;
    Ok(stream.producer().append("starts the pack").await.map(drop)?)
}

#[test]
fn a_commit_waits_for_no_connection_while_packs_are_stuck() -> Test {
    run(async {
        let schema = Schema::new();
        let (_node, client) = schema.serve(CROWD).await?;
        let mut by_shard = std::collections::BTreeMap::new();
        for name in numbers(0..1_000) {
            by_shard.insert(anabranch_cluster::shard_of(&name.parse()?, CROWD as usize), name);
        }
        let stream = |name| client.namespace(name)?.stream("run");
        let streams = by_shard.values().map(stream).collect::<Result<Vec<_>, _>>()?;
        try_join_all(streams.iter().map(|it| it.producer().append("opens the shard"))).await?;

        let _lock = Postgres::shared().hold(&schema.within("LOCK packed IN SHARE MODE"))?;
        try_join_all(streams.iter().map(|stream| append_a_pack(stream, 1))).await?;
        schema.has_waiting(4).await?;
        assert_eq!(streams[0].producer().append("commits").await?.first, 3);
        Ok(())
    })
}

#[test]
fn a_commit_waits_for_no_connection_while_replays_are_stuck() -> Test {
    run(async {
        let schema = Schema::new();
        let (mut node, client) = schema.serve(1).await?;
        for seed in 0..4 {
            append_a_pack(&client.stream("old")?, seed).await?;
        }
        node.stop().await?;
        let (_node, client) = schema.serve(1).await?;
        let (old, new) = (client.stream("old")?, client.stream("new")?);
        old.info().await?;

        // A scan now waits for the table `gate` if it comes upon a large row, as only replays do.
        schema.sql(
            "CREATE TABLE gate (); ALTER FUNCTION packed_scan RENAME TO ungated_scan;
            CREATE FUNCTION packed_scan(int, bytea, bytea, bigint, bigint)
            RETURNS TABLE (_key bytea, _value bytea) LANGUAGE plpgsql AS $$ BEGIN
                FOR _key, _value IN SELECT * FROM ungated_scan($1, $2, $3, $4, $5) LOOP
                    IF length(_value) > 20000 THEN PERFORM FROM gate; END IF;
                    RETURN NEXT;
                END LOOP;
            END $$",
        )?;
        let lock = Postgres::shared().hold(&schema.within("LOCK gate"))?;
        let replays = try_join_all((0..CROWD).map(|_| records(&old)));
        let commit = async {
            schema.has_waiting(5).await?;
            // The writer has to look this stream up, since it is in no recent commit.
            assert_eq!(new.producer().append("commits").await?.first, 0);
            // Had the commit waited, it would have been for the replays to time out.
            let oldest = "SELECT max(now() - query_start) > '55 s' FROM pg_stat_activity
                WHERE application_name IN (SELECT id FROM servers) AND wait_event_type = 'Lock'";
            assert_eq!(schema.sql(oldest)?, "f");
            drop(lock);
            Ok(())
        };
        let (replays, ()) = tokio::try_join!(replays, commit)?;
        assert!(replays.iter().all(|records| records.len() == 8));
        Ok(())
    })
}

#[test]
fn a_deleted_streams_rows_hold_up_no_pack_and_the_next_owner_deletes_them() -> Test {
    run(async {
        let schema = Schema::new();
        let (node, client) = schema.serve(1).await?;
        let (gone, kept) = (client.stream("gone")?, client.stream("kept")?);
        for seed in 0..5 {
            append_a_pack(&gone, seed).await?;
        }
        let large = "FROM packed WHERE length(value) > 20000";
        schema.becomes_true(&format!("count(*) = 5 {large}")).await?;
        let keys = schema.sql(&format!("SELECT array_agg(key) {large}"))?;
        let its_rows = format!("FROM packed WHERE key = ANY ('{keys}')");

        let lock =
            Postgres::shared().hold(&schema.within(&format!("SELECT {its_rows} FOR UPDATE")))?;
        gone.delete().await?;
        for seed in 0..5 {
            append_a_pack(&kept, seed).await?;
        }
        schema.becomes_true(&format!("count(*) = 10 {large}")).await?;
        assert_eq!(schema.sql("SELECT count(*) FROM dropped")?, "1");
        drop(node);
        schema.sql("UPDATE servers SET lease_ms = 0")?;

        let (_node, client) = schema.serve(1).await?;
        assert_eq!(records(&client.stream("kept")?).await?.len(), 10);
        drop(lock);
        schema.becomes_true("NOT EXISTS (SELECT FROM dropped)").await?;
        assert_eq!(schema.sql(&format!("SELECT count(*) {its_rows}"))?, "0");
        assert_eq!(schema.sql(&format!("SELECT count(*) {large}"))?, "5");

        // A range that is dropped later wakes the same owner.
        client.stream("kept")?.delete().await?;
        client.stream("last")?.producer().append(filler(30_000)).await?;
        schema.becomes_true(&format!("count(*) <= 1 {large}")).await
    })
}

#[test]
fn a_step_of_deletion_is_fenced_and_bounded_and_takes_only_its_ranges_of_its_shard() -> Test {
    run(async {
        let schema = Schema::new();
        schema.serve(2).await?.0.stop().await?;
        // Of the keys 0 to 99, the ranges take 10 to 39, none, 50, and 60 to 69.
        schema.sql(
            "TRUNCATE packed; UPDATE shards SET epoch = 7;
            INSERT INTO packed SELECT shard, int4send(key), '0123456789'
            FROM generate_series(0, 1) shard, generate_series(0, 99) key;
            SELECT packed_write(0, 7, array_agg(int4send(a)), array_agg(int4send(b)), '{}', '{}', '{}')
            FROM (VALUES (10, 40), (200, 300), (50, 51), (60, 70)) ranges (a, b)",
        )?;
        let step = |epoch: u64, rows: u64, bytes: u64| {
            schema.sql(&format!("SELECT packed_reclaim(0, {epoch}, 0, {rows}, {bytes})"))?;
            schema.sql("SELECT 200 - count(*), (SELECT count(*) FROM dropped) FROM packed")
        };
        assert_eq!(step(6, 1_000, 1_000)?, "0|4");
        assert_eq!(step(7, 12, 1_000)?, "12|4");
        assert_eq!(step(7, 1_000, 25)?, "15|4");
        assert_eq!(step(7, 15, 1_000)?, "30|3");
        assert_eq!(step(7, 3, 1_000)?, "32|1");
        assert_eq!(step(7, 1_000, 1_000)?, "41|0");
        let left = "SELECT sum(get_byte(key, 3)) FROM packed WHERE shard = 0";
        let kept = (0..10).chain(40..50).chain(51..60).chain(70..100);
        assert_eq!(schema.sql(left)?, kept.sum::<u32>().to_string());
        Ok(())
    })
}
