duration: 30s

callers:
  - name: callers
    count: 500
    arrivals: { steady: 100/s }

upstream:
  service: 1s

faults:
  # Every request takes longer.
  - { at: 8s, until: 22s, slowdown: 2 }
