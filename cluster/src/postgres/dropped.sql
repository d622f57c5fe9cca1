-- What becomes of the key ranges that a write drops.

-- The ranges of the packed space whose rows the engine no longer reads, and that are still to be
-- deleted. One range can hold gigabytes, so a pack only lists them.
CREATE TABLE dropped (
    shard int NOT NULL,
    -- A shard has one pack at a time, so its ranges become visible in the order of their ids.
    id bigint GENERATED ALWAYS AS IDENTITY,
    start_key bytea NOT NULL,
    end_key bytea NOT NULL,
    PRIMARY KEY (shard, id)
) WITH (vacuum_truncate = false);

CREATE OR REPLACE FUNCTION packed_drop(_shard int, _starts bytea[], _ends bytea[]) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO dropped (shard, start_key, end_key) SELECT _shard, unnest(_starts), unnest(_ends)
$$;

-- A range of the journal holds about one pack's worth, so it is deleted at once.
CREATE OR REPLACE FUNCTION journal_drop(_shard int, _starts bytea[], _ends bytea[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    _start bytea;
    _end bytea;
BEGIN
    FOR _start, _end IN SELECT * FROM unnest(_starts, _ends) LOOP
        DELETE FROM journal
        WHERE shard = _shard AND key_head(key) BETWEEN key_head(_start) AND key_head(_end)
            AND key >= _start AND key < _end;
    END LOOP;
END $$;

-- Deletes the rows of the oldest ranges from the id _first on, up to the row that reaches either
-- bound. An empty range counts as a row. Gives the id to go on from, or NULL if there is no range
-- or the shard has left this epoch.
CREATE OR REPLACE FUNCTION packed_reclaim(
    _shard int, _epoch bigint, _first bigint, _rows bigint, _bytes bigint
) RETURNS bigint LANGUAGE plpgsql SET lock_timeout = '100ms' AS $$
DECLARE
    _row record;
    _places tid[] := '{}';
    _next bigint;
BEGIN
    IF NOT lock_shard(_shard, _epoch) THEN
        RETURN NULL;
    END IF;
    -- Each limit lets one row more through than a step takes. That row is where the next begins.
    FOR _row IN
        SELECT oldest.id, inside.*
        FROM (
            SELECT * FROM dropped WHERE shard = _shard AND id >= _first ORDER BY id LIMIT _rows + 1
        ) oldest LEFT JOIN LATERAL (
            SELECT ctid AS place, key, length(value) AS bytes FROM packed
            WHERE shard = _shard AND key_head(key) BETWEEN key_head(start_key) AND key_head(end_key)
                AND key >= start_key AND key < end_key
            ORDER BY key_head(key), key LIMIT _rows + 1
        ) inside ON true
        ORDER BY oldest.id, inside.key
    LOOP
        IF cardinality(_places) >= _rows OR _bytes <= 0 THEN
            _next := _row.id;
            UPDATE dropped SET start_key = coalesce(_row.key, start_key)
            WHERE shard = _shard AND id = _next;
            EXIT;
        END IF;
        _places := array_append(_places, _row.place);
        _bytes := _bytes - coalesce(_row.bytes, 0);
        _next := _row.id + 1;
    END LOOP;
    DELETE FROM packed WHERE ctid = ANY (_places);
    DELETE FROM dropped WHERE shard = _shard AND id >= _first AND id < _next;
    RETURN _next;
EXCEPTION WHEN lock_not_available THEN
    -- A pack may be deleting some of the same rows. The step gives way before the two deadlock.
    RETURN _first;
END $$;
