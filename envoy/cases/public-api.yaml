# weir test envoy/public-api.yaml envoy/cases/public-api.yaml
cases:
  - name: a caller without a token is its address
    steps:
      - { request: GET /, times: 11, expect: { admitted: 10, refused_by: anonymous, retry_after: 2s } }
      - request: { ip: 192.0.2.2 }
      - { request: GET /healthz, expect: { limits: [] } }

  - name: an unknown plan gets the free burst, and a paid one more
    steps:
      - { request: { claims: { org: a, sub: ann, plan: gold } }, times: 21, expect: { admitted: 20 } }
      - { request: { claims: { org: b, sub: bob, plan: pro } }, times: 201, expect: { admitted: 200 } }

  - name: the daily quota refunds errors, and comes back at midnight
    start: 2027-03-01T23:00:00Z
    steps:
      - request: &free { claims: { org: a, sub: ann } }
        response: 500
        expect: { remaining: { daily-quota: 1000 } }
      - request: *free
        times: 1001
        every: 1s
        expect: { admitted: 1000, refused_by: daily-quota, retry_after: 2600s }
      - wait: 2600s
      - request: *free

  - name: an enterprise has no daily quota, but its exports take turns
    steps:
      - request: { path: /exports/1, claims: { org: c, sub: cy, plan: enterprise } }
        response: { after: 1m }
        times: 3
        expect: { admitted: 2, refused_by: exports, limits: [user-rate, exports] }
