-- Every script begins with this. Redis runs a script alone, and logs its writes as one transaction.
-- It does not undo a script that fails midway, so a message gets its new place before it leaves the old.
local ready, delayed, held, leases, dead, last_put = unpack(KEYS)

-- Times are in microseconds, by the server's clock.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

local function add(body, delay)
  if delay == '0' then
    redis.call('RPUSH', ready, body)
  else
    redis.call('ZADD', delayed, now + delay, body)
  end
end
