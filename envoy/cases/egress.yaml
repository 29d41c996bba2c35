# weir test envoy/egress.yaml envoy/cases/egress.yaml
cases:
  - name: calls leave at twenty a second
    steps:
      - request: &batch { headers: { x-service: batch } }
        times: 101
        expect: { waited: 4.9s..5.1s }

  - name: a batch job does not hold up checkout
    steps:
      - { request: *batch, times: 200 }
      - request: { headers: { x-service: checkout } }
        expect: { waited: 0s..150ms }

  - name: every service waits out the third party's 429
    steps:
      - request: *batch
        response: { status: 429, headers: { retry-after: 10 } }
      - request: { headers: { x-service: checkout } }
        expect: { waited: 10s }
