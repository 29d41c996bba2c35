-- Returns the time, and the value of each key.
return { redis.call('TIME'), redis.call('MGET', unpack(KEYS)) }
