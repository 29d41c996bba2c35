name: golden
fleet: { cluster: ledger }

keys:
  tenant: { jwt: org }
  user: { header: x-user }

costs:
  tokens: { estimate: 50, response_json: [usage.total_tokens] }

limits:
  - { name: user, per: [user], match: { present: user }, sliding_window: { limit: 20, window: 2s } }
  - { name: address, scope: proxy, per: [ip], fixed_window: { limit: 30, window: 1s }, shadow: true }
  - { name: tokens, match: { path: /chat }, per: [tenant], cost: tokens, token_bucket: { rate: 4000/s } }
  - { name: exports, match: { prefix: /export }, leaky_bucket: { rate: 40/s } }
  - { name: bulkhead, scope: proxy, concurrency: { limit: 12 }, queue: { wait: 200ms, size: 20, fair: tenant } }
  - { name: adaptive, adaptive: {} }
  - { name: breaker, breaker: { window: 1s, open_for: 500ms } }
  - { name: backoff, upstream_backoff: {} }
