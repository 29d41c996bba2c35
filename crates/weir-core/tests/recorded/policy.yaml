# Replayed natively, in a browser and in Envoy. Budgets refill so slowly that pace does not matter.
name: recorded
exempt:
  - { path: /healthz }
keys:
  user: { header: x-user, show: true }
  plan: { header: x-plan, show: true }
  item: { path_param: id, show: true }
costs:
  shards: { estimate: 1, response_header: x-shards }
limits:
  - name: login
    match: { method: POST, path: /login }
    per: [user]
    count: { status: [401] }
    sliding_window: { limit: 2, window: 15m }
  - name: user-rate
    match: { prefix: /api }
    per: [user]
    token_bucket: { rate: 1/h, burst: 3 }
    overrides:
      - match: { keys: { plan: gold } }
        token_bucket: { rate: 1/h, burst: 5 }
  - name: item
    match: { path: "/api/items/{id}" }
    per: [item]
    fixed_window: { limit: 2, window: 12mo }
    scope: proxy
  - name: search
    match: { prefix: /search }
    per: [user]
    cost: shards
    sliding_window: { limit: 100, window: 1h }
  - name: trial
    match: { prefix: /search }
    shadow: true
    sliding_window: { limit: 1, window: 1h }
