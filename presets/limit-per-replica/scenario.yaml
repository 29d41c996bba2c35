duration: 30s
step: 500ms

callers:
  - name: callers
    count: 2000
    arrivals: { poisson: 600/s }
    timeout: 1s

proxies: { count: 5 }

# 150 requests a second.
upstream:
  pool: 15
  queue: 200
  service: 100ms

faults:
  # Only a fleet notices.
  - { at: 12s, until: 20s, ledger: { loss: 1 } }
