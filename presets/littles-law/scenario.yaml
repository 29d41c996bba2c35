duration: 30s

callers:
  - name: callers
    count: 500
    arrivals: { steady: 100/s }
    timeout: 4s

upstream:
  pool: 120
  # One second, on average.
  service: { min: 800ms, max: 1200ms }

faults:
  # Every request takes longer.
  - { at: 8s, until: 22s, slowdown: 2 }
