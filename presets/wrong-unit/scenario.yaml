duration: 1h
step: 1m

# Every account sends 1000 queries an hour.
callers:
  - name: narrow
    count: 20
    arrivals: { steady: 20000/h }
    cost: 1
    request: { path: /search, headers: { x-account: narrow-$caller } }
    response: { headers: { x-shards: $cost } }
    timeout: 1m
  - name: wide
    count: 4
    arrivals: { steady: 4000/h }
    cost: 64
    request: { path: /search, headers: { x-account: wide-$caller } }
    response: { headers: { x-shards: $cost } }
    timeout: 1m

# 200000 shard-queries an hour.
upstream:
  pool: 5
  service: 0s
  per_cost: 90ms
