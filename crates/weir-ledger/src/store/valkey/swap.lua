-- ARGV holds three values for each key: what it must hold now ('' for nothing), what it is to
-- hold, and for how many milliseconds. Returns the time, and the place and value of each key
-- that held something else and so was left alone.
local held, conflicts = redis.call('MGET', unpack(KEYS)), {}
for i = 1, #KEYS do
  if (held[i] or '') == ARGV[3 * i - 2] then
    redis.call('SET', KEYS[i], ARGV[3 * i - 1], 'PX', ARGV[3 * i])
  else
    conflicts[#conflicts + 1] = { i - 1, held[i] }
  end
end
return { redis.call('TIME'), conflicts }
