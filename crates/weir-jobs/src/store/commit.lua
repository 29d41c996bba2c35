-- If the lock KEYS[1] holds the token ARGV[1], frees it and changes each further key. ARGV holds
-- three values for each: a command, a value or member, and an expiry (0 for none) or score.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return 0
end
redis.call('DEL', KEYS[1])
for i = 2, #KEYS do
  local command, value, number = ARGV[3 * i - 4], ARGV[3 * i - 3], ARGV[3 * i - 2]
  if command == 'DEL' then
    redis.call('DEL', KEYS[i])
  elseif command == 'ZREM' then
    redis.call('ZREM', KEYS[i], value)
  elseif command == 'ZADD' then
    redis.call('ZADD', KEYS[i], number, value)
  elseif number == '0' then
    redis.call('SET', KEYS[i], value)
  else
    redis.call('SET', KEYS[i], value, 'PXAT', number)
  end
end
return 1
