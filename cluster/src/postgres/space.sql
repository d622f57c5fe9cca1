-- The calls on one of the engine's key spaces. SPACE stands for the name of its table.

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

-- The same from the end of the range.
CREATE OR REPLACE FUNCTION SPACE_scan_backwards(
    _shard int, _start bytea, _end bytea, _rows bigint, _bytes bigint
) RETURNS TABLE (_key bytea, _value bytea) LANGUAGE plpgsql STABLE AS $$
BEGIN
    FOR _key, _value IN
        SELECT key, value FROM SPACE
        WHERE shard = _shard AND key_head(key) BETWEEN key_head(_start) AND key_head(_end)
            AND key >= _start AND key < _end
        ORDER BY key_head(key) DESC, key DESC LIMIT _rows
    LOOP
        RETURN NEXT;
        _bytes := _bytes - length(_value);
        EXIT WHEN _bytes <= 0;
    END LOOP;
END $$;

-- Writes nothing, and says so, unless the shard is still at this epoch.
CREATE OR REPLACE FUNCTION SPACE_write(
    _shard int, _epoch bigint, _starts bytea[], _ends bytea[], _deleted bytea[],
    _keys bytea[], _values bytea[]
) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    IF NOT lock_shard(_shard, _epoch) THEN
        RETURN false;
    END IF;
    IF cardinality(_starts) > 0 THEN
        PERFORM SPACE_drop(_shard, _starts, _ends);
    END IF;
    IF cardinality(_deleted) > 0 THEN
        -- Each key is looked up in the index. A join could be planned as a scan of the whole shard.
        DELETE FROM SPACE WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid FROM SPACE
                WHERE shard = _shard AND key_head(key) = key_head(wanted)
                    AND key_digest(key) = key_digest(wanted)
            ) FROM unnest(_deleted) wanted
        ));
    END IF;
    INSERT INTO SPACE SELECT _shard, unnest(_keys), unnest(_values)
    ON CONFLICT (shard, key_head(key), key_digest(key)) DO UPDATE SET value = excluded.value;
    RETURN true;
END $$;
