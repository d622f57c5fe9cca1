-- Takes the call's id, and then a body and a delay for each message.
-- A call whose reply was lost comes again with the same id, and adds nothing.
local REMEMBER_SECONDS = 600

if redis.call('GET', last_put) ~= ARGV[1] then
  for i = 2, #ARGV, 2 do
    add(ARGV[i], ARGV[i + 1])
  end
  redis.call('SET', last_put, ARGV[1], 'EX', REMEMBER_SECONDS)
end
