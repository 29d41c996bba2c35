# The checks in promises.rs repeat these numbers.
name: soak
max_keys: 20000
keys:
  key: { header: x-key }
  session: { cookie: session }
  query: { query: q }
costs:
  tokens: { estimate: 5, response_json: [usage.total_tokens] }
limits:
  - name: token
    match: { prefix: /token }
    per: [key]
    token_bucket: { rate: 5/s, burst: 10 }
  - name: leaky
    match: { prefix: /leaky }
    leaky_bucket: { rate: 20/s }
    queue: { wait: 300ms, fair: key }
  - name: fixed
    match: { prefix: /fixed }
    per: [key]
    fixed_window: { limit: 20, window: 7s }
  - name: sliding
    match: { prefix: /sliding }
    per: [key]
    sliding_window: { limit: 20, window: 7s }
  - name: bulkhead
    match: { prefix: /bulkhead }
    concurrency: { limit: 4 }
    queue: { wait: 300ms, fair: key }
  - name: bulkhead-per-key
    match: { prefix: /bulkhead }
    per: [key]
    concurrency: { limit: 2 }
  - name: adaptive
    match: { prefix: /adaptive }
    adaptive: { min: 4, max: 8 }
  - name: breaker
    match: { prefix: /breaker }
    breaker: { open_for: 2s }
  - name: backoff
    match: { prefix: /backoff }
    per: [key]
    upstream_backoff: {}
  - name: cost
    match: { prefix: /cost }
    per: [key]
    cost: tokens
    token_bucket: { rate: 50/s }
  # New keys without end, which must not push out any of the above.
  - name: flood
    match: { prefix: /flood }
    per: [key, session, query]
    token_bucket: { rate: 1/h, burst: 100 }
  # Each reload changes this one.
  - name: reloaded
    shadow: true
    token_bucket: { rate: RATE/s }
