-- Takes the lock KEYS[1] for the token ARGV[1], for ARGV[2] milliseconds, and returns the time.
-- Whoever fails first is noted in KEYS[2] and comes next, so that a busy ledger starves no other.
local next = redis.call('GET', KEYS[2])
if next and next ~= ARGV[1] then
  return false
end
if not redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then
  redis.call('SET', KEYS[2], ARGV[1], 'PX', 100)
  return false
end
redis.call('DEL', KEYS[2])
return redis.call('TIME')
