-- One of the engine's key spaces. SPACE stands for its name.
CREATE TABLE SPACE (
    shard int NOT NULL,
    key bytea NOT NULL,
    value bytea NOT NULL
);
CREATE UNIQUE INDEX ON SPACE (shard, key_head(key), key_digest(key));
-- Compressing would cost the commit path more than it saves.
ALTER TABLE SPACE ALTER value SET STORAGE EXTERNAL;

CREATE OR REPLACE FUNCTION SPACE_get(_shard int, _keys bytea[]) RETURNS SETOF bytea
LANGUAGE sql STABLE AS $$
    SELECT (
        SELECT value FROM SPACE
        WHERE shard = _shard AND key_head(key) = key_head(wanted)
            AND key_digest(key) = key_digest(wanted)
    ) FROM unnest(_keys) wanted
$$;

-- Stops with the row that reaches either bound.
CREATE OR REPLACE FUNCTION SPACE_scan(
    _shard int, _start bytea, _end bytea, _rows bigint, _bytes bigint
) RETURNS TABLE (_key bytea, _value bytea) LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR _key, _value IN
        SELECT key, value FROM SPACE
        WHERE shard = _shard AND key_head(key) BETWEEN key_head(_start) AND key_head(_end)
            AND key >= _start AND key < _end
        ORDER BY key_head(key), key LIMIT _rows
    LOOP
        RETURN NEXT;
        _bytes := _bytes - length(_value);
        EXIT WHEN _bytes <= 0;
    END LOOP;
END $$;

-- Writes nothing, and says so, unless the shard is still at this epoch. The lock makes a new
-- owner wait for a write that has passed the check.
CREATE OR REPLACE FUNCTION SPACE_write(
    _shard int, _epoch bigint, _starts bytea[], _ends bytea[], _deleted bytea[],
    _keys bytea[], _values bytea[]
) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    _start bytea;
    _end bytea;
    _key bytea;
BEGIN
    PERFORM FROM shards WHERE shard = _shard AND epoch = _epoch FOR SHARE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR _start, _end IN SELECT * FROM unnest(_starts, _ends) LOOP
        DELETE FROM SPACE
        WHERE shard = _shard AND key_head(key) BETWEEN key_head(_start) AND key_head(_end)
            AND key >= _start AND key < _end;
    END LOOP;
    FOREACH _key IN ARRAY _deleted LOOP
        DELETE FROM SPACE
        WHERE shard = _shard AND key_head(key) = key_head(_key)
            AND key_digest(key) = key_digest(_key);
    END LOOP;
    INSERT INTO SPACE SELECT _shard, unnest(_keys), unnest(_values)
    ON CONFLICT (shard, key_head(key), key_digest(key)) DO UPDATE SET value = excluded.value;
    RETURN true;
END $$;
