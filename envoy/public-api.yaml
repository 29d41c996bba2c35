# A public API with three plans. Callers are known by the claims of a verified token:
#
#   weir run envoy/public-api.yaml --upstream 127.0.0.1:8080 --jwks keys.json
name: public-api

exempt: { path: /healthz }

keys:
  org: { jwt: org, show: true }
  plan: { jwt: plan, show: true }
  user: { jwt: sub } # Logs and reports hold only a digest of it.

limits:
  # Without a token, a caller is its address.
  - name: anonymous
    match: { absent: org }
    per: [ip]
    token_bucket: { rate: 30/m, burst: 10 }

  # One user's runaway script must not use up the whole organisation's quota.
  # A plan that is missing or unknown gets the free terms.
  - name: user-rate
    match: { present: org }
    per: [org, user]
    token_bucket: { rate: 2/s, burst: 20 }
    overrides:
      - match: { keys: { plan: [pro, enterprise] } }
        token_bucket: { rate: 50/s, burst: 200 }

  # What the plan sells. The API's own errors are refunded.
  - name: daily-quota
    match: { present: org }
    per: [org]
    count: { except_status: 5xx }
    scope: proxy # Each proxy counts alone, and forgets on a restart.
    fixed_window: { limit: 1000, window: 1d }
    overrides:
      - match: { keys: { plan: pro } }
        fixed_window: { limit: 100000, window: 1d }
      - match: { keys: { plan: enterprise } }
        unlimited: true

  # A rate does not bound slow work, so exports also take turns.
  - name: exports
    match: { prefix: /exports }
    per: [org]
    concurrency: { limit: 2 }
