-- Takes a count, a lease time, and a random name from which it makes the names of new leases.
-- Gives {lease, body, has lapsed} for each message, and the time until the next delay ends, if any.
local max, expiry, name = tonumber(ARGV[1]), now + ARGV[2], ARGV[3]
local taken = {}

-- Messages are taken a few at a time, so that large ones do not use up their leases on the way.
local PART, MAX_BYTES = 16, 4 * 1024 * 1024

local function passed(times)
  return redis.call('ZRANGE', times, '-inf', now, 'BYSCORE', 'LIMIT', 0, max)
end

local due = passed(delayed)
if #due > 0 then
  redis.call('RPUSH', ready, unpack(due))
  redis.call('ZREMRANGEBYRANK', delayed, 0, #due - 1)
end

for _, lease in ipairs(passed(leases)) do
  redis.call('ZADD', leases, expiry, lease)
  taken[#taken + 1] = { lease, redis.call('HGET', held, lease) or '', 1 }
end

local bytes = 0
while #taken < max and bytes < MAX_BYTES do
  local bodies, expiries = {}, {}
  for i, body in ipairs(redis.call('LRANGE', ready, 0, math.min(max - #taken, PART) - 1)) do
    local lease = name .. #taken
    bodies[2 * i - 1], bodies[2 * i] = lease, body
    expiries[2 * i - 1], expiries[2 * i] = expiry, lease
    taken[#taken + 1], bytes = { lease, body, 0 }, bytes + #body
  end
  if #bodies == 0 then
    break
  end
  redis.call('HSET', held, unpack(bodies))
  redis.call('ZADD', leases, unpack(expiries))
  redis.call('LTRIM', ready, #bodies / 2, -1)
end

local next_due = #taken == 0 and redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2]
return { taken, next_due and next_due - now or false }
