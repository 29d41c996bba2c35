duration: 30s
step: 500ms

callers:
  - name: callers
    count: 2000
    arrivals: { poisson: 1200/s }
    timeout: 1s

proxies: { count: 5 }

# 300 requests a second.
upstream:
  pool: 30
  queue: 400
  service: 100ms

faults:
  # Only a fleet notices.
  - { at: 12s, until: 20s, ledger: { loss: 1 } }
