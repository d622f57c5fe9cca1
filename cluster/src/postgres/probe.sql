-- Makes the calls of a real write to one of the engine's key spaces, and takes them back. SPACE
-- stands for the name of its table. No shard has a negative number, and no two sessions share one.
BEGIN;
INSERT INTO shards (shard) VALUES (-pg_backend_pid());
SELECT SPACE_write(-pg_backend_pid(), 0, '{a}', '{b}', '{k}', '{k}', '{v}');
ROLLBACK
