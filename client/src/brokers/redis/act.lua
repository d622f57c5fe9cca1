-- Takes a lease, an action, a body and a time for each action. Gives 1 for each lease that still held.
local answers = {}

for i = 1, #ARGV, 4 do
  local lease, action, body, wait = unpack(ARGV, i, i + 3)
  local holds = redis.call('ZSCORE', leases, lease)
  answers[#answers + 1] = holds and 1 or 0
  if holds and action == 'renew' then
    redis.call('ZADD', leases, now + wait, lease)
  elseif holds then
    if action == 'replace' then
      add(body, wait)
    elseif action == 'bury' then
      -- The ids are 0-1, 0-2 and so on, and a stream never reuses one.
      redis.call('XADD', dead, '0-*', 'body', body)
    end
    redis.call('ZREM', leases, lease)
    redis.call('HDEL', held, lease)
  end
end
return answers
