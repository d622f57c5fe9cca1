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
    renewed timestamptz NOT NULL DEFAULT now()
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
