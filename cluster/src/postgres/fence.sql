-- Locks the shard if it is still at this epoch, and says whether it is. Every write begins with
-- this, so a new owner waits for the writes that have passed the check, and no later one lands.
CREATE OR REPLACE FUNCTION lock_shard(_shard int, _epoch bigint) RETURNS bool
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM shards WHERE shard = _shard AND epoch = _epoch FOR SHARE;
    RETURN FOUND;
END $$;
