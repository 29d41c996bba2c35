duration: 10s
step: 100ms
peak_over: 5s

# The burst straddles a window boundary.
callers:
  - name: script
    start: 4s
    arrivals:
      burst: { size: 300, over: 2s }

upstream:
  service: 200ms
