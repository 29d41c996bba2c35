duration: 40s
step: 500ms

callers:
  - name: callers
    count: 2000
    arrivals: { poisson: 600/s }
    timeout: 1s
    retry: { attempts: 3, backoff: 100ms, jitter: 1 }

# 800 requests a second, with the whole pool.
upstream:
  pool: 40
  service: { min: 25ms, max: 75ms }

faults:
  # Half the workers go, and come back.
  - { at: 8s, until: 22s, pool: 20 }
