-- One row: this database's part in its cluster.
CREATE TABLE layout (
    version int NOT NULL,
    cluster text NOT NULL,
    shards int NOT NULL,
    databases int NOT NULL,
    number int NOT NULL,
    -- 'setting up', 'importing' or 'ready'.
    stage text NOT NULL
);

-- A row is a lease. It has run out once its beat has stood still for lease_ms.
CREATE TABLE servers (
    id text PRIMARY KEY,
    seniority bigint GENERATED ALWAYS AS IDENTITY,
    -- None for a program that has opened the database by itself.
    address text,
    -- Keyed hashes of the cluster's id. Empty for a server that has no such key.
    secret_fingerprint bytea NOT NULL,
    push_key_fingerprint bytea NOT NULL,
    lease_ms bigint NOT NULL,
    beat bigint NOT NULL,
    -- It is stopping, or cannot open shards.
    leaving bool NOT NULL DEFAULT false,
    -- Only shown. No rule depends on a wall clock.
    renewed timestamptz NOT NULL DEFAULT now(),
    -- The schema version that the server speaks. Having no default, it keeps out those of version 1.
    version int NOT NULL
);

-- A shard is free unless its owner is among the servers.
CREATE TABLE shards (
    shard int PRIMARY KEY,
    epoch bigint NOT NULL DEFAULT 0,
    owner text
);

-- A key can be longer than an index entry. So the index holds its head, which gives the order,
-- and a digest that tells apart the long keys that share a head.
CREATE OR REPLACE FUNCTION key_head(key bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS 'SELECT substr(key, 1, 2048)';

CREATE OR REPLACE FUNCTION key_digest(key bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$SELECT CASE WHEN length(key) > 2048 THEN sha256(key) ELSE '' END$$;

-- The engine's two key spaces.
CREATE TABLE journal (
    shard int NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL
);
CREATE UNIQUE INDEX ON journal (shard, key_head(key), key_digest(key));
-- Compressing would cost the commit path more than it saves.
ALTER TABLE journal ALTER value SET STORAGE EXTERNAL;
CREATE TABLE packed (LIKE journal INCLUDING INDEXES INCLUDING STORAGE);

-- Every row of the journal is soon deleted. Vacuum must keep up, and never lock it to shrink it.
ALTER TABLE journal SET (
    autovacuum_vacuum_cost_delay = 0, toast.autovacuum_vacuum_cost_delay = 0,
    vacuum_truncate = false, toast.vacuum_truncate = false
);

-- In a publication, a table with no primary key refuses updates and deletes unless its whole row
-- identifies it. An index on expressions cannot serve. This costs nothing below wal_level = logical.
ALTER TABLE layout REPLICA IDENTITY FULL;
ALTER TABLE journal REPLICA IDENTITY FULL;
ALTER TABLE packed REPLICA IDENTITY FULL;
