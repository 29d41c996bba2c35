# weir test envoy/search.yaml envoy/cases/search.yaml
cases:
  - name: a query costs the shards that it touches
    steps:
      - request: &query { method: POST, path: /logs/_search, headers: { x-account: acme } }
        response: { body: { _shards: { total: 64 } } }
        times: 101
        expect: { admitted: 100, refused_by: shard-budget }

  - name: hiding the count costs 64, and a malformed query nothing
    steps:
      - { request: *query, response: { body: { hits: {} } }, expect: { cost: { shard-budget: 64 } } }
      - { request: *query, response: { hang_up: true }, expect: { cost: { shard-budget: 64 } } }
      - { request: *query, response: 400, expect: { remaining: { shard-budget: 6272 } } }

  - name: an account's ninth query waits for one of the first eight
    steps:
      - { request: *query, response: { after: 3s }, times: 9, expect: { waited: 3s } }
