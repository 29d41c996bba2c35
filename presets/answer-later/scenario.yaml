duration: 180s
step: 2s

callers:
  - name: accounts
    count: 20
    start: 4s
    arrivals:
      burst: { size: 600, over: 10s }
    request:
      method: POST
      path: /reports
      headers: { x-api-key: key-$caller, prefer: respond-async }
    timeout: 20s
    retry: { attempts: 3, obey: retry-after }

upstream:
  service: 2s
  pool: 10
