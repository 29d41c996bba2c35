name: fuzz
max_keys: 2
exempt: { prefix: /static }
keys:
  user: { header: x-user, show: true }
  token: { query: token }
  session: { cookie: id }
  item: { path_param: id, show: true }
costs:
  stated: { request_header: x-cost, response_header: x-cost }
  tokens: { response_json: [usage.total] }
limits:
  - { name: a, per: [user, host, path], cost: stated, token_bucket: { rate: 3/7s, burst: 5 }, queue: { fair: token } }
  - { name: b, match: { path: ['/api/{id}', '/caf%C3%A9/{id}/'] }, per: [item], sliding_window: { limit: 3, window: 1s } }
  - { name: c, per: [session], cost: tokens, headers: x-ratelimit, fixed_window: { limit: 9, window: 1h } }
  - { name: d, cost: stated, leaky_bucket: { rate: 50/s } }
  - { name: e, per: [ip], concurrency: { limit: 2 } }
  - { name: f, adaptive: {} }
  - { name: g, breaker: { min_requests: 3 } }
  - { name: h, upstream_backoff: {}, queue: {} }
  - { name: i, per: [user], lockout: { after: 3, window: 1s, for: [10ms, 1s], success: 2xx }, refusal: openai }
cors: { origins: ['*', 'https://*.example.com'] }
refusal: { body: { error: $detail }, headers: { location: '/wait?why=$detail' } }
