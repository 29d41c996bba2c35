duration: 30s
step: 500ms

callers:
  - name: web
    count: 100
    arrivals: { poisson: 15/s }
    request: { headers: { x-client: web } }
    retry: { attempts: 3, backoff: 250ms, jitter: 0.5 }
  - name: batch
    start: 1s
    arrivals:
      burst: { size: 400, over: 1s, every: 15s }
    request: { headers: { x-client: batch } }
    retry: { attempts: 3, backoff: 250ms, jitter: 0.5 }

upstream:
  service: { median: 80ms, p99: 300ms }
  # The partner's own limit.
  limit: { rate: 250/5s }
