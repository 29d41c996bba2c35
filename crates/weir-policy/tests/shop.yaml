name: shop
exempt:
  - path: /healthz
  - ip: 10.20.0.0/16

keys:
  tenant: { header: X-Tenant, show: true }
  user: { jwt: sub }
  plan: { jwt: plan }

costs:
  tokens:
    estimate: 500
    response_json:
      - usage.input
      - { any: [usage.output, message.usage.output], times: 2.5 }

limits:
  - name: login
    match: { method: post, path: /login }
    per: [ip]
    count: { status: [401, 5xx] }
    sliding_window: { limit: 5, window: 15m }

  - name: users
    match: { present: user }
    per: [tenant, user]
    token_bucket: { rate: 100/s, burst: 200 }
    overrides:
      - match: { keys: { plan: gold } }
        token_bucket: { rate: 1000/s }

  - name: tokens
    per: tenant
    cost: tokens
    scope: proxy
    fixed_window: { limit: 1000000, window: 1mo }

  - name: backend
    concurrency: { limit: 100 }
    queue: { wait: 2s, fair: tenant, weights: { acme: 3 } }
