-- Takes a schema from version 1 to version 2, after which no server of version 1 can use it.

-- A server that joins from here on waits for this lock, and is then refused for the new column.
LOCK TABLE servers;
DO $$ BEGIN
    IF EXISTS (SELECT FROM servers) THEN
        RAISE 'a server of an earlier release has just joined it: stop every such server first';
    END IF;
END $$;
ALTER TABLE servers ADD COLUMN version int NOT NULL;

-- A server that was frozen may wake up about to take or write a shard, at the epoch that it knew.
UPDATE shards SET owner = NULL, epoch = epoch + 1;

-- As in schema.sql. This comes before the update, since the tables may be in a publication already.
ALTER TABLE layout REPLICA IDENTITY FULL;
ALTER TABLE journal REPLICA IDENTITY FULL;
ALTER TABLE packed REPLICA IDENTITY FULL;

UPDATE layout SET version = 2;
