-- Takes a dead letter's id and, if it has a successor, the body of that. Gives 1 if it was there.
local id, successor = ARGV[1], ARGV[2]

if successor and #redis.call('XRANGE', dead, id, id) > 0 then
  add(successor, '0')
end
return redis.call('XDEL', dead, id)
