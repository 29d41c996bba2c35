# weir test envoy/cached.yaml envoy/cases/cached.yaml
cases:
  - name: an address gets sixty misses a minute, and is not told its quota
    steps:
      - request: GET /page?v=$n
        times: 61
        expect: { admitted: 60, refused_by: misses, headers: { cache-control: no-store, ratelimit: "" } }
      - wait: 1m
      - request: GET /page

  - name: a cold cache sends 32 requests at a time to the origin
    steps:
      - request: { ip: 192.0.2.$n }
        response: { after: 2s }
        times: 64
        expect: { waited: 2s }
