# weir test envoy/load-shedding.yaml envoy/cases/load-shedding.yaml
cases:
  - name: checkout and health checks pass when the backend is full
    steps:
      - { request: GET /search, response: { after: 500ms }, times: 100 }
      - request: GET /search
        times: 50
        expect: { admitted: 49, reason: queue_full }
      - { request: POST /checkout, expect: { waited: 500ms } }
      - { request: GET /healthz, expect: { limits: [], waited: 0s } }

  - name: reports get four places
    steps:
      - request: GET /reports/sales
        response: { after: 10s }
        times: 5
        expect: { admitted: 4, refused_by: reports, status: 503 }

  - name: failing recommendations are left alone for a while
    steps:
      - request: &recommend { path: /recommendations, ip: 192.0.2.$n }
        response: 500
        times: 20
      - { request: *recommend, expect: { refused_by: recommendations, retry_after: 5s } }
      - request: GET /products
      - wait: 5s
      - request: *recommend
